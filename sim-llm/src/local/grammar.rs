//! Constrains generated text to match a regular expression, a token at a time.

use regex_automata::Anchored;
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::primitives::StateID;
use regex_automata::util::{start, syntax};

use crate::{Error, OutputFormat};

const MAX_SENTENCE_BYTES: usize = 200;

/// An automaton that tracks how far one text has matched its pattern.
#[derive(Clone)]
pub(crate) struct Grammar {
    dfa: dense::DFA<Vec<u32>>,
    /// The automaton's state after the text so far.
    state: StateID,
}

impl Grammar {
    /// Builds the grammar that enforces `format`. Free text needs none.
    pub(crate) fn for_format(format: &OutputFormat) -> Result<Option<Self>, Error> {
        let OutputFormat::SentenceWithIntegers(fields) = format else { return Ok(None) };
        let lines: String =
            fields.iter().map(|name| format!(r"\n{name}: [+-]?[0-9]{{1,4}}")).collect();
        Self::new(&format!(r"(?-u:[^\x00-\x1f.!?]){{12,{MAX_SENTENCE_BYTES}}}[.!?]{lines}\n"))
            .map(Some)
    }

    fn new(pattern: &str) -> Result<Self, Error> {
        let refuse = |error: &dyn std::error::Error| {
            Error::Backend(format!("a grammar is unusable: {error}"))
        };
        let dfa = dense::Builder::new()
            .configure(dense::Config::new().start_kind(StartKind::Anchored))
            .syntax(syntax::Config::new().utf8(false))
            .build(&format!("(?:{pattern})$"))
            .map_err(|error| refuse(&error))?;
        let state = dfa
            .start_state(&start::Config::new().anchored(Anchored::Yes))
            .map_err(|error| refuse(&error))?;
        Ok(Self { dfa, state })
    }

    /// Tells whether the text can still match after these bytes. Empty bytes are never allowed.
    pub(crate) fn allows(&self, bytes: &[u8]) -> bool {
        !bytes.is_empty() && self.state_after(bytes).is_some()
    }

    pub(crate) fn advance(&mut self, bytes: &[u8]) {
        self.state = self.state_after(bytes).unwrap_or(self.state);
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.dfa.is_match_state(self.dfa.next_eoi_state(self.state))
    }

    fn state_after(&self, bytes: &[u8]) -> Option<StateID> {
        let step = |state, &byte| {
            Some(self.dfa.next_state(state, byte)).filter(|&next| !self.dfa.is_dead_state(next))
        };
        bytes.iter().try_fold(self.state, step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_still_match_is_allowed() {
        let mut grammar = Grammar::new(r"é: -?[0-9]{1,2}\n").unwrap();
        assert!(grammar.allows(b"\xc3") && !grammar.allows(b"") && !grammar.allows(b"e"));
        grammar.advance("é: 4".as_bytes());
        let pieces: [&[u8]; 5] = [b"2", b"2\n", b"\n", b"22", b"\n\n"];
        assert_eq!(pieces.map(|piece| grammar.allows(piece)), [true, true, true, false, false]);
        assert!(!grammar.is_complete());
        grammar.advance(b"\n");
        assert!(grammar.is_complete());
    }
}
