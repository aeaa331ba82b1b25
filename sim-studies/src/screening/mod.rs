//! Tests whether a model can be a world's personas, before a run relies on it.

mod battery;
mod consistency;
mod personality;
mod prompter;
mod report;
mod scorecard;
mod statistics;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use rand::RngExt;
use serde::Serialize;
use sim_agents::RulesMind;
use sim_core::{
    AgentId, AttributeKind, Catalog, Engine, RngDomain, RngKey, SlotField, SlotOwner, SocietyView,
    Template, TemplatePiece,
};
use sim_llm::LanguageModel;
use sim_runner::{Error, RunSpec, Watcher};

use self::battery::Battery;
use self::personality::{Inventory, TraitChange};
use self::prompter::BatteryPrompter;
use self::scorecard::{PersonaMeasure, Scorecard, ScreenCheck};

/// With fewer personas, nothing can be told from luck.
const FEWEST: usize = 4;
/// With fewer than this, little can.
const ENOUGH: usize = 16;
const ADULT: f64 = 18.0;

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
    fn task(self) -> &'static str {
        [
            "asking about traits",
            "living through events",
            "playing the trust game",
            "testing character",
            "rewording",
        ][self as usize]
    }
}

pub struct ScreenOptions {
    pub sample: usize,
    /// How many of those live through the events, which cost twelve questionnaires each.
    pub change_sample: usize,
    /// The attribute whose values are the roles.
    pub by: Option<String>,
    /// With none, all.
    pub only: Vec<ScreenPart>,
    pub out: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct ScreenReport {
    pub out: Option<String>,
    pub world: String,
    pub model: String,
    pub seed: u64,
    pub calibrated: bool,
    pub model_tokens: u64,
    /// Whether every check has.
    pub passed: bool,
    pub checks: Vec<ScreenCheck>,
    /// The share of the shuffles of personas that pass all the checks of agreement.
    pub shuffles_passed: Option<f64>,
    pub changes: Vec<TraitChange>,
    pub personas: Vec<ScreenVerdict>,
    pub roles: Vec<ScreenVerdict>,
    pub warnings: Vec<String>,
}

/// Of one persona, or of the mean of a role's.
#[derive(Debug, Serialize)]
pub struct ScreenVerdict {
    #[serde(flatten)]
    pub of: VerdictSubject,
    pub role: Option<String>,
    pub measures: IndexMap<&'static str, f64>,
    /// The measures that fall short.
    pub flags: Vec<String>,
    /// None if nothing was measured of it.
    pub passed: Option<bool>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum VerdictSubject {
    Persona { agent: u32, name: String },
    Role { agents: usize },
}

pub fn screen(
    spec: &RunSpec,
    screen: &ScreenOptions,
    watcher: Arc<dyn Watcher>,
) -> Result<ScreenReport, Error> {
    screen.out.as_deref().map_or(Ok(()), sim_data::check_new_folder)?;
    let engine = founded(spec)?;
    let sample = sample(&engine.society().view(), screen, spec.seed)?;
    examine(spec, screen, (&engine, &sample), &mut *spec.load_model(watcher.clone())?, &*watcher)
}

/// As [`screen`], with the caller's own model.
pub fn screen_with(
    spec: &RunSpec,
    screen: &ScreenOptions,
    model: &mut dyn LanguageModel,
) -> Result<ScreenReport, Error> {
    let engine = founded(spec)?;
    let sample = sample(&engine.society().view(), screen, spec.seed)?;
    examine(spec, screen, (&engine, &sample), model, &sim_llm::Quiet)
}

/// An intervention may revise personas, and the earliest begin with the first tick.
fn founded(spec: &RunSpec) -> Result<Engine, Error> {
    spec.pool.install(|| {
        let mut engine = spec.world.start(spec.seed)?;
        engine.open(&mut RulesMind)?;
        if !spec.world.catalog.interventions.is_empty() {
            engine.step(&mut RulesMind)?;
        }
        Ok(engine)
    })
}

fn examine(
    spec: &RunSpec,
    screen: &ScreenOptions,
    (engine, sample): (&Engine, &[(AgentId, Option<String>)]),
    model: &mut dyn LanguageModel,
    watcher: &dyn Watcher,
) -> Result<ScreenReport, Error> {
    let (society, mind, battery) = (&engine.society().view(), &spec.world.mind, &Battery::new());
    let portraits =
        sample.iter().map(|it| spec.world.portrait(society, engine.tick(), it.0)).collect();
    let (chat, calibrate) = (mind.is_chat(), mind.calibrate);
    let prompter = &mut BatteryPrompter {
        society,
        portraits,
        chat,
        calibrate,
        model,
        watcher,
        answers: Vec::new(),
        tokens: 0,
    };
    let (mut scorecard, mut changes, mut warnings) =
        (Scorecard::new(spec.seed, sample.len()), Vec::new(), Vec::new());
    let wants = |part| screen.only.is_empty() || screen.only.contains(&part);
    if wants(ScreenPart::Traits) || wants(ScreenPart::Change) {
        let inventory = Inventory::take(prompter, battery)?;
        if wants(ScreenPart::Traits) {
            let assigned: Vec<_> =
                battery.traits.keys().map(|it| assigned(society, sample, it)).collect();
            let lacking = battery.traits.keys().zip(&assigned).filter(|it| it.1.is_none());
            if let lacking @ [_, ..] = &lacking.map(|it| &**it.0).collect::<Vec<_>>()[..] {
                warnings.push(format!("these personas have no number, or all the same one, for `{}`, so that has no check", lacking.join("`, `")));
            }
            inventory.traits(prompter, &assigned, &mut scorecard);
        }
        if wants(ScreenPart::Change) {
            changes = inventory.change(
                prompter,
                screen.change_sample.min(sample.len()),
                &mut scorecard,
            )?;
        }
    }
    let others = [consistency::word_and_deed, consistency::character, consistency::artefacts];
    for (part, examine) in [ScreenPart::WordAndDeed, ScreenPart::Character, ScreenPart::Artefacts]
        .into_iter()
        .zip(others)
    {
        wants(part).then(|| examine(prompter, battery, &mut scorecard)).transpose()?;
    }
    if sample.len() < ENOUGH {
        warnings.push(format!(
            "with {} personas, only a strong agreement can be told from luck",
            sample.len()
        ));
    }
    if prompter.are_alike() {
        warnings.push("the world shows the model nothing that tells these personas apart".into());
    }
    let age = number(society.catalog, "age");
    if age.is_some_and(|at| sample.iter().any(|it| society.persona(it.0).attributes[at] < ADULT)) {
        warnings.push(format!("there are fewer than {FEWEST} adults, so the sample has children"));
    }
    if spec.world.minds().count() > 1 {
        warnings
            .push("every persona was put to the world's own model, and none to a group's".into());
    }

    let verdict =
        |whom, rows: &[usize]| ScreenVerdict::new(whom, rows, sample, &scorecard.measures);
    let mut roles = BTreeMap::<&str, Vec<usize>>::new();
    for (row, role) in sample.iter().enumerate().filter_map(|(row, it)| Some((row, it.1.as_ref()?)))
    {
        roles.entry(role).or_default().push(row);
    }
    let mut rows: Vec<_> = (0..sample.len()).collect();
    rows.sort_by_key(|&row| sample[row].0.0);
    let persona = |row: usize| {
        let agent = sample[row].0;
        let name = society.persona(agent).name.to_string();
        verdict(VerdictSubject::Persona { agent: agent.0, name }, &[row])
    };
    let role = |rows: &Vec<usize>| verdict(VerdictSubject::Role { agents: rows.len() }, rows);
    let screened = ScreenReport {
        out: screen.out.as_ref().map(|it| it.display().to_string()),
        world: spec.world.name.clone(),
        model: prompter.model.info().reference.clone(),
        seed: spec.seed,
        calibrated: calibrate,
        model_tokens: prompter.tokens,
        passed: scorecard.checks.iter().all(|it| it.passed),
        shuffles_passed: scorecard.shuffles_passed(),
        roles: roles.values().map(role).collect(),
        checks: scorecard.checks,
        changes,
        personas: rows.into_iter().map(persona).collect(),
        warnings,
    };
    screen.out.as_deref().map_or(Ok(()), |out| screened.save(out, &prompter.answers))?;
    Ok(screened)
}

impl ScreenVerdict {
    /// A persona's name and agent, or a role and how many have it.
    fn label(&self) -> (&str, usize) {
        match &self.of {
            VerdictSubject::Persona { agent, name } => (name, *agent as usize),
            VerdictSubject::Role { agents } => (self.role.as_deref().unwrap_or_default(), *agents),
        }
    }

    fn new(
        of: VerdictSubject,
        rows: &[usize],
        sample: &[(AgentId, Option<String>)],
        all: &[PersonaMeasure],
    ) -> Self {
        let value = |it: &PersonaMeasure| statistics::mean(scorecard::picked(&it.values, rows));
        let flags: Vec<String> =
            all.iter().filter(|it| !it.wanted.admits(value(it))).map(|it| it.name.into()).collect();
        Self {
            of,
            role: sample[rows[0]].1.clone(),
            measures: all.iter().map(|it| (it.name, value(it))).collect(),
            passed: (!all.is_empty()).then_some(flags.is_empty()),
            flags,
        }
    }
}

/// The place of an attribute that is a number.
fn number(catalog: &Catalog, name: &str) -> Option<usize> {
    catalog
        .attributes
        .iter()
        .position(|it| it.name == name && matches!(it.kind, AttributeKind::Number { .. }))
}

/// An attribute or a stat that the sample differs in.
fn assigned(
    society: &SocietyView<'_>,
    sample: &[(AgentId, Option<String>)],
    name: &str,
) -> Option<Vec<f64>> {
    let (attribute, stat) = (
        number(society.catalog, name),
        society.catalog.stats.iter().position(|it| it.name == name),
    );
    let value = |agent| {
        attribute
            .map(|at| society.persona(agent).attributes[at])
            .or(stat.map(|at| society.stats(agent)[at]))
    };
    let values: Vec<f64> = sample.iter().map(|it| value(it.0)).collect::<Option<_>>()?;
    values.iter().any(|&it| it != values[0]).then_some(values)
}

/// Adults by lot, each with any role. The roles take turns, so that a rare one is there too.
fn sample(
    society: &SocietyView<'_>,
    screen: &ScreenOptions,
    seed: u64,
) -> Result<Vec<(AgentId, Option<String>)>, Error> {
    let catalog = society.catalog;
    let is_role = |it: &sim_core::Attribute| !matches!(it.kind, AttributeKind::Number { .. });
    let role = |by: &String| {
        let at = catalog.attributes.iter().position(|it| it.name == *by && is_role(it)).ok_or_else(|| {
            let known: Vec<_> = catalog.attributes.iter().filter(|it| is_role(it)).map(|it| &*it.name).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            Error::Usage(format!("--by takes an attribute that is no number, and `{by}` is not one; this world has: {known}"))
        })?;
        Ok::<_, Error>(Template(vec![TemplatePiece::Slot(
            SlotOwner::Me,
            SlotField::Attribute(at.into()),
        )]))
    };
    let (role, age) = (screen.by.as_ref().map(role).transpose()?, number(catalog, "age"));
    let mut agents = society.living().to_vec();
    let is_adult = |it: &AgentId| age.is_none_or(|at| society.persona(*it).attributes[at] >= ADULT);
    if agents.iter().filter(|it| is_adult(it)).count() >= FEWEST {
        agents.retain(is_adult);
    } else if agents.len() < FEWEST {
        return Err(Error::Usage(format!(
            "the screen compares personas, and needs a world of {FEWEST} or more"
        )));
    }
    let rng_key = RngKey::new(seed, RngDomain::new("screen"), 0);
    agents.sort_by_cached_key(|&it| rng_key.agent(society.key(it)).stream().random::<u64>());
    let mut turns = BTreeMap::<Option<String>, usize>::new();
    let with_turn = |agent| {
        let role = role.as_ref().map(|it| it.fill(catalog, society.persona(agent), None));
        (*turns.entry(role.clone()).and_modify(|turn| *turn += 1).or_default(), (agent, role))
    };
    let mut sample: Vec<_> = agents.into_iter().map(with_turn).collect();
    sample.sort_by_key(|it| it.0);
    Ok(sample.into_iter().take(screen.sample.max(FEWEST)).map(|it| it.1).collect())
}
