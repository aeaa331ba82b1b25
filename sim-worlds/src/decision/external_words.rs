//! Keeps an external agent's words from dictating the answer to a question about them.

use std::sync::Arc;

use sim_core::{AgentId, Catalog, OptionKind, QuestionId};

/// Returns a speaker's words as a question about them shows them.
pub(crate) fn shown_words(
    catalog: &Catalog,
    question: QuestionId,
    speaker: AgentId,
    words: &Arc<str>,
) -> Arc<str> {
    match catalog.is_external(speaker) {
        true => without_answers(words, &catalog.question(question).options),
        false => words.clone(),
    }
}

/// Blanks each word of a line that is one of the possible answers, since a small model repeats a word
/// that it has just seen. After "a", as in "a small coin", the word describes something, and stays.
fn without_answers(line: &str, options: &[OptionKind]) -> Arc<str> {
    let is_break = |letter: char| !letter.is_alphanumeric();
    let mut previous = "";
    let blanked = line.split_inclusive(is_break).map(|piece| {
        let word = piece.trim_end_matches(is_break);
        let describes = std::mem::replace(&mut previous, piece).eq_ignore_ascii_case("a ");
        let is_answer =
            options.iter().any(|option| option.text.to_lowercase() == word.to_lowercase());
        match is_answer && !describes {
            true => format!("...{}", &piece[word.len()..]),
            false => piece.into(),
        }
    });
    blanked.collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_cannot_name_the_answer_to_it() {
        let options = [OptionKind { name: "welcome".into(), text: "happy".into(), base: 1.0 }];
        assert_eq!(&*without_answers("Unhappy? Say:HAPPY, now", &options), "Unhappy? Say:..., now");
        assert_eq!(&*without_answers("A happy day. A: happy", &options), "A happy day. A: ...");
    }
}
