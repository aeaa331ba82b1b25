//! Turns a table's headers into names that expressions can use.

/// A header as expressions can spell it: "Year of Birth " is `year_of_birth`.
pub fn column_name(header: &str) -> String {
    let lower = header.to_lowercase();
    let words: Vec<_> =
        lower.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let name = words.join("_");
    if name.starts_with(char::is_numeric) { format!("column_{name}") } else { name }
}
