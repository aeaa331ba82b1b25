//! Consults each of an experiment's models once, for the panels and students that all its runs share.

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;
use sim_agents::{Budget, PilotRun, Students, TeachingWorld};
use sim_data::ExperimentFolder;
use sim_runner::{Error, RunSpec, Stage, Watcher, mind_settings, pilot_run_error, run_pilot};
use sim_worlds::{MindKind, MindSettings, World};

use super::design::{Design, Teaching};
use super::validation::is_taught;

/// An arm's rehearsal has as many agents as the world, up to the first of these, and fewer if that
/// would take it past the second, in agents times ticks.
const REHEARSAL: (usize, usize) = (1000, 2_000_000);

/// Saves the students, and returns how the teaching went.
pub(super) fn teach(
    folder: &ExperimentFolder,
    design: &Design,
    budget: Option<u64>,
    (shared, arms): (&RunSpec, &[RunSpec]),
    watcher: &Arc<dyn Watcher>,
) -> Result<Teaching, Error> {
    let is_alike = |a: &MindSettings, b: &MindSettings| {
        is_taught(a) && (&a.model, a.form) == (&b.model, b.form)
    };
    let specs = || (design.warm_up > 0).then_some(shared).into_iter().chain(arms);
    let (mut students, mut calls, mut warnings) = (Students::shared(), Vec::new(), Vec::new());
    let mut taught = BTreeSet::new();
    let minds: Vec<&MindSettings> =
        specs().flat_map(|spec| spec.world.minds()).filter(|it| is_taught(it)).collect();
    for (_, &mind) in minds
        .iter()
        .enumerate()
        .filter(|&(at, it)| !minds[..at].iter().any(|earlier| is_alike(earlier, it)))
    {
        let model = shared.load_model_of(mind, &design.models, watcher.clone())?;
        let budget = budget
            .filter(|_| minds.iter().any(|it| is_alike(it, mind) && it.kind == MindKind::Hybrid));
        watcher.started(Stage::new("rehearsing the arms", 0, 0));
        let mut courses = vec![TeachingWorld {
            catalog: shared.world.catalog.clone(),
            pilot: run_pilot(&shared.world, PilotRun::PANEL_SEED)?,
        }];
        let own = arms.par_iter().filter(|arm| arm.world.minds().any(|it| is_alike(it, mind)));
        let own: Vec<_> = shared
            .pool
            .install(|| own.map(|arm| course(design, &shared.world, &arm.world)).collect());
        // An arm whose rules fail is reported by its runs, and does not hold up the others.
        courses.extend(
            own.into_iter()
                .filter_map(|it| it.inspect_err(|error| warnings.push(error.to_string())).ok()),
        );
        let task = if budget.is_some() { "teaching the student" } else { "calibrating" };
        watcher.started(Stage { tokens: budget, ..Stage::new(task, 0, 0) });
        let settings =
            mind_settings(mind, 0, budget.map(|tokens| Budget { tokens, from: 0, to: 0 }));
        let (lessons, untaught) = students.train(courses, &settings, model)?;
        let asked = lessons.iter().map(|it| it.0.clone());
        taught.extend(asked.filter(|it| budget.is_some() && !untaught.contains(it)));
        calls.extend(
            lessons.into_iter().map(|(question, call)| (mind.model.clone(), question, call)),
        );
        if !untaught.is_empty() {
            let names = untaught.join("`, `");
            warnings.push(format!("the budget was too small to teach `{names}`, so the rules answer that in every arm; raise --budget"));
        }
    }
    folder.save_students(&sim_runner::stored_students(students), &calls)?;
    let tokens = calls.iter().map(|it| u64::from(it.2.exchange.tokens)).sum();
    Ok(Teaching { budget, tokens, taught, warnings })
}

/// The situations of an arm's own ticks, in a small society that follows the base rates.
fn course(design: &Design, shared: &World, arm: &World) -> Result<TeachingWorld, Error> {
    let affordable = (REHEARSAL.1 / design.ticks as usize).min(REHEARSAL.0);
    let (agents, seed) = (arm.agents().min(affordable).max(PilotRun::AGENTS), PilotRun::PANEL_SEED);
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
