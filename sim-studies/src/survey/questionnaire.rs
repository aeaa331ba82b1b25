//! Reads a questionnaire file, which lists the items to put to a run's agents. The file is checked
//! against the run's world, because its conditions and sentences may use that world's names.

use std::path::Path;

use rand::RngExt;
use schemars::JsonSchema;
use serde::Deserialize;
use sim_core::{AgentId, OptionKind, OptionSet, RngDomain, RngKey, SocietyView, TickError};
use sim_worlds::input_file::{Code, Count, FileChecker, Named, Number, Spanned, Text};
use sim_worlds::{AgentCondition, InquiryItem, LoadError, Remarks, World, WorldText};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct QuestionnaireConfig {
    #[serde(rename = "format")]
    _checked_beforehand: Count,
    when: Option<Code>,
    calibrate: Option<bool>,
    items: Spanned<Named<SurveyItemConfig>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SurveyItemConfig {
    ask: Text,
    lead: Option<Text>,
    options: Option<Spanned<Vec<Text>>>,
    scale: Option<Spanned<Vec<Text>>>,
    base: Option<Spanned<Vec<Number>>>,
    when: Option<Code>,
    cues: Option<Vec<Text>>,
    recall: Option<Count>,
}

/// A questionnaire that has been checked and compiled.
pub(super) struct Questionnaire {
    /// Only the agents that meet this condition may be sampled.
    when: AgentCondition,
    pub(super) calibrate: bool,
    pub(super) items: Vec<InquiryItem>,
    pub(super) remarks: Remarks,
}

impl Questionnaire {
    pub(super) fn read(path: &Path, world: &WorldText) -> Result<Self, LoadError> {
        let source = WorldText::read_as("questionnaire", path)?;
        let (mut checker, world) = FileChecker::with_world(&source, world)?;
        let Some(config) = checker.parse::<QuestionnaireConfig>()? else {
            return Err(checker.report());
        };
        let calibrate = config.calibrate.unwrap_or(world.mind.calibrate);
        let entries = checker.entries(config.items.get_ref());
        checker.require(!entries.is_empty(), config.items.span(), "there must be an item");
        let item = |(name, config)| compile_item(&mut checker, &world, name, config, calibrate);
        let items = entries.into_iter().map(item).collect();
        let when = checker.condition(&config.when);
        Ok(Self { when, calibrate, items, remarks: checker.finish()? })
    }

    /// Draws up to `count` of the living agents that meet the condition, and sorts them by id. One
    /// seed picks the same agents at any tick, as long as they are in the world.
    pub(super) fn sample(
        &self,
        society: &SocietyView<'_>,
        tick: u32,
        seed: u64,
        count: usize,
    ) -> Result<Vec<AgentId>, TickError> {
        let rng_key = RngKey::new(seed, RngDomain::new("survey"), 0);
        let mut drawn = Vec::new();
        for &agent in society.living() {
            if self.when.holds(society, tick, agent)? {
                drawn.push((rng_key.agent(society.key(agent)).stream().random::<u64>(), agent));
            }
        }
        drawn.sort_unstable();
        let mut sample: Vec<_> = drawn.into_iter().take(count).map(|(_, agent)| agent).collect();
        sample.sort_unstable();
        Ok(sample)
    }
}

fn compile_item(
    checker: &mut FileChecker<'_>,
    world: &World,
    name: &Text,
    config: &SurveyItemConfig,
    calibrate: bool,
) -> InquiryItem {
    let mut item = world.inquiry_item(checker.sentence(&config.ask));
    item.kind.name = name.to_string();
    item.when = checker.condition(&config.when);
    item.kind.recall = checker.count_or(&config.recall, item.kind.recall as u32, 0..=16) as usize;
    item.is_scale = config.scale.is_some();
    let is_blank = config.ask.get_ref().trim().is_empty();
    checker.require(!is_blank, config.ask.span(), "this cannot be empty");
    if let Some(names) = &config.cues {
        item.kind.cues = checker.cues(names);
    }
    if let Some(lead) = &config.lead {
        item.kind.lead = checker.sentence(lead);
    }
    if let (Some(_), Some(scale)) = (&config.options, &config.scale) {
        checker.error(scale.span(), "an item has `options` or a `scale`, and not both");
    }
    if let Some(texts) = config.options.as_ref().or(config.scale.as_ref()) {
        let fits = (2..=OptionSet::CAPACITY).contains(&texts.get_ref().len());
        let message = format!("an item needs from 2 to {} of these", OptionSet::CAPACITY);
        checker.require(fits, texts.span(), message);
        let message =
            "this item needs a `lead`: the start of the answer, which each option continues";
        checker.require(config.lead.is_some(), name.span(), message);
        for written in texts.get_ref().iter().take(OptionSet::CAPACITY) {
            let text = checker.plain_text(written);
            let is_new =
                !text.is_empty() && item.kind.options.iter().all(|option| option.text != text);
            checker.require(is_new, written.span(), "each option needs a text of its own");
            item.kind.options.push(OptionKind { name: text.clone(), text, base: 1.0 });
        }
    }
    if let Some(base) = &config.base {
        let fits = base.get_ref().len() == item.kind.options.len();
        checker.require(fits, base.span(), "this needs one number for each option");
        checker.require(calibrate, base.span(), "this key has no effect without calibration");
        for (option, base) in item.kind.options.iter_mut().zip(base.get_ref()) {
            option.base = checker.bounded(base, 0.000001..=1e6);
        }
    }
    item
}
