//! Step labels, which say what kind of step a decision was without looking at its outcome, and the
//! rules that assign them.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The kind of step that a decision was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StepLabel {
    Progress,
    Exploration,
    NoProgress,
    Regression,
}

impl StepLabel {
    pub(crate) const ALL: [Self; 4] =
        [Self::Progress, Self::Exploration, Self::NoProgress, Self::Regression];

    pub(crate) fn name(self) -> &'static str {
        ["progress", "exploration", "no_progress", "regression"][self as usize]
    }

    /// Returns the label's score for reward shaping. The values are from the TRIAGE method.
    pub(crate) fn score(self) -> f64 {
        [1.0, 0.5, -0.1, -0.5][self as usize]
    }
}

/// A rule that labels decisions, written as `LABEL=OPTION` or `LABEL=OPTION if CUE and not CUE`.
#[derive(Clone, Debug)]
pub struct LabelRule {
    /// The rule as the user wrote it.
    pub(crate) text: String,
    pub(crate) label: StepLabel,
    pub(crate) option: String,
    /// Each cue's name, and whether it must be present (`true`) or absent (`false`).
    pub(crate) cues: Vec<(String, bool)>,
}

impl LabelRule {
    pub(super) fn matches(&self, choice: &str, cues: &[&str]) -> bool {
        self.option == choice
            && self.cues.iter().all(|(cue, is_present)| cues.contains(&&**cue) == *is_present)
    }
}

impl FromStr for LabelRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = || "write LABEL=OPTION, or 'LABEL=OPTION if CUE and not CUE'".to_owned();
        let (name, rule) = text.split_once('=').ok_or_else(usage)?;
        let label = StepLabel::ALL.into_iter().find(|label| label.name() == name.trim());
        let label = label.ok_or_else(|| {
            format!("the labels are {}", StepLabel::ALL.map(StepLabel::name).join(", "))
        })?;
        let words: Vec<&str> = rule.split_whitespace().collect();
        let parse_cue = |words: &[&str]| match *words {
            [cue] => Ok((cue.into(), true)),
            ["not", cue] => Ok((cue.into(), false)),
            _ => Err(usage()),
        };
        let cues = match &words[..] {
            [_] => Vec::new(),
            [_, "if", rest @ ..] => {
                rest.split(|word| *word == "and").map(parse_cue).collect::<Result<_, _>>()?
            }
            _ => return Err(usage()),
        };
        Ok(Self { text: text.into(), label, option: words[0].into(), cues })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_its_option_where_its_cues_are_as_it_says() {
        let rule: LabelRule = "progress = rest if tired and not bored".parse().unwrap();
        let cases = [
            ("rest", &["tired"][..]),
            ("rest", &["tired", "bored"]),
            ("rest", &[]),
            ("work", &["tired"]),
        ];
        assert_eq!(
            cases.map(|(choice, cues)| rule.matches(choice, cues)),
            [true, false, false, false]
        );
        for wrong in ["rest", "good=rest", "progress=", "progress=rest if", "progress=a if b or c"]
        {
            assert!(wrong.parse::<LabelRule>().is_err(), "{wrong}");
        }
    }
}
