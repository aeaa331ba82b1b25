//! Describes what a screen should test.

use std::path::PathBuf;

use serde::Serialize;

/// The settings of a screen.
pub struct ScreenOptions {
    /// The number of personas to test.
    pub sample: usize,
    /// The number of sampled personas that go through the life events, which cost twelve
    /// questionnaires for each persona.
    pub change_sample: usize,
    /// The attribute whose values are the roles.
    pub by: Option<String>,
    /// The parts to run. If the list is empty, all of them run.
    pub only: Vec<ScreenPart>,
    /// A new or empty folder for the tables and the report.
    pub out: Option<PathBuf>,
}

impl ScreenOptions {
    pub(super) fn includes(&self, part: ScreenPart) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }
}

/// A group of related checks, which can be run without the others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "&str")]
pub enum ScreenPart {
    Traits,
    Change,
    WordAndDeed,
    Character,
    Artefacts,
}

impl From<ScreenPart> for &str {
    fn from(part: ScreenPart) -> Self {
        ["traits", "change", "word_and_deed", "character", "artefacts"][part as usize]
    }
}

impl ScreenPart {
    /// Returns the words that the progress bar shows during this part.
    pub(super) fn task(self) -> &'static str {
        [
            "asking about traits",
            "living through events",
            "playing the trust game",
            "testing character",
            "rewording",
        ][self as usize]
    }
}
