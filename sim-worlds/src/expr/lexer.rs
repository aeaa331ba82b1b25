//! Splits the text of an expression into tokens.

use super::SyntaxError;
use crate::config::Span;

const MAX_LENGTH: usize = 2000;

/// The longer symbols come first, so that `<=` is not read as `<`.
const SYMBOLS: [&str; 17] =
    ["==", "!=", "<=", ">=", "+=", "-=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ExprToken<'a> {
    Number(f64),
    /// A name, which may be dotted, or a keyword.
    Word(&'a str),
    Quoted(&'a str),
    Symbol(&'static str),
    End,
}

/// Returns the tokens with their spans. The last token is always [`ExprToken::End`].
pub(super) fn lex(text: &str) -> Result<Vec<(ExprToken<'_>, Span)>, SyntaxError> {
    if text.len() > MAX_LENGTH {
        return SyntaxError::at(
            0..0,
            format!("an expression may have at most {MAX_LENGTH} characters"),
        );
    }
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let word_end = |from: usize| {
            let is_part = |character: char| {
                character.is_alphanumeric() || character == '_' || character == '.'
            };
            rest[from..]
                .find(|character| !is_part(character))
                .map_or(rest.len(), |length| from + length)
        };
        let (token, length) = if first.is_ascii_digit() || first == '.' {
            let mut end = word_end(0);
            if rest[..end].ends_with(['e', 'E']) && rest[end..].starts_with(['+', '-']) {
                end = word_end(end + 1);
            }
            match rest[..end].parse::<f64>() {
                Ok(number) if number.is_finite() => (ExprToken::Number(number), end),
                _ => return SyntaxError::at(start..start + end, "this is not a number"),
            }
        } else if first.is_alphabetic() || first == '_' {
            (ExprToken::Word(&rest[..word_end(0)]), word_end(0))
        } else if first == '\'' || first == '"' {
            let Some(length) = rest[1..].find(first) else {
                return SyntaxError::at(start..text.len(), "this quote is never closed");
            };
            (ExprToken::Quoted(&rest[1..=length]), length + 2)
        } else if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
            (ExprToken::Symbol(symbol), symbol.len())
        } else {
            let hint = match first {
                '&' => "; write `and`",
                '|' => "; write `or`",
                '!' => "; write `not`",
                '^' => "; write `pow(a, b)`",
                _ => "",
            };
            return SyntaxError::at(
                start..start + first.len_utf8(),
                format!("`{first}` has no meaning here{hint}"),
            );
        };
        tokens.push((token, start..start + length));
        rest = rest[length..].trim_start();
    }
    tokens.push((ExprToken::End, text.len()..text.len()));
    Ok(tokens)
}
