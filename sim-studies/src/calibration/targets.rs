//! Reads a file of targets: the shares in which humans choose a question's options.

use schemars::JsonSchema;
use serde::Deserialize;
use sim_core::QuestionId;
use sim_worlds::input_file::{Code, Count, FileChecker, Named, Number, Spanned, Text};
use sim_worlds::{LoadError, Remarks, WorldText};

const BUILT_IN: [(&str, &str); 1] =
    [("dictator", include_str!("../../../data/dictator_shares.toml"))];
const MAX_TARGETS: usize = 64;
const MAX_SENTENCES: usize = 64;
/// Shares may miss a total of 1 by this much, because published shares are rounded.
const ROUNDING: f64 = 0.02;
/// This class holds the options that have no share of their own.
const REST: &str = "(the rest)";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TargetsConfig {
    #[serde(rename = "format")]
    _checked_beforehand: Count,
    targets: Spanned<Named<TargetConfig>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TargetConfig {
    question: Text,
    when: Option<Code>,
    shares: Spanned<Named<Number>>,
    #[serde(default)]
    classes: Named<Vec<Text>>,
    sentences: Option<Spanned<Vec<Text>>>,
}

/// Says how one group of agents should answer one question.
pub(super) struct CalibrationTarget {
    pub(super) name: String,
    pub(super) question: QuestionId,
    /// The condition that defines the group, as it was written.
    pub(super) when: Option<String>,
    /// Each option is in exactly one class, and the classes' shares add up to 1.
    pub(super) classes: Vec<OptionClass>,
    /// Revised personas may say these sentences about themselves.
    pub(super) sentences: Vec<String>,
}

/// Some options of a question, with the share that they should have together.
pub(super) struct OptionClass {
    pub(super) name: String,
    pub(super) options: Vec<usize>,
    pub(super) share: f64,
}

impl CalibrationTarget {
    /// Reads every target in `file`, which is a path or a built-in name.
    pub(super) fn read_all(
        file: &str,
        world: &WorldText,
    ) -> Result<(Vec<Self>, Remarks), LoadError> {
        let source = WorldText::read_or_find("file of targets", file, &BUILT_IN)?;
        let (mut checker, _) = FileChecker::with_world(&source, world)?;
        let Some(file) = checker.parse::<TargetsConfig>()? else {
            return Err(checker.report());
        };
        let entries = checker.entries(file.targets.get_ref());
        let message = format!("there must be from 1 to {MAX_TARGETS} targets");
        checker.require((1..=MAX_TARGETS).contains(&entries.len()), file.targets.span(), message);
        let targets = entries
            .into_iter()
            .filter_map(|(name, config)| Self::new(&mut checker, name, config))
            .collect();
        Ok((targets, checker.finish()?))
    }

    fn new(checker: &mut FileChecker<'_>, name: &Text, file: &TargetConfig) -> Option<Self> {
        checker.condition(&file.when);
        let mut sentences = Vec::new();
        if let Some(texts) = &file.sentences {
            let message = format!("there may be {MAX_SENTENCES} of these at most");
            checker.require(texts.get_ref().len() <= MAX_SENTENCES, texts.span(), message);
            for text in texts.get_ref() {
                let has_words = !checker.sentence(text).words().trim().is_empty();
                checker.require(
                    has_words || checker.has_errors(),
                    text.span(),
                    "this cannot be empty",
                );
                sentences.push(text.to_string());
            }
        }
        let question = checker.question(&file.question)?;
        let when = file.when.as_ref().map(|code| code.get_ref().text.clone());
        Some(Self {
            name: name.to_string(),
            question,
            when,
            classes: classes(checker, question, file)?,
            sentences,
        })
    }
}

/// Builds a target's classes, and scales their shares to add up to 1. Returns `None` after a
/// mistake has been reported.
fn classes(
    checker: &mut FileChecker<'_>,
    question: QuestionId,
    file: &TargetConfig,
) -> Option<Vec<OptionClass>> {
    let shares = file.shares.get_ref();
    let mut classes = Vec::new();
    let mut rest: Vec<usize> = (0..checker.catalog().question(question).options.len()).collect();
    for (name, options) in &file.classes {
        let is_used = shares.contains_key(name) && !options.is_empty();
        checker.require(is_used, name.span(), "a class needs options, and one of the `shares`");
    }
    for (name, share) in shares {
        let names = file.classes.get(name);
        let mut options = Vec::new();
        for name in names.map_or(std::slice::from_ref(name), Vec::as_slice) {
            let Some(option) = checker.option(question, name) else { continue };
            checker.require(rest.contains(&option), name.span(), "this option has a share already");
            rest.retain(|&other| other != option);
            options.push(option);
        }
        classes.push(OptionClass {
            name: name.to_string(),
            options,
            share: checker.bounded(share, 0.0..=1.0),
        });
    }
    if checker.has_errors() {
        return None;
    }
    let total: f64 = classes.iter().map(|class| class.share).sum();
    let problem = match () {
        () if total > 1.0 + ROUNDING => format!("these add up to {total:.3}, which is over 1"),
        () if rest.is_empty() && total < 1.0 - ROUNDING => {
            format!("these cover every option, and add up to only {total:.3}")
        }
        () if classes.len() + usize::from(!rest.is_empty()) < 2 => {
            "these must tell some options from the others".into()
        }
        () => {
            let share = (1.0 - total).max(0.0);
            classes.extend((!rest.is_empty()).then(|| OptionClass {
                name: REST.into(),
                options: rest,
                share,
            }));
            let total: f64 = classes.iter().map(|class| class.share).sum();
            classes.iter_mut().for_each(|class| class.share /= total);
            return Some(classes);
        }
    };
    checker.error(file.shares.span(), problem);
    None
}
