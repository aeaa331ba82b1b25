//! Decides how much of a generated text counts as said: its whole sentences, in the prompt's language.

use sim_llm::Prompt;
use whatlang::{Script, detect, detect_script};

const SENTENCE_ENDS: [char; 10] = ['.', '!', '?', '…', '。', '！', '？', '؟', '।', '።'];

/// Returns the whole sentences of a generated line, or `None` if it has none, or if it is in another
/// language than its prompt. `finished` is false if a limit cut it short.
pub fn spoken(prompt: &Prompt, text: &str, finished: bool) -> Option<String> {
    let asked = format!("{} {} {}", prompt.system, prompt.user, prompt.begun);
    let scripts: Vec<Script> = asked.chars().filter_map(script).collect();
    let is_foreign = |letter| script(letter).is_some_and(|script| !scripts.contains(&script));
    let own = text.split(is_foreign).next().unwrap_or_default();
    let has_ended = finished && own.len() == text.len();
    let own = own.trim();
    // In `"Good day," she said`, a comma stands for the full stop.
    let line = match own.strip_suffix(',').filter(|_| has_ended) {
        Some(sentence) => format!("{sentence}."),
        None => whole_sentences(own)?.into(),
    };
    let language =
        |text| detect(text).filter(|found| found.is_reliable()).map(|found| found.lang());
    let has_strayed = language(&line).zip(language(&asked)).is_some_and(|(a, b)| a != b);
    (!has_strayed && line.chars().any(char::is_alphanumeric)).then_some(line)
}

/// Returns a text up to the end of its last sentence, if it has one.
pub(crate) fn whole_sentences(text: &str) -> Option<&str> {
    let last =
        sim_core::sentence_ends(&format!("{text} X")).filter(|&end| end <= text.len() + 1).last();
    let is_whole = text.trim_end_matches(['\'', '’', ')']).ends_with(SENTENCE_ENDS);
    Some(if is_whole { text } else { text[..last?.min(text.len())].trim_end() })
}

/// Returns a letter's script. Japanese mixes three, so those count as one.
fn script(letter: char) -> Option<Script> {
    let found =
        detect_script(letter.encode_utf8(&mut [0; 4])).filter(|_| letter.is_alphabetic())?;
    Some(if matches!(found, Script::Hiragana | Script::Katakana) {
        Script::Mandarin
    } else {
        found
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(user: &str, text: &str, finished: bool) -> Option<String> {
        spoken(&Prompt { user: user.into(), ..Prompt::default() }, text, finished)
    }

    #[test]
    fn a_line_never_ends_in_mid_sentence() {
        let said = |text, finished| said("Write your talk.", text, finished);
        assert_eq!(said(" Hello. And then", false).unwrap(), "Hello.");
        assert_eq!(said("Hello. I have read ", true).unwrap(), "Hello.");
        assert_eq!(said("Good day, Ann,", true).unwrap(), "Good day, Ann.");
        for fragment in ["I owe 2.5 or", "Ask Dr. Lee about", "Well, Ann,", " ... "] {
            assert_eq!(said(fragment, false), None, "{fragment}");
        }
    }

    #[test]
    fn a_line_stays_in_the_language_of_its_prompt() {
        let french = "Tu es boulangère dans un petit village. Écris ta conversation avec ton voisin, \
                      qui vient chaque matin acheter du pain et qui te raconte toutes les nouvelles.";
        let english = "I think that the weather will be much better when the summer comes, and then \
                       we should all go down to the river together.";
        assert_eq!(said(french, english, true), None);
        assert_eq!(said("Write your talk.", english, true).unwrap(), english);
        assert_eq!(said(french, "Bonjour, ça va ?", true).unwrap(), "Bonjour, ça va ?");
        assert_eq!(said("Write your talk.", "Hello. How 你好 are you?", true).unwrap(), "Hello.");
        assert_eq!(said("会話を書いて。", "パンです。", true).unwrap(), "パンです。");
    }
}
