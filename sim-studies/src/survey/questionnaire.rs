//! A questionnaire file: items to put to a run's agents. It is checked against the run's world, whose
//! names its conditions and sentences may use.

use std::path::Path;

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

pub(super) struct Questionnaire {
    /// Those for whom it holds may be sampled.
    when: AgentCondition,
    pub(super) calibrate: bool,
    pub(super) items: Vec<InquiryItem>,
    pub(super) remarks: Remarks,
}

impl Questionnaire {
    pub(super) fn read(path: &Path, world: &WorldText) -> Result<Self, LoadError> {
        let source = WorldText::read_as("questionnaire", path)?;
        let (mut checker, world) = FileChecker::with_world(&source, world)?;
        let Some(file) = checker.parse::<QuestionnaireConfig>()? else {
            return Err(checker.report());
        };
        let calibrate = file.calibrate.unwrap_or(world.mind.calibrate);
        let entries = checker.entries(file.items.get_ref());
        checker.require(!entries.is_empty(), file.items.span(), "there must be an item");
        let item = |(name, file)| item(&mut checker, &world, name, file, calibrate);
        let items = entries.into_iter().map(item).collect();
        let when = checker.condition(&file.when);
        Ok(Self { when, calibrate, items, remarks: checker.finish()? })
    }
}

fn item(
    checker: &mut FileChecker<'_>,
    world: &World,
    name: &Text,
    file: &SurveyItemConfig,
    calibrate: bool,
) -> InquiryItem {
    let mut item = world.item(checker.sentence(&file.ask));
    item.kind.name = name.to_string();
    item.when = checker.condition(&file.when);
    item.kind.recall = checker.count_or(&file.recall, item.kind.recall as u32, 0..=16) as usize;
    item.is_scale = file.scale.is_some();
    let is_blank = file.ask.get_ref().trim().is_empty();
    checker.require(!is_blank, file.ask.span(), "this cannot be empty");
    if let Some(names) = &file.cues {
        item.kind.cues = checker.cues(names);
    }
    if let Some(lead) = &file.lead {
        item.kind.lead = checker.sentence(lead);
    }
    if let (Some(_), Some(scale)) = (&file.options, &file.scale) {
        checker.error(scale.span(), "an item has `options` or a `scale`, and not both");
    }
    if let Some(texts) = file.options.as_ref().or(file.scale.as_ref()) {
        let fits = (2..=OptionSet::CAPACITY).contains(&texts.get_ref().len());
        let message = format!("an item needs from 2 to {} of these", OptionSet::CAPACITY);
        checker.require(fits, texts.span(), message);
        let message =
            "this item needs a `lead`: the start of the answer, which each option continues";
        checker.require(file.lead.is_some(), name.span(), message);
        for written in texts.get_ref().iter().take(OptionSet::CAPACITY) {
            let text = checker.plain_text(written);
            let is_new = !text.is_empty() && item.kind.options.iter().all(|it| it.text != text);
            checker.require(is_new, written.span(), "each option needs a text of its own");
            item.kind.options.push(OptionKind { name: text.clone(), text, base: 1.0 });
        }
    }
    if let Some(base) = &file.base {
        let fits = base.get_ref().len() == item.kind.options.len();
        checker.require(fits, base.span(), "this needs one number for each option");
        checker.require(calibrate, base.span(), "this key has no effect without calibration");
        for (option, base) in item.kind.options.iter_mut().zip(base.get_ref()) {
            option.base = checker.bounded(base, 0.000001..=1e6);
        }
    }
    item
}

impl Questionnaire {
    /// Up to `count` of the living whom it is for, by id. One seed picks the same people at any tick,
    /// as far as they are there.
    pub(super) fn sample(
        &self,
        society: &SocietyView<'_>,
        tick: u32,
        seed: u64,
        count: usize,
    ) -> Result<Vec<AgentId>, TickError> {
        use rand::RngExt;
        let (rng_key, mut drawn) = (RngKey::new(seed, RngDomain::new("survey"), 0), Vec::new());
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
