//! Builds a column in which a few names recur many times. Each row holds only a key, so a name is
//! copied, hashed and looked up in Parquet's dictionary once for each tick.

use std::any::Any;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, Int32Builder, StringBuilder};
use arrow_array::{ArrayRef, DictionaryArray};

const SLOTS: usize = 256;

/// A builder that recognises a name by its address, so each name must outlive the building of the
/// column. A name that has lost its cache slot is entered twice, which does no harm.
pub struct NameBuilder {
    keys: Int32Builder,
    names: StringBuilder,
    recent: Box<[CachedName; SLOTS]>,
}

/// A name that was seen recently, and its key in the dictionary.
#[derive(Clone, Copy, Default)]
struct CachedName {
    address: usize,
    length: usize,
    key: i32,
}

impl NameBuilder {
    pub(crate) fn with_capacity(rows: usize) -> Self {
        let keys = Int32Builder::with_capacity(rows);
        let names = StringBuilder::with_capacity(16, 256);
        Self { keys, names, recent: Box::new([CachedName::default(); SLOTS]) }
    }

    #[inline(always)]
    pub(crate) fn append_option(&mut self, name: Option<&str>) {
        let Some(name) = name else { return self.keys.append_null() };
        let address = name.as_ptr().addr();
        let hash = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2());
        let slot = &mut self.recent[hash as usize];
        if (slot.address, slot.length) != (address, name.len()) {
            *slot = CachedName { address, length: name.len(), key: self.names.len() as i32 };
            self.names.append_value(name);
        }
        self.keys.append_value(slot.key);
    }
}

impl ArrayBuilder for NameBuilder {
    fn len(&self) -> usize {
        self.keys.len()
    }

    fn finish(&mut self) -> ArrayRef {
        self.recent.fill(CachedName::default());
        Arc::new(DictionaryArray::new(self.keys.finish(), Arc::new(self.names.finish())))
    }

    fn finish_cloned(&self) -> ArrayRef {
        Arc::new(DictionaryArray::new(
            self.keys.finish_cloned(),
            Arc::new(self.names.finish_cloned()),
        ))
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn into_box_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
