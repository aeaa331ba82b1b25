//! Consults each of an experiment's models once, to make the calibration panels and train the
//! students (distilled models) that all the runs share.

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;
use sim_agents::{Budget, ModelMindSettings, PilotRun, Students, TeachingWorld};
use sim_data::ExperimentFolder;
use sim_runner::{
    Error, RunSpec, Stage, Watcher, mind_settings, model_record, pilot_run_error, run_pilot,
};
use sim_worlds::{MindKind, MindSettings, World};

use super::design::{ExperimentDesign, TeachingRecord};
use super::validation::needs_teaching;

/// An arm's pilot run has as many agents as its world, up to this limit.
const MAX_PILOT_AGENTS: usize = 1000;
/// A pilot run has fewer agents if its agents times its ticks would exceed this.
const MAX_PILOT_AGENT_TICKS: usize = 2_000_000;

/// Trains the students and saves them in the folder. Returns a record of the training.
pub(super) fn teach(
    folder: &ExperimentFolder,
    design: &ExperimentDesign,
    budget: Option<u64>,
    shared: &RunSpec,
    arms: &[RunSpec],
    watcher: &Arc<dyn Watcher>,
) -> Result<TeachingRecord, Error> {
    let shares_student = |a: &MindSettings, b: &MindSettings| {
        needs_teaching(a) && (&a.model, a.form) == (&b.model, b.form)
    };
    let specs = || (design.warm_up > 0).then_some(shared).into_iter().chain(arms);
    let mut students = Students::shared();
    let mut calls = Vec::new();
    let mut warnings = Vec::new();
    let mut taught = BTreeSet::new();
    let minds: Vec<&MindSettings> =
        specs().flat_map(|spec| spec.world.minds()).filter(|mind| needs_teaching(mind)).collect();
    for (index, &mind) in minds.iter().enumerate() {
        if minds[..index].iter().any(|earlier| shares_student(earlier, mind)) {
            continue;
        }
        let model = shared.load_model_of(mind, &design.models, watcher.clone())?;
        let budget = budget.filter(|_| {
            minds.iter().any(|other| shares_student(other, mind) && other.kind == MindKind::Hybrid)
        });
        watcher.started(Stage::new("making the arms' pilot runs", 0, 0));
        let has_model =
            |spec: &&RunSpec| spec.world.minds().any(|other| shares_student(other, mind));
        let arms_with_model: Vec<&RunSpec> = arms.iter().filter(has_model).collect();
        // The baseline's pilot run comes first, since the panels are drawn from it.
        let warm_up = (design.warm_up > 0).then_some(shared).filter(has_model);
        let plain = arms_with_model.iter().copied().take(1).chain(warm_up);
        let mut worlds = Vec::new();
        for spec in plain {
            match run_pilot(&spec.world, PilotRun::PANEL_SEED) {
                Ok(pilot) => {
                    worlds.push(TeachingWorld { catalog: spec.world.catalog.clone(), pilot })
                }
                Err(error) => warnings.push(error.to_string()),
            }
        }
        let pilots: Vec<_> = shared.pool.install(|| {
            arms_with_model
                .par_iter()
                .map(|arm| teaching_world(design, &shared.world, &arm.world))
                .collect()
        });
        // An arm whose rules fail is reported by its runs, and does not hold up the others.
        worlds.extend(
            pilots.into_iter().filter_map(|pilot| {
                pilot.inspect_err(|error| warnings.push(error.to_string())).ok()
            }),
        );
        let task = if budget.is_some() { "teaching the student" } else { "calibrating" };
        watcher.started(Stage { tokens: budget, ..Stage::new(task, 0, 0) });
        let record = model_record(&*model);
        let tokens = budget.map(|tokens| Budget { tokens, ..Budget::default() });
        // The encoder is needed if any arm has free text.
        let with_text = specs()
            .map(|spec| RunSpec { students: Some(Students::shared()), ..spec.clone() })
            .find(|spec| spec.needed_encoder(mind).is_some());
        let spec = with_text.as_ref().unwrap_or(shared);
        let settings = mind_settings(&spec.world, mind, &record, design.first_seed, tokens);
        let model = match budget.and(with_text.as_ref()) {
            Some(spec) => spec.with_encoder(mind, model, watcher.clone())?,
            None => model,
        };
        let asked: Vec<String> =
            worlds.iter().flat_map(|world| questions_that_came_up(world, &settings)).collect();
        let (new_calls, untaught) = students.train(worlds, &settings, model)?;
        let is_taught = |question: &String| budget.is_some() && !untaught.contains(question);
        taught.extend(asked.into_iter().filter(is_taught));
        calls.extend(
            new_calls.into_iter().map(|(question, call)| (mind.model.clone(), question, call)),
        );
        if !untaught.is_empty() {
            let names = untaught.join("`, `");
            warnings.push(format!("the budget was too small to teach `{names}`, so the rules answer that in every arm; raise --budget"));
        }
    }
    let replicates = if budget.is_some() { students.replicates } else { 0 };
    folder.save_students(&sim_runner::stored_students(students), &calls)?;
    let tokens = calls.iter().map(|(_, _, call)| u64::from(call.exchange.tokens)).sum();
    Ok(TeachingRecord { budget, replicates, tokens, taught, warnings })
}

/// Returns the names of the choices that a world's pilot run asked. The others are taught too, but
/// nobody need be warned that they had no audit. A pilot run asks about example words, so only a real
/// run shows whether a question about words comes up.
fn questions_that_came_up(
    world: &TeachingWorld,
    settings: &ModelMindSettings,
) -> impl Iterator<Item = String> {
    let kinds = world.catalog.questions.iter().enumerate();
    kinds
        .filter(|(_, kind)| {
            kind.is_choice() && !kind.is_about_words && !settings.leaves_to_fit(kind)
        })
        .filter(|(id, _)| world.pilot.has_come_up((*id).into()))
        .map(|(_, kind)| kind.name.clone())
}

/// Collects the situations that arise in an arm after the warm-up, from a pilot run of a small
/// society that follows the base rates.
fn teaching_world(
    design: &ExperimentDesign,
    shared: &World,
    arm: &World,
) -> Result<TeachingWorld, Error> {
    let affordable = (MAX_PILOT_AGENT_TICKS / design.ticks as usize).min(MAX_PILOT_AGENTS);
    let agents = arm.agents().min(affordable).max(PilotRun::AGENTS);
    let seed = PilotRun::PANEL_SEED;
    let run = || {
        let mut engine =
            if design.warm_up > 0 { shared } else { arm }.with_agents(agents).start(seed)?;
        if design.warm_up > 0 {
            PilotRun::warm_up(&mut engine, design.warm_up)?;
            engine = arm.restore(engine.state());
        }
        PilotRun::run_arm(engine, seed, design.ticks - design.warm_up)
    };
    Ok(TeachingWorld { catalog: arm.catalog.clone(), pilot: run().map_err(pilot_run_error)? })
}
