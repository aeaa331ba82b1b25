//! Builds the phrases that messages share: quoted names, lists, counts and spelling suggestions.

/// A spelling suggestion searches at most this many names.
const MAX_CANDIDATES: usize = 5000;

/// Returns the index of `name` in `known`, or else the message from [`unknown`].
pub fn find<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<usize, String> {
    known.clone().position(|known| known == name).ok_or_else(|| unknown(what, name, known))
}

/// Describes an unknown name, as in "there is no stat `enrgy`; did you mean `energy`?"
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().take(MAX_CANDIDATES).collect();
    let hint = match (closest(name, known.iter().copied()), &known[..]) {
        (Some(other), _) => format!("; did you mean `{other}`?"),
        (None, [_, ..]) if known.len() <= 12 => {
            format!("; there are only {}", listed(known.iter().map(|name| quoted(name)), 12))
        }
        (None, _) => String::new(),
    };
    format!("there is no {what} {}{hint}", quoted(name))
}

/// Returns the known name that `name` most likely misspells, if any is close enough.
pub fn closest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let similarity = |other: &'a str| {
        let lower = other.to_lowercase();
        // A first or last name alone counts as close to the full name.
        let is_part = lower.split(' ').any(|word| word == name);
        (strsim::normalized_damerau_levenshtein(&name, &lower).max(0.7 * f64::from(is_part)), other)
    };
    let short = known.take(MAX_CANDIDATES).filter(|other| name.len().max(other.len()) <= 80);
    let best = short.map(similarity).max_by(|(a, _), (b, _)| a.total_cmp(b));
    best.filter(|&(similarity, _)| similarity >= 0.6).map(|(_, other)| other)
}

/// Puts text in backticks on one line, and truncates it if it is long.
pub fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    format!("`{}{}`", start.replace('\n', " "), if start.len() < text.len() { "…" } else { "" })
}

/// Joins items as "a, b and c", or as "a, b and 7 more" if there are over `max_shown`.
pub fn listed(items: impl IntoIterator<Item = String>, max_shown: usize) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(max_shown).collect();
    shown.extend(Some(items.count()).filter(|&more| more > 0).map(|more| format!("{more} more")));
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

/// Writes a count with its noun, as in "1 row" or "3 rows".
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "person") => format!("{count} people"),
        _ => format!("{count} {noun}s"),
    }
}

/// Adds the indefinite article, as in "a world" or "an experiment".
pub fn with_article(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['a', 'e', 'i', 'o', 'u']) { "an" } else { "a" })
}
