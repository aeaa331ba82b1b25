//! Lays out text for a terminal, and makes untrusted text safe to print.

use console::{Alignment, measure_text_width, pad_str};
use indicatif::HumanCount;

const WIDTH: usize = 96;

/// Returns whether a terminal would treat `c` as a command, or would reorder the text after it.
fn is_terminal_control(c: char) -> bool {
    let is_layout = matches!(c, '\n' | '\t');
    c.is_control() && !is_layout || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces control characters, so that a world's or a model's text cannot control the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(is_terminal_control, "\u{fffd}")
}

/// Escapes the same characters as [`printable`] in JSON text, which loses no information.
pub(crate) fn escape_json(json: &str) -> String {
    let escape =
        |c: char| if is_terminal_control(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    if json.contains(is_terminal_control) {
        json.chars().map(escape).collect()
    } else {
        json.into()
    }
}

/// Replaces line breaks and tabs, so that a name or a speech cannot look like a line that the
/// program wrote.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(['\n', '\t', '\u{2028}', '\u{2029}'], " ")
}

/// Wraps `text` at spaces. Its first line follows `start`, and the others are indented by the width
/// of `start`.
pub(crate) fn hanging(start: &str, text: &str) -> String {
    let indent = display_width(start);
    let mut result = start.to_owned();
    let mut column = indent;
    for word in text.split_whitespace() {
        let length = display_width(word);
        if column > indent && column + length >= WIDTH {
            result += &format!("\n{:indent$}", "");
            column = indent;
        } else if column > indent {
            result.push(' ');
            column += 1;
        }
        result += word;
        column += length;
    }
    result
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole @ ..172_800 => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
        whole => format!("{}d {:02}h", whole / 86_400, whole / 3600 % 24),
    }
}

/// Formats a count with its noun, such as "1 tick" or "1,200 ticks".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

/// Formats a number, or a dash if it is missing.
pub(crate) fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

/// Lays out `rows` in indented columns. The first `left` columns are aligned left, and the rest
/// right.
pub(crate) fn table(rows: &[Vec<String>], left: usize) -> String {
    let width =
        |column: usize| rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let cell = |(column, text): (usize, &String)| {
        let side = if column < left { Alignment::Left } else { Alignment::Right };
        format!("  {}", pad_str(&printable(&one_line(text)), widths[column], side, None))
    };
    let line =
        |row: &Vec<String>| row.iter().take(widths.len()).enumerate().map(cell).collect::<String>();
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Returns the number of terminal columns that a text takes.
fn display_width(text: &str) -> usize {
    measure_text_width(&printable(&one_line(text)))
}

/// Lays out an indented, comma-separated list over as many lines as it needs.
pub(crate) fn wrapped(items: impl IntoIterator<Item = String>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        let item = one_line(&item);
        match lines.last_mut() {
            Some(line) if display_width(line) + display_width(&item) + 3 <= WIDTH => {
                *line += &format!(", {item}")
            }
            _ => lines.push(format!("  {item}")),
        }
    }
    lines.join(",\n")
}

/// Formats the warnings as one wrapped paragraph, if there are any.
pub(crate) fn warning_paragraph(warnings: &[String]) -> Option<String> {
    let lines: Vec<_> = warnings.iter().map(|warning| hanging("warning: ", warning)).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// Makes a line for each note and each warning, which starts with its kind.
pub(crate) fn remark_lines(notes: &[String], warnings: &[String]) -> Vec<String> {
    let notes = notes.iter().map(|note| format!("note: {note}"));
    notes.chain(warnings.iter().map(|warning| format!("warning: {warning}"))).collect()
}
