//! Reads a questionnaire file, which lists the items to put to a run's agents. The file is checked
//! against the run's world, because its conditions and sentences may use that world's names.

use rand::RngExt;
use schemars::JsonSchema;
use serde::Deserialize;
use sim_core::{AgentId, RngDomain, RngKey, SocietyView, TickError};
use sim_worlds::input_file::{Code, Count, FileChecker, FitConfig, Named, Spanned};
use sim_worlds::{AgentCondition, LoadError, World, WorldText};

use super::item::{SurveyItem, SurveyItemConfig};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct QuestionnaireConfig {
    #[serde(rename = "format")]
    _checked_beforehand: Count,
    when: Option<Code>,
    calibrate: Option<bool>,
    items: Spanned<Named<SurveyItemConfig>>,
    #[serde(default)]
    fits: Named<FitConfig>,
}

/// A questionnaire that has been checked and compiled.
pub(crate) struct Questionnaire {
    /// Only the agents that meet this condition may be sampled.
    when: AgentCondition,
    pub(crate) calibrate: bool,
    pub(crate) items: Vec<SurveyItem>,
}

impl Questionnaire {
    /// Checks a questionnaire's text against a world, and logs any warnings.
    pub(crate) fn check(source: &WorldText, world: &WorldText) -> Result<Self, LoadError> {
        let (mut checker, world) = FileChecker::with_world(source, world)?;
        let Some(questionnaire) = Self::compile(&mut checker, &world)? else {
            return Err(checker.report());
        };
        checker.finish()?.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(questionnaire)
    }

    /// Compiles the checker's file, and leaves any mistakes with the checker. Returns `None` if they leave
    /// nothing to compile.
    pub(crate) fn compile(
        checker: &mut FileChecker<'_>,
        world: &World,
    ) -> Result<Option<Self>, LoadError> {
        let Some(config) = checker.parse::<QuestionnaireConfig>()? else { return Ok(None) };
        let calibrate = config.calibrate.unwrap_or(world.mind.calibrate);
        let entries = checker.entries(config.items.get_ref());
        checker.require(!entries.is_empty(), config.items.span(), "there must be an item");
        let item = |(name, config)| SurveyItem::compile(checker, world, name, config, calibrate);
        let mut items: Vec<_> = entries.into_iter().map(item).collect();
        let mut parts: Vec<_> = items
            .iter_mut()
            .flat_map(|item| &mut item.parts)
            .filter(|part| part.inquiry.kind.is_choice())
            .collect();
        let names: Vec<_> = parts.iter().map(|part| part.inquiry.kind.name.clone()).collect();
        let repeated =
            names.iter().enumerate().find(|&(index, name)| names[..index].contains(name));
        if let Some((_, name)) = repeated {
            checker.error(
                config.items.span(),
                format!("two items, or options of `several`, are both called `{name}`"),
            );
        }
        for (name, fit) in &config.fits {
            checker.require_known(
                "item with options called",
                name,
                names.iter().map(String::as_str),
            );
            if let Some(part) =
                parts.iter_mut().find(|part| part.inquiry.kind.name == *name.get_ref())
            {
                let options: Vec<_> =
                    part.inquiry.kind.options.iter().map(|option| &*option.name).collect();
                part.fit = checker.fit(fit, &options);
            }
        }
        Ok(Some(Self { when: checker.condition(&config.when), calibrate, items }))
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
