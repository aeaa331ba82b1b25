//! Parses one cell of a table, in the many ways that people write a number, a boolean or a gap (a
//! missing value).

use std::fmt;

use unicode_normalization::UnicodeNormalization;

use crate::context::DecimalMark;

/// These spellings are gaps in any column.
const GAPS: [&str; 11] =
    ["", "#NULL!", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"];
/// These spellings are gaps only among numbers or booleans, because "None" can be a religion and
/// "Na" a name.
const GAPS_AMONG_NUMBERS: [&str; 9] = ["none", "na", "n.a.", "nil", ".", "-", "–", "—", "?"];
const NONRESPONSES: [&str; 6] =
    ["refused", "don't know", "no answer", "not applicable", "prefer not to say", "missing"];
const CURRENCIES: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];
/// A whole number with more digits is an identifier, which an `f64` would round.
const MAX_DIGITS: usize = 15;

/// Holds a cell as its file has it, before its column's type is known.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RawCell {
    Empty,
    Number(f64),
    Truth(bool),
    /// The text is trimmed, and is never empty.
    Text(Box<str>),
}

impl RawCell {
    pub(crate) fn text(text: &str) -> Self {
        let is_invisible = |c: char| matches!(c, '\u{200b}' | '\u{feff}' | '\u{1a}');
        match text.trim_matches(|c: char| c.is_whitespace() || is_invisible(c)) {
            "" => Self::Empty,
            text if text.is_ascii() => Self::Text(text.into()),
            // An accent may be part of its letter or follow it. Normalising makes the two forms
            // equal.
            text => Self::Text(text.nfc().collect::<String>().into()),
        }
    }

    pub(crate) fn number(number: f64) -> Self {
        if number.is_nan() { Self::Empty } else { Self::Number(number) }
    }

    /// Converts a 32-bit number through its shortest decimal form, which keeps 0.1 as 0.1.
    pub(crate) fn single(number: f32) -> Self {
        number.to_string().parse().map_or(Self::Empty, Self::number)
    }

    pub(crate) fn is_filled(&self) -> bool {
        *self != Self::Empty
    }

    pub(crate) fn as_text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub(crate) fn is_gap(&self) -> bool {
        matches!(self, Self::Empty | Self::Text(_)) && GAPS.contains(&self.as_text())
    }

    pub(crate) fn is_gap_among_numbers(&self) -> bool {
        self.is_gap()
            || GAPS_AMONG_NUMBERS.iter().any(|gap| gap.eq_ignore_ascii_case(self.as_text()))
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        let is =
            |words: [&str; 2]| words.iter().any(|word| word.eq_ignore_ascii_case(self.as_text()));
        match self {
            Self::Truth(truth) => Some(*truth),
            _ if is(["true", "yes"]) => Some(true),
            _ => is(["false", "no"]).then_some(false),
        }
    }

    /// Parses the cell as a number twice: with a decimal point, and with a decimal comma.
    pub(crate) fn as_numbers(&self) -> [Option<f64>; 2] {
        match self {
            Self::Number(number) => [Some(*number).filter(|number| number.is_finite()); 2],
            // Most numbers are whole and have no marks, so they need be parsed only once.
            Self::Text(text) if let Ok(whole) = text.parse::<u32>() => [Some(whole.into()); 2],
            // A point can set thousands apart only before three digits.
            Self::Text(text)
                if let Some((whole, fraction)) = text.split_once('.')
                    && fraction.len() != 3
                    && whole.len() < MAX_DIGITS
                    && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) =>
            {
                [text.parse().ok(), None]
            }
            _ => [DecimalMark::Point, DecimalMark::Comma]
                .map(|mark| parse_number(self.as_text(), mark)),
        }
    }

    /// Returns the cell's number, unless it has none or could be either of two.
    pub(crate) fn as_plain_number(&self) -> Option<f64> {
        match self.as_numbers() {
            [Some(number), _] if !self.as_text().contains(',') => Some(number),
            [None, number] => number,
            _ => None,
        }
    }

    /// Returns whether the cell is one of the codes that surveys use for a lack of an answer.
    pub(crate) fn is_nonresponse(&self) -> bool {
        let text = self.as_text();
        // Stata's missing values are `.a` to `.z`, and the GSS adds a colon and the reason.
        matches!(text.as_bytes(), [b'.', b'a'..=b'z'] | [b'.', b'a'..=b'z', b':', ..])
            || NONRESPONSES.iter().any(|code| code.eq_ignore_ascii_case(text))
    }

    pub(crate) fn is_number(&self) -> bool {
        self.as_numbers() != [None; 2]
    }

    /// Splits an amount of money, such as "-£5" or "5 €", into its currency sign and its number.
    pub(crate) fn as_money(&self) -> Option<(char, Self)> {
        let text = self.as_text();
        let sign = text.chars().find(|c| CURRENCIES.contains(c))?;
        let (before, after) = text.split_once(sign)?;
        let is_at_an_end = after.is_empty() || ["", "-", "−"].contains(&before);
        let number = Self::text(&format!("{before}{}", after.trim_start()));
        (is_at_an_end && number.is_number()).then_some((sign, number))
    }

    /// Returns whether reading the cell as a number would lose something, such as a postcode's
    /// leading zero.
    pub(crate) fn is_code(&self) -> bool {
        let text = self.as_text();
        let is_padded = text.len() > 1 && text.starts_with('0');
        (is_padded || text.len() > MAX_DIGITS) && text.bytes().all(|byte| byte.is_ascii_digit())
    }
}

impl fmt::Display for RawCell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Truth(truth) => truth.fmt(formatter),
            _ => self.as_text().fmt(formatter),
        }
    }
}

/// Parses a number. The thousands separator may be the other mark, a space or an apostrophe.
fn parse_number(text: &str, decimal: DecimalMark) -> Option<f64> {
    let (mark, other) = if decimal == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (sign, text) = match text.strip_prefix(['-', '−']) {
        Some(rest) => (-1.0, rest),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    };
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == mark) {
        return None;
    }
    let separators = [other, ' ', '\u{a0}', '\u{202f}', '\'', '’'];
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let value: f64 = if whole.contains(separators) {
        let mut groups = whole.split(separators);
        let is_grouped = groups
            .next()
            .is_some_and(|group| group.len() <= 3 && !group.starts_with('0'))
            && groups
                .all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
        is_grouped
            .then(|| format!("{}.{fraction}", whole.replace(separators, "")).parse().ok())??
    } else if mark == ',' && whole.len() < text.len() {
        format!("{whole}.{fraction}").parse().ok()?
    } else {
        text.parse().ok()?
    };
    value.is_finite().then_some(sign * value + 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_a_reading_for_each_mark_that_fits_it() {
        let cases = [
            ("12", [Some(12.0); 2]),
            ("−3.5e1", [Some(-35.0), None]),
            ("3,5", [None, Some(3.5)]),
            ("0.125", [Some(0.125), None]),
            ("1,234", [Some(1234.0), Some(1.234)]),
            ("1.234,5", [None, Some(1234.5)]),
            ("1 234 567", [Some(1_234_567.0); 2]),
            ("1,2,3", [None; 2]),
            ("inf", [None; 2]),
            ("1e999", [None; 2]),
            ("12.03.2020", [None; 2]),
        ];
        for (text, as_numbers) in cases {
            assert_eq!(RawCell::text(text).as_numbers(), as_numbers, "{text}");
        }
    }
}
