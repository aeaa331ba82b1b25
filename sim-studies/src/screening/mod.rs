//! Tests whether a model can play a world's personas, before a run relies on it.

mod battery;
mod consistency;
pub(crate) mod options;
mod personality;
mod prompter;
pub(crate) mod report;
mod sample;
mod scorecard;
mod statistics;

use std::sync::Arc;

use sim_agents::RulesMind;
use sim_core::Engine;
use sim_llm::LanguageModel;
use sim_runner::{Error, RunSpec, Watcher};

use self::battery::Battery;
use self::options::{ScreenOptions, ScreenPart};
use self::personality::Inventory;
use self::prompter::BatteryPrompter;
use self::report::{ScreenReport, ScreenVerdict};
use self::sample::{MIN_PERSONAS, SampledPersona};
use self::scorecard::Scorecard;

/// A smaller sample gets a warning, because it can tell only a strong agreement from chance.
const ENOUGH_PERSONAS: usize = 16;

/// Screens the world's model on a sample of the world's personas.
pub fn screen(
    spec: &RunSpec,
    options: &ScreenOptions,
    watcher: Arc<dyn Watcher>,
) -> Result<ScreenReport, Error> {
    options.out.as_deref().map(sim_data::NewFiles::in_empty_folder).transpose()?;
    let engine = starting_engine(spec)?;
    let sample = sample::draw(&engine.society(), options, spec.seed)?;
    let mut model = spec.load_model(watcher.clone())?;
    screen_sample(spec, options, &engine, &sample, &mut *model, &*watcher)
}

/// Screens a model that the caller has loaded, like [`screen`].
pub fn screen_with(
    spec: &RunSpec,
    options: &ScreenOptions,
    model: &mut dyn LanguageModel,
) -> Result<ScreenReport, Error> {
    let engine = starting_engine(spec)?;
    let sample = sample::draw(&engine.society(), options, spec.seed)?;
    screen_sample(spec, options, &engine, &sample, model, &sim_llm::Quiet)
}

/// Creates the world's society. A world with interventions also runs its first tick, because the
/// earliest interventions begin then and may revise personas.
fn starting_engine(spec: &RunSpec) -> Result<Engine, Error> {
    spec.pool.install(|| {
        let mut engine = spec.world.start(spec.seed)?;
        engine.open(&mut RulesMind)?;
        if !spec.world.catalog.interventions.is_empty() {
            engine.step(&mut RulesMind)?;
        }
        Ok(engine)
    })
}

/// Runs the chosen parts of the screen, and saves the report if the options name a folder.
fn screen_sample(
    spec: &RunSpec,
    options: &ScreenOptions,
    engine: &Engine,
    sample: &[SampledPersona],
    model: &mut dyn LanguageModel,
    watcher: &dyn Watcher,
) -> Result<ScreenReport, Error> {
    let society = &engine.society();
    let battery = &Battery::new();
    let portrait = |persona: &SampledPersona| {
        spec.world.persona_inquiry(society, engine.tick(), persona.agent)
    };
    let prompter = &mut BatteryPrompter {
        society,
        portraits: sample.iter().map(portrait).collect(),
        chat: spec.world.mind.is_chat(),
        calibrate: spec.world.mind.calibrate,
        model,
        watcher,
        answers: Vec::new(),
        tokens: 0,
    };
    let mut scorecard = Scorecard::new(spec.seed, sample.len());
    let mut changes = Vec::new();
    let mut warnings = Vec::new();

    if options.includes(ScreenPart::Traits) || options.includes(ScreenPart::Change) {
        let inventory = Inventory::take(prompter, battery)?;
        if options.includes(ScreenPart::Traits) {
            let assigned_values = |name: &String| sample::assigned_values(society, sample, name);
            let assigned: Vec<_> = battery.traits.keys().map(assigned_values).collect();
            warnings.extend(unassigned_traits_warning(battery, &assigned));
            inventory.check_traits(prompter, &assigned, &mut scorecard);
        }
        if options.includes(ScreenPart::Change) {
            let agents = options.change_sample.min(sample.len());
            changes = inventory.check_change(prompter, agents, &mut scorecard)?;
        }
    }
    if options.includes(ScreenPart::WordAndDeed) {
        consistency::check_word_and_deed(prompter, battery, &mut scorecard)?;
    }
    if options.includes(ScreenPart::Character) {
        consistency::check_character(prompter, battery, &mut scorecard)?;
    }
    if options.includes(ScreenPart::Artefacts) {
        consistency::check_artefacts(prompter, battery, &mut scorecard)?;
    }
    warnings.extend(sample_warnings(spec, prompter, sample));

    let report = ScreenReport {
        out: options.out.as_ref().map(|out| out.display().to_string()),
        world: spec.world.name.clone(),
        model: prompter.model.info().reference.clone(),
        seed: spec.seed,
        calibrated: prompter.calibrate,
        model_tokens: prompter.tokens,
        passed: scorecard.checks.iter().all(|check| check.passed),
        shuffles_passed: scorecard.shuffles_passed(),
        checks: scorecard.checks,
        changes,
        personas: ScreenVerdict::for_personas(society, sample, &scorecard.measures),
        roles: ScreenVerdict::for_roles(sample, &scorecard.measures),
        warnings,
    };
    if let Some(out) = &options.out {
        report.save(out, &prompter.answers)?;
    }
    Ok(report)
}

fn unassigned_traits_warning(battery: &Battery, assigned: &[Option<Vec<f64>>]) -> Option<String> {
    let unassigned = battery.traits.keys().zip(assigned).filter(|(_, values)| values.is_none());
    let names: Vec<&str> = unassigned.map(|(name, _)| name.as_str()).collect();
    (!names.is_empty()).then(|| {
        format!(
            "these personas have no number, or all the same one, for `{}`, so that has no check",
            names.join("`, `")
        )
    })
}

/// Warns of anything about the sample that limits what the screen can show.
fn sample_warnings(
    spec: &RunSpec,
    prompter: &BatteryPrompter<'_>,
    sample: &[SampledPersona],
) -> Vec<String> {
    let mut warnings = Vec::new();
    if sample.len() < ENOUGH_PERSONAS {
        warnings.push(format!(
            "with {} personas, only a strong agreement can be told from luck",
            sample.len()
        ));
    }
    if prompter.all_prompts_alike() {
        warnings.push("the world shows the model nothing that tells these personas apart".into());
    }
    if sample::has_children(prompter.society, sample) {
        warnings.push(format!(
            "there are fewer than {MIN_PERSONAS} adults, so the sample has children"
        ));
    }
    if spec.world.minds().count() > 1 {
        warnings
            .push("every persona was put to the world's own model, and none to a group's".into());
    }
    warnings
}
