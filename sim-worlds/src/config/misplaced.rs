//! The message for a key that exists, but is written where it has no effect.

/// The schema keyword that maps the keys which a table does not have to where they belong. It is
/// left out of the published schema.
pub(crate) const BELONGS: &str = "belongs";

/// These keys may be empty lists in any role, since an empty list asks for nothing.
pub(crate) const HARMLESS_IF_EMPTY: [&str; 2] = ["then", "audience"];

/// Returns the message. `place` completes "it belongs".
pub(crate) fn misplaced_key(place: &str) -> String {
    format!("this key has no effect here; it belongs {place}")
}
