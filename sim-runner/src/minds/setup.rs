//! What a world's minds are made from: their settings, their share of the budget, and a pilot run.

use sim_agents::{Budget, ModelMindSettings, PilotRun};
use sim_core::TickError;
use sim_data::Leg;
use sim_worlds::{MindKind, MindSettings, World};

use crate::error::Error;

/// How many of a leg's minds are of this kind, and have a model.
pub(crate) fn count(world: &World, leg: &Leg, kind: MindKind) -> u64 {
    let has_model = |at: usize| leg.model_of(world.catalog.group(at.into())).is_some();
    world.minds().enumerate().filter(|(at, it)| it.kind == kind && has_model(*at)).count() as u64
}

/// Each `hybrid` mind's equal part of the budget.
pub(crate) fn share(world: &World, leg: &Leg) -> Option<Budget> {
    let tokens =
        leg.budget.unwrap_or(world.mind.budget).checked_div(count(world, leg, MindKind::Hybrid))?;
    Some(Budget { tokens, from: leg.after, to: leg.budget_until })
}

/// The most tokens that a leg may spend by this tick, if all of its minds are bound to a budget.
pub(crate) fn most_tokens(world: &World, leg: &Leg, tick: u32) -> Option<u64> {
    let share = share(world, leg).filter(|_| count(world, leg, MindKind::Model) == 0)?;
    Some(share.until(tick).saturating_mul(count(world, leg, MindKind::Hybrid)))
}

/// Interventions are left out, or calibration would erase their effects. They count only for a
/// question that never comes up without them.
pub fn run_pilot(world: &World, seed: u64) -> Result<PilotRun, Error> {
    let run = |world: &World| {
        let engine = world.with_agents(PilotRun::AGENTS).start(seed);
        engine.and_then(|engine| PilotRun::run(engine, seed, world.ticks)).map_err(pilot_run_error)
    };
    let (plain, catalog) = (run(&world.without_interventions())?, &world.catalog);
    let mut choices = catalog.questions.iter().enumerate().filter(|(_, kind)| kind.is_choice());
    match catalog.interventions.is_empty() || choices.all(|(id, _)| plain.has_cases(id.into())) {
        true => Ok(plain),
        false => Ok(plain.or(run(world)?)),
    }
}

pub fn pilot_run_error(error: TickError) -> Error {
    match error.into() {
        Error::Rule(message) => Error::Rule(format!("{message} of the world's rehearsal")),
        other => other,
    }
}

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
    let share = share(world, leg)?;
    Some((share.until(to) - share.until(from)).saturating_mul(count(world, leg, MindKind::Hybrid)))
}
