//! Turns a table's headers into names that expressions can use, and its values into comparable texts.

/// Returns the name that expressions use for a header: "Year of Birth " becomes `year_of_birth`.
pub fn column_name(header: &str) -> String {
    let lower = header.to_lowercase();
    let words: Vec<_> =
        lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("_");
    if name.starts_with(char::is_numeric) { format!("column_{name}") } else { name }
}

/// Returns a value as it is compared with the world's: in lower case, with one plain space between words.
pub fn folded(value: &str) -> String {
    value.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// The pairs of columns that can hold a position, each with whether it is in degrees. The first pair
/// that a table has counts.
pub const COORDINATES: [([&str; 2], bool); 6] = [
    (["longitude", "latitude"], true),
    (["lon", "lat"], true),
    (["lng", "lat"], true),
    (["long", "lat"], true),
    (["x", "y"], false),
    (["easting", "northing"], false),
];
