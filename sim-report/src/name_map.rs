//! A map from names to values, for counting the rows of a table by name.

use indexmap::IndexMap;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

/// A map that keeps its names in the order in which they were first seen.
pub(crate) type NameMap<T> = IndexMap<String, T, Xxh3DefaultBuilder>;

/// Returns the value for `name`, and inserts a default if there is none. Unlike `IndexMap::entry`,
/// it copies the name only when the name is new.
pub(crate) fn entry<'a, T: Default>(map: &'a mut NameMap<T>, name: &str) -> &'a mut T {
    let index = map.get_index_of(name).unwrap_or_else(|| {
        let (index, _) = map.insert_full(name.into(), T::default());
        index
    });
    &mut map[index]
}
