//! Phrases that messages share: quoted names, lists, counts and spelling suggestions.

/// The most names that are searched for one like a misspelt one.
const SEARCHED: usize = 5000;

/// The place of a name among those that are known.
pub fn find<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<usize, String> {
    known.clone().position(|known| known == name).ok_or_else(|| unknown(what, name, known))
}

/// "there is no stat `enrgy`; did you mean `energy`?"
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().take(SEARCHED).collect();
    let hint = match (closest(name, known.iter().copied()), &known[..]) {
        (Some(other), _) => format!("; did you mean `{other}`?"),
        (None, [_, ..]) if known.len() <= 12 => {
            format!("; there are only {}", listed(known.iter().map(|it| quoted(it)), 12))
        }
        (None, _) => String::new(),
    };
    format!("there is no {what} {}{hint}", quoted(name))
}

/// The known name that `name` is most likely a slip for.
pub fn closest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |other: &'a str| {
        let lower = other.to_lowercase();
        // Someone's first or last name alone is nearly their name.
        let is_part = lower.split(' ').any(|word| word == name);
        (strsim::normalized_damerau_levenshtein(&name, &lower).max(0.7 * f64::from(is_part)), other)
    };
    let short = known.take(SEARCHED).filter(|other| name.len().max(other.len()) <= 80);
    let best = short.map(likeness).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|&(likeness, _)| likeness >= 0.6).map(|(_, other)| other)
}

/// In backticks, on one line, and cut if it is long.
pub fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    format!("`{}{}`", start.replace('\n', " "), if start.len() < text.len() { "…" } else { "" })
}

/// "a, b and c", or "a, b and 7 more".
pub fn listed(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(most).collect();
    shown.extend(Some(items.count()).filter(|&more| more > 0).map(|more| format!("{more} more")));
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

/// "1 row", or "3 rows".
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "person") => format!("{count} people"),
        _ => format!("{count} {noun}s"),
    }
}

/// "a world", or "an experiment".
pub fn with_article(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['a', 'e', 'i', 'o', 'u']) { "an" } else { "a" })
}
