//! Numbers the names of a column in which a few recur many times. Each row then holds only a key,
//! so a name is copied, hashed and looked up in Parquet's dictionary once for each tick.

const SLOTS: usize = 256;

/// A dictionary that recognises a name by its address. A name that has lost its cache slot is
/// entered twice, which does no harm.
pub(super) struct NameDictionary<'a> {
    pub(super) names: Vec<&'a str>,
    /// The names that were seen recently, each with its key.
    recent: [(Option<&'a str>, i32); SLOTS],
}

impl<'a> NameDictionary<'a> {
    pub(super) fn new() -> Self {
        Self { names: Vec::new(), recent: [(None, 0); SLOTS] }
    }

    #[inline(always)]
    pub(super) fn key(&mut self, name: &'a str) -> i32 {
        let address = name.as_ptr().addr() as u64;
        let hash = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2());
        let (known, key) = &mut self.recent[hash as usize];
        if !known.is_some_and(|known| std::ptr::eq(known, name)) {
            *known = Some(name);
            *key = self.names.len() as i32;
            self.names.push(name);
        }
        *key
    }
}
