//! Prepares what a world's minds are made from: their settings, their share of the budget, and a
//! pilot run.

use sim_agents::{Budget, ModelMindSettings, PilotRun};
use sim_core::TickError;
use sim_data::{InheritedBudget, Leg, Manifest};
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
    let own = world.mind.budget.checked_div(hybrids)?;
    let tokens = leg.inherited_budget.map_or(own, |inherited| inherited.tokens);
    Some(Budget { tokens, from: leg.after, to: leg.budget_until })
}

/// Returns the most tokens that a leg may spend by `tick`, if all of its models are bound by a
/// budget.
pub(crate) fn token_limit(world: &World, leg: &Leg, tick: u32) -> Option<u64> {
    let share = share_until(world, leg, tick)?;
    let is_bound = count_minds(world, leg, MindKind::Model) == 0;
    is_bound.then(|| share.saturating_mul(count_minds(world, leg, MindKind::Hybrid)))
}

/// Returns the most tokens that each `hybrid` mind of a leg may spend by `tick`.
fn share_until(world: &World, leg: &Leg, tick: u32) -> Option<u64> {
    let share = budget_share(world, leg)?;
    Some(match leg.inherited_budget {
        Some(inherited) => inherited.grant.saturating_add(share.allowance_until(tick)),
        None => share.until(tick),
    })
}

/// Returns the budget for a new leg that ends at tick `to`, and goes on with the last leg's budget.
/// The run keeps its limit and its allowance for each tick.
pub(crate) fn rest_of_budget(
    world: &World,
    manifest: &Manifest,
    to: u32,
) -> Option<InheritedBudget> {
    let leg = manifest.last_leg();
    let rest = budget_share(world, leg)?.pro_rata(manifest.tick, to);
    let spent = manifest.model_tokens - leg.tokens_before;
    let spent = spent.div_ceil(count_minds(world, leg, MindKind::Hybrid));
    let unspent = share_until(world, leg, to)?.saturating_sub(spent);
    let grant = unspent.saturating_sub(rest.allowance_until(to));
    Some(InheritedBudget { tokens: rest.tokens, grant })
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
