//! The format of a story: one sentence, and then a line such as `mood: -3` for each of its numbers.

use sim_llm::{GenerateRequest, OutputFormat};

const SENTENCE_TOKENS: usize = 64;
/// The tokens for a number's line, besides its name.
const LINE_TOKENS: usize = 9;

/// Constrains the request for a line to a story's format.
pub(crate) fn request(names: &[String], line: GenerateRequest) -> GenerateRequest {
    // The grammar allows any split of a name into tokens, down to single bytes.
    let max_tokens =
        SENTENCE_TOKENS + names.iter().map(|name| name.len() + LINE_TOKENS).sum::<usize>();
    let format = OutputFormat::SentenceWithIntegers(names.into());
    GenerateRequest { format, max_tokens, enough_tokens: max_tokens, stop: &[], ..line }
}

/// Parses a story into its sentence and its numbers. Returns `None` if any is missing.
pub(crate) fn read<'a>(names: &[String], text: &'a str) -> Option<(&'a str, Vec<f64>)> {
    let mut lines = text.strip_suffix('\n')?.split('\n');
    let sentence = lines.next()?;
    let number = |name: &String| {
        lines.next()?.strip_prefix(name)?.strip_prefix(": ")?.parse::<i32>().ok().map(f64::from)
    };
    Some((sentence, names.iter().map(number).collect::<Option<_>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_story_is_read() {
        let names = ["mood", "cost"].map(String::from);
        assert_eq!(
            read(&names, " It rains.\nmood: -3\ncost: +40\n"),
            Some((" It rains.", vec![-3.0, 40.0]))
        );
        for broken in
            ["It rains.\nmood: -3\ncost: 4", "It rains.\nmood: 3\n", "It\ncost: 1\nmood: 1\n"]
        {
            assert_eq!(read(&names, broken), None);
        }
    }
}
