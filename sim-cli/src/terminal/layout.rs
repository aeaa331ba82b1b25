//! Text for a terminal.

use console::{Alignment, measure_text_width, pad_str};
use indicatif::HumanCount;

const WIDTH: usize = 96;

/// Whether a terminal would obey it, or show the text after it in another order.
fn steers(c: char) -> bool {
    let is_layout = matches!(c, '\n' | '\t');
    c.is_control() && !is_layout || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Keeps a world's or a model's text from steering the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(steers, "\u{fffd}")
}

/// The same for JSON, which loses nothing by it.
pub(crate) fn escaped(json: &str) -> String {
    let escape = |c: char| if steers(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    if json.contains(steers) { json.chars().map(escape).collect() } else { json.into() }
}

/// So that a name or a speech cannot pass for a line of ours.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(['\n', '\t', '\u{2028}', '\u{2029}'], " ")
}

/// Breaks `text` at spaces. Its first line follows `start`, and the others are indented as far.
pub(crate) fn hanging(start: &str, text: &str) -> String {
    let indent = columns(start);
    let (mut all, mut column) = (start.to_owned(), indent);
    for word in text.split_whitespace() {
        let length = columns(word);
        if column > indent && column + length >= WIDTH {
            all += &format!("\n{:indent$}", "");
            column = indent;
        } else if column > indent {
            all.push(' ');
            column += 1;
        }
        all += word;
        column += length;
    }
    all
}

pub(crate) fn folder_name(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-")
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole @ ..172_800 => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
        whole => format!("{}d {:02}h", whole / 86_400, whole / 3600 % 24),
    }
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

pub(crate) fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

/// Indented columns: the first `left` are set to the left, and the rest to the right.
pub(crate) fn table(rows: &[Vec<String>], left: usize) -> String {
    let width = |at: usize| rows.iter().map(|row| columns(&row[at])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let cell = |(at, text): (usize, &String)| {
        let side = if at < left { Alignment::Left } else { Alignment::Right };
        format!("  {}", pad_str(&printable(&one_line(text)), widths[at], side, None))
    };
    let line =
        |row: &Vec<String>| row.iter().take(widths.len()).enumerate().map(cell).collect::<String>();
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// How many a text takes in a terminal.
fn columns(text: &str) -> usize {
    measure_text_width(&printable(&one_line(text)))
}

/// An indented list, over as many lines as it needs.
pub(crate) fn wrapped(items: impl IntoIterator<Item = String>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        let item = one_line(&item);
        match lines.last_mut() {
            Some(line) if columns(line) + columns(&item) + 3 <= WIDTH => {
                *line += &format!(", {item}")
            }
            _ => lines.push(format!("  {item}")),
        }
    }
    lines.join(",\n")
}

/// A paragraph of them, if there are any.
pub(crate) fn warned(warnings: &[String]) -> Option<String> {
    let lines: Vec<_> = warnings.iter().map(|it| hanging("warning: ", it)).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
