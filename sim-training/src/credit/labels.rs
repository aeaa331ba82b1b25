//! Typed steps: what kind of step a decision was, judged without its outcome.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Label {
    Progress,
    Exploration,
    NoProgress,
    Regression,
}

impl Label {
    pub const ALL: [Self; 4] =
        [Self::Progress, Self::Exploration, Self::NoProgress, Self::Regression];

    pub fn name(self) -> &'static str {
        ["progress", "exploration", "no_progress", "regression"][self as usize]
    }

    /// TRIAGE's constants.
    pub fn score(self) -> f64 {
        [1.0, 0.5, -0.1, -0.5][self as usize]
    }
}

/// `LABEL=OPTION`, and then perhaps `if CUE and not CUE`.
#[derive(Clone, Debug)]
pub struct LabelRule {
    pub text: String,
    pub label: Label,
    pub option: String,
    /// Each with whether it must hold, or must not.
    pub cues: Vec<(String, bool)>,
}

impl LabelRule {
    pub(super) fn fits(&self, choice: &str, cues: &[&str]) -> bool {
        self.option == choice
            && self.cues.iter().all(|(cue, holds)| cues.contains(&&**cue) == *holds)
    }
}

impl FromStr for LabelRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = || "write LABEL=OPTION, or 'LABEL=OPTION if CUE and not CUE'".to_owned();
        let (name, rule) = text.split_once('=').ok_or_else(form)?;
        let label = Label::ALL.into_iter().find(|label| label.name() == name.trim());
        let label = label
            .ok_or_else(|| format!("the labels are {}", Label::ALL.map(Label::name).join(", ")))?;
        let words: Vec<&str> = rule.split_whitespace().collect();
        let cue = |words: &[&str]| match *words {
            [cue] => Ok((cue.into(), true)),
            ["not", cue] => Ok((cue.into(), false)),
            _ => Err(form()),
        };
        let cues = match &words[..] {
            [_] => Vec::new(),
            [_, "if", rest @ ..] => {
                rest.split(|word| *word == "and").map(cue).collect::<Result<_, _>>()?
            }
            _ => return Err(form()),
        };
        Ok(Self { text: text.into(), label, option: words[0].into(), cues })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_fits_its_option_where_its_cues_are_as_it_says() {
        let rule: LabelRule = "progress = rest if tired and not bored".parse().unwrap();
        let cases = [
            ("rest", &["tired"][..]),
            ("rest", &["tired", "bored"]),
            ("rest", &[]),
            ("work", &["tired"]),
        ];
        assert_eq!(
            cases.map(|(choice, cues)| rule.fits(choice, cues)),
            [true, false, false, false]
        );
        for wrong in ["rest", "good=rest", "progress=", "progress=rest if", "progress=a if b or c"]
        {
            assert!(wrong.parse::<LabelRule>().is_err(), "{wrong}");
        }
    }
}
