//! Recognises the markup of a model's chain of thought, in a prompt and in a reply.

use std::sync::LazyLock;

use regex_automata::dfa::regex::Regex;

/// The words of which a thinking tag has one, as in `<think>`, `<seed:think>` and `[THINK]`.
const WORDS: &str = "(?i-u:think|thought|reason)";

fn pattern(pattern: &str) -> Regex {
    Regex::new(&pattern.replace("WORD", WORDS)).expect("the pattern is valid")
}

/// A tag that opens or closes a thought. Gemma and gpt-oss name a channel instead.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"<[/|:_A-Za-z]*WORD[|_A-Za-z]*>|\[/?THINK\]|◁/?think▷",
        r"|<\|channel>thought|<channel\|>",
        r"|<\|channel\|>(analysis|final)<\|message\|>|assistantfinal",
    ))
});

/// A tag that was found in a text.
struct Tag<'a> {
    text: &'a str,
    start: usize,
}

impl Tag<'_> {
    fn closes(&self) -> bool {
        let text = self.text.to_lowercase();
        ["/", "end", "final", "<channel|>"].iter().any(|mark| text.contains(mark))
    }

    fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

fn tags(text: &str) -> impl Iterator<Item = Tag<'_>> {
    TAG.find_iter(text).map(|found| Tag { text: &text[found.range()], start: found.start() })
}

/// Returns the text that closes the thought that `markup` ends in. It is empty if there is none.
pub(crate) fn closing(markup: &str) -> Result<String, String> {
    let Some(tag) = tags(markup).last().filter(|tag| !tag.closes()) else {
        return Ok(String::new());
    };
    let (bracket, name) = tag.text.split_at(tag.text.ceil_char_boundary(1));
    match name.contains('|') {
        true => Err(format!("it ends in `{}`, a thought that cannot be closed", tag.text)),
        false if markup.ends_with('\n') => Ok(format!("\n{bracket}/{name}\n\n")),
        false => Ok(format!("{bracket}/{name}")),
    }
}

/// Returns what follows a reply's thoughts, which is empty if the last is still open, and whether
/// there were any. A template may have opened the thought, so that the reply only closes it.
pub(crate) fn after_thoughts(reply: &str) -> (&str, bool) {
    match tags(reply).last() {
        Some(tag) if tag.closes() => (&reply[tag.end()..], true),
        Some(_) => ("", true),
        None => (reply, false),
    }
}

/// Returns the part of a continuation that comes before any thought.
pub(crate) fn before_thoughts(continuation: &str) -> &str {
    tags(continuation).next().map_or(continuation, |tag| &continuation[..tag.start])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_open_thought_is_closed() {
        for (markup, expected) in [
            ("<|Assistant|><think>\n", "\n</think>\n\n"),
            ("<seed:bos>assistant\n<seed:think>", "</seed:think>"),
            ("[/INST][THINK]", "[/THINK]"),
            ("<think>\n\n</think>\n\n", ""),
            ("/nothink<|assistant|>", ""),
            ("<|channel>thought\n<channel|>", ""),
            ("<|START_THINKING|><|END_THINKING|>", ""),
        ] {
            assert_eq!(closing(markup).unwrap(), expected, "{markup}");
        }
        assert!(closing("<|START_THINKING|>").unwrap_err().contains("cannot be closed"));
    }

    #[test]
    fn the_answer_is_what_follows_the_last_thought() {
        for reply in [
            "<think>no</think>yes",
            "no</think>yes",
            "<thought>no</thought><thinking>no</thinking>yes",
            "[THINK]no[/THINK]yes",
            "◁think▷no◁/think▷yes",
            "<|channel>thought\nno<channel|>yes",
            "<|channel|>analysis<|message|>no<|end|><|channel|>final<|message|>yes",
            "analysisnoassistantfinalyes",
        ] {
            assert_eq!(after_thoughts(reply), ("yes", true), "{reply}");
        }
        assert_eq!(after_thoughts("<think>yes"), ("", true));
        assert_eq!(after_thoughts("I think <so>."), ("I think <so>.", false));
        assert_eq!(before_thoughts("Hello.<think>no"), "Hello.");
    }
}
