//! A questionnaire file: items to put to a run's agents. It is checked against the run's world, whose
//! names its conditions and sentences may use.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use sim_core::{AgentId, OptionKind, OptionSet, RngDomain, RngKey, SocietyView, TickError};
use sim_import::Remarks;

use crate::compile::Compiler;
use crate::config::{Code, Count, Named, Number, Spanned, Text, schema_of};
use crate::diagnostics::{Diagnostics, LoadError, parse_checked};
use crate::expr::ExprContext;
use crate::inquiry::{InquiryItem, scope};
use crate::text::world_text::WorldText;
use crate::world::World;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct QuestionnaireFile {
    #[serde(rename = "format")]
    _checked_beforehand: Count,
    when: Option<Code>,
    calibrate: Option<bool>,
    items: Spanned<Named<ItemFile>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ItemFile {
    ask: Text,
    lead: Option<Text>,
    options: Option<Spanned<Vec<Text>>>,
    scale: Option<Spanned<Vec<Text>>>,
    base: Option<Spanned<Vec<Number>>>,
    when: Option<Code>,
    cues: Option<Vec<Text>>,
    recall: Option<Count>,
}

pub struct Questionnaire {
    /// Those for whom it holds may be sampled.
    pub(crate) when: crate::expr::Expr,
    pub calibrate: bool,
    pub items: Vec<InquiryItem>,
    pub remarks: Remarks,
}

impl Questionnaire {
    pub fn read(path: &Path, world: &WorldText) -> Result<Self, LoadError> {
        let source = WorldText::read_as("questionnaire", path)?;
        let (world, mut compiler) = World::compile(world)?;
        compiler.diagnostics = Diagnostics::new(&source);
        let c = &mut compiler;
        let schema = schema_of::<QuestionnaireFile>();
        let Some(file) = parse_checked::<QuestionnaireFile>(&source, &schema, &mut c.diagnostics)?
        else {
            return Err(compiler.diagnostics.report());
        };
        let calibrate = file.calibrate.unwrap_or(world.mind.calibrate);
        let entries = c.entries(file.items.get_ref());
        c.diagnostics.require(!entries.is_empty(), file.items.span(), "there must be an item");
        let item = |(name, file)| item(c, &world, name, file, calibrate);
        let items = entries.into_iter().map(item).collect();
        let when = c.when(&file.when, ExprContext::STATE);
        Ok(Self { when, calibrate, items, remarks: compiler.diagnostics.finish()? })
    }
}

fn item(
    c: &mut Compiler<'_>,
    world: &World,
    name: &Text,
    file: &ItemFile,
    calibrate: bool,
) -> InquiryItem {
    let mut item = world.item(c.sentence(&file.ask, ExprContext::STATE));
    item.kind.name = name.to_string();
    item.when = c.when(&file.when, ExprContext::STATE);
    item.kind.recall = c.count_or(&file.recall, item.kind.recall as u32, 0..=16) as usize;
    item.is_scale = file.scale.is_some();
    let is_blank = file.ask.get_ref().trim().is_empty();
    c.diagnostics.require(!is_blank, file.ask.span(), "this cannot be empty");
    if let Some(names) = &file.cues {
        let cues = crate::decision::observation::cues(c, names, ExprContext::STATE);
        item.kind.cues = c.unlisted_cues("").chain(cues).map(|(cue, _)| cue).collect();
    }
    if let Some(lead) = &file.lead {
        item.kind.lead = c.sentence(lead, ExprContext::STATE);
    }
    if let (Some(_), Some(scale)) = (&file.options, &file.scale) {
        c.diagnostics.error(scale.span(), "an item has `options` or a `scale`, and not both");
    }
    if let Some(texts) = file.options.as_ref().or(file.scale.as_ref()) {
        let fits = (2..=OptionSet::CAPACITY).contains(&texts.get_ref().len());
        let message = format!("an item needs from 2 to {} of these", OptionSet::CAPACITY);
        c.diagnostics.require(fits, texts.span(), message);
        let message =
            "this item needs a `lead`: the start of the answer, which each option continues";
        c.diagnostics.require(file.lead.is_some(), name.span(), message);
        for written in texts.get_ref().iter().take(OptionSet::CAPACITY) {
            let text = c.plain_text(written);
            let is_new = !text.is_empty() && item.kind.options.iter().all(|it| it.text != text);
            c.diagnostics.require(is_new, written.span(), "each option needs a text of its own");
            item.kind.options.push(OptionKind { name: text.clone(), text, base: 1.0 });
        }
    }
    if let Some(base) = &file.base {
        let fits = base.get_ref().len() == item.kind.options.len();
        c.diagnostics.require(fits, base.span(), "this needs one number for each option");
        c.diagnostics.require(calibrate, base.span(), "this key has no effect without calibration");
        for (option, base) in item.kind.options.iter_mut().zip(base.get_ref()) {
            option.base = c.bounded(base, 0.000001..=1e6);
        }
    }
    item
}

impl Questionnaire {
    /// Up to `count` of the living whom it is for, by id. One seed picks the same people at any tick,
    /// as far as they are there.
    pub fn sample(
        &self,
        society: &SocietyView<'_>,
        tick: u32,
        seed: u64,
        count: usize,
    ) -> Result<Vec<AgentId>, TickError> {
        use rand::RngExt;
        let (rng_key, mut drawn) = (RngKey::new(seed, RngDomain::new("survey"), 0), Vec::new());
        for &agent in society.living() {
            if self.when.holds(&mut scope(society, tick, agent))? {
                drawn.push((rng_key.agent(society.key(agent)).stream().random::<u64>(), agent));
            }
        }
        drawn.sort_unstable();
        let mut sample: Vec<_> = drawn.into_iter().take(count).map(|(_, agent)| agent).collect();
        sample.sort_unstable();
        Ok(sample)
    }
}
