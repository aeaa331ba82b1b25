//! Prepares what a world's minds are made from: their settings, their share of the budget, and a
//! pilot run.

use sim_agents::{Budget, ModelMindSettings, PilotRun};
use sim_core::TickError;
use sim_data::Leg;
use sim_worlds::{MindKind, MindSettings, World};

use crate::error::Error;

/// Counts a leg's minds that are of this kind and have a model.
pub(crate) fn count_minds(world: &World, leg: &Leg, kind: MindKind) -> u64 {
    let has_model = |index: usize| leg.model_of(world.catalog.group(index.into())).is_some();
    let minds = world.minds().enumerate();
    minds.filter(|(index, mind)| mind.kind == kind && has_model(*index)).count() as u64
}

/// Returns each `hybrid` mind's equal share of the leg's budget.
pub(crate) fn budget_share(world: &World, leg: &Leg) -> Option<Budget> {
    let hybrids = count_minds(world, leg, MindKind::Hybrid);
    let tokens = leg.budget.unwrap_or(world.mind.budget).checked_div(hybrids)?;
    Some(Budget { tokens, from: leg.after, to: leg.budget_until })
}

/// Returns the most tokens that a leg may spend by `tick`, if all of its models are bound by a
/// budget.
pub(crate) fn token_limit(world: &World, leg: &Leg, tick: u32) -> Option<u64> {
    let share =
        budget_share(world, leg).filter(|_| count_minds(world, leg, MindKind::Model) == 0)?;
    Some(share.until(tick).saturating_mul(count_minds(world, leg, MindKind::Hybrid)))
}

/// Runs a small copy of the world under the rules, to collect cases of each question.
///
/// Interventions are left out, or calibration would erase their effects. They count only for a
/// question that never comes up without them.
pub fn run_pilot(world: &World, seed: u64) -> Result<PilotRun, Error> {
    let run = |world: &World| {
        let engine = world.with_agents(PilotRun::AGENTS).start(seed);
        engine.and_then(|engine| PilotRun::run(engine, seed, world.ticks)).map_err(pilot_run_error)
    };
    let plain = run(&world.without_interventions())?;
    let catalog = &world.catalog;
    let mut choices = catalog.questions.iter().enumerate().filter(|(_, kind)| kind.is_choice());
    match catalog.interventions.is_empty() || choices.all(|(id, _)| plain.has_cases(id.into())) {
        true => Ok(plain),
        false => Ok(plain.or(run(world)?)),
    }
}

/// Converts a pilot run's error. A failed rule's message then says that it failed in the pilot run.
pub fn pilot_run_error(error: TickError) -> Error {
    match error.into() {
        Error::Rule(message) => Error::Rule(format!("{message} of the world's pilot run")),
        other => other,
    }
}

/// Converts a mind's settings in the world into those that `sim-agents` takes.
pub fn mind_settings(mind: &MindSettings, seed: u64, budget: Option<Budget>) -> ModelMindSettings {
    ModelMindSettings {
        seed,
        budget,
        focal: mind.focal.clone(),
        chat: mind.is_chat(),
        calibrate: mind.calibrate,
        panel: mind.panel,
        speech: mind.speech,
        frozen: mind.frozen,
    }
}

/// Returns the tokens that a leg's budget allows after tick `from`, up to tick `to`.
pub(crate) fn allowance_between(world: &World, leg: &Leg, from: u32, to: u32) -> Option<u64> {
    let share = budget_share(world, leg)?;
    let hybrids = count_minds(world, leg, MindKind::Hybrid);
    Some((share.until(to) - share.until(from)).saturating_mul(hybrids))
}
