//! Works out the budget of a world that sets none, from its questions and its texts.

use sim_core::{AttributeId, AttributeKind, Catalog, QuestionKind, Template};

use super::features::shown_attributes;
use super::passages::free_attributes;
use crate::budget::{BudgetGrowth, OPENING_SHARE};

const BYTES_IN_A_TOKEN: f64 = 4.0;
/// The lessons that any question needs, its panel included.
const LESSONS: f64 = 50.0;
/// The further lessons for each cue, kind of memory, number and attribute value.
const LESSONS_PER_INPUT: f64 = 3.0;
/// The share of a prompt that a lesson pays for, since lessons share their backgrounds.
const LESSON_COST_SHARE: f64 = 0.7;
/// The most values of one free-text attribute that the budget has room to read. The encoder
/// predicts the readings of the rest.
const MAX_READINGS: usize = 400;
/// The tokens that write an action, referee it, and read it for the students.
const TOKENS_PER_ACTION: u64 = 250;
/// The tokens for a referee's examples, which each of its batches pays for.
const TOKENS_PER_REFEREE: u64 = 5000;
/// The smallest default, which lets a world with one short question be audited and voiced.
const MIN_TOKENS: f64 = 20_000.0;

/// Returns the default budget of a run that lasts `world_ticks` at most, and its growth after that.
pub fn default_budget(catalog: &Catalog, world_ticks: u32) -> (u64, BudgetGrowth) {
    let tokens = student_tokens(catalog) + action_tokens(catalog) as f64;
    let tokens = (tokens / 1000.0).round() * 1000.0;
    let tokens_per_doubling = tokens * (1.0 - OPENING_SHARE) / 2.0;
    (tokens as u64, BudgetGrowth { after: world_ticks, tokens_per_doubling })
}

/// Estimates the tokens that teach and audit all the students, with some left for speech.
fn student_tokens(catalog: &Catalog) -> f64 {
    let choices = catalog.questions.iter().filter(|kind| kind.is_choice());
    let opening: f64 = choices.map(|kind| lesson_tokens(catalog, kind)).sum();
    ((opening + reading_tokens(catalog)) / OPENING_SHARE).max(MIN_TOKENS)
}

/// Estimates the tokens that fill every repertoire once.
pub fn action_tokens(catalog: &Catalog) -> u64 {
    let sizes = catalog.questions.iter().map(QuestionKind::repertoire).filter(|&size| size > 0);
    sizes.map(|size| TOKENS_PER_REFEREE + TOKENS_PER_ACTION * size as u64).sum()
}

/// Returns the share of any budget that is set aside for open actions, as it is of the default.
pub(crate) fn action_share(catalog: &Catalog) -> f64 {
    let tokens = action_tokens(catalog) as f64;
    tokens / (tokens + student_tokens(catalog))
}

/// Estimates the tokens that teach one student of a question.
pub(crate) fn lesson_tokens(catalog: &Catalog, kind: &QuestionKind) -> f64 {
    let length = |template: &Template| template.words().len() as f64;
    let typical = |lengths: Vec<f64>, shown: usize| {
        lengths.iter().sum::<f64>() * (shown as f64 / lengths.len().max(1) as f64).min(1.0)
    };
    let cues: Vec<f64> =
        kind.shown_cues(catalog).map(|cue| length(&catalog.cues[cue.index()].text)).collect();
    let memories: Vec<f64> =
        kind.recallable(catalog).iter().map(|memory| length(&memory.text)).collect();
    let values = |attribute: AttributeId| match &catalog.attributes[attribute.index()].kind {
        AttributeKind::Category(values) => values.len(),
        _ => 1,
    };
    let inputs = cues.len()
        + memories.len()
        + kind.shown_numbers(catalog).len()
        + shown_attributes(catalog, kind)
            .into_iter()
            .map(|(_, attribute)| values(attribute))
            .sum::<usize>();
    let bytes = [&kind.persona, &kind.ask, &kind.lead].map(length).iter().sum::<f64>()
        + typical(cues, 3)
        + typical(memories, kind.recall + kind.history);
    (LESSONS + LESSONS_PER_INPUT * inputs as f64) * LESSON_COST_SHARE * bytes / BYTES_IN_A_TOKEN
}

/// Estimates the tokens that read the world's free texts for one question.
pub(crate) fn reading_tokens(catalog: &Catalog) -> f64 {
    /// The tokens of a question, which follow each text.
    const QUESTION_TOKENS: f64 = 20.0;
    let tokens = |values: &[String]| {
        let mean = values.iter().map(String::len).sum::<usize>() as f64 / values.len() as f64;
        values.len().min(MAX_READINGS) as f64 * (mean / BYTES_IN_A_TOKEN + QUESTION_TOKENS)
    };
    free_attributes(catalog).map(tokens).sum()
}
