//! Prepares what a world's minds are made from: their settings, their share of the budget, and a
//! pilot run.

use sim_agents::{Budget, BudgetGrowth, ModelMindSettings, PilotRun, PromptStyle};
use sim_core::TickError;
use sim_data::{Leg, Manifest, ModelRecord};
use sim_worlds::{MindKind, MindSettings, World};

use crate::error::Error;

/// Counts a leg's minds that are of this kind and have a model.
pub(crate) fn count_minds(world: &World, leg: &Leg, kind: MindKind) -> u64 {
    let has_model = |index: usize| leg.model_of(world.catalog.group(index.into())).is_some();
    let minds = world.minds().enumerate();
    minds.filter(|(index, mind)| mind.kind == kind && has_model(*index)).count() as u64
}

/// Returns the world's budget for a run that stops at `tick`, and how that grows if it is the default.
pub(crate) fn world_budget(world: &World, tick: u32) -> (u64, Option<BudgetGrowth>) {
    world.mind.budget.map(|tokens| (tokens, None)).unwrap_or_else(|| {
        let (tokens, growth) = sim_agents::default_budget(&world.catalog, world.ticks);
        (tokens + growth.at(tick), Some(growth))
    })
}

/// Returns each `hybrid` mind's budget in a leg. They share one that the world sets, and each has
/// the whole default.
pub(crate) fn budget_share(world: &World, leg: &Leg) -> Option<Budget> {
    let hybrids = count_minds(world, leg, MindKind::Hybrid);
    let (tokens, growth) = world_budget(world, leg.budget_until);
    let own = tokens.checked_div(if growth.is_some() { hybrids.min(1) } else { hybrids })?;
    let tokens = leg.inherited_budget.unwrap_or(own);
    Some(Budget { tokens, from: leg.after, to: leg.budget_until, growth })
}

/// Returns the most tokens that a leg may spend by `tick`, if all of its models are bound by a
/// budget.
pub(crate) fn token_limit(world: &World, leg: &Leg, tick: u32) -> Option<u64> {
    let share = budget_share(world, leg)?.until(tick);
    let is_bound = count_minds(world, leg, MindKind::Model) == 0;
    is_bound.then(|| share.saturating_mul(count_minds(world, leg, MindKind::Hybrid)))
}

/// Returns the tokens for each `hybrid` mind of a new leg that ends at tick `to`, and goes on with
/// the last leg's budget.
pub(crate) fn rest_of_budget(world: &World, manifest: &Manifest, to: u32) -> Option<u64> {
    let leg = manifest.last_leg();
    let limit = budget_share(world, leg)?.until(to);
    let spent = manifest.model_tokens - leg.tokens_before;
    Some(limit.saturating_sub(spent.div_ceil(count_minds(world, leg, MindKind::Hybrid))))
}

/// Returns the name of the encoder that a mind's students need in this world, if they need one. A
/// mind with an experiment's students voices only open actions.
pub(crate) fn needed_encoder<'a>(
    world: &World,
    mind: &'a MindSettings,
    has_shared_students: bool,
) -> Option<&'a String> {
    let has_speech = world.minds().any(|mind| match mind.kind {
        MindKind::Rules => false,
        MindKind::Hybrid if has_shared_students && !world.catalog.has_inventions() => false,
        _ => mind.speech > 0.0,
    });
    mind.encoder.as_ref().filter(|_| sim_agents::has_free_text(&world.catalog, has_speech))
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
    match catalog.interventions.is_empty() || choices.all(|(id, _)| plain.has_come_up(id.into())) {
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

/// Tells whether a mind varies the order of options, if it `lists` them. A run that 0.1.0 began
/// goes on in the one order that it was calibrated in.
fn varies_order(mind: &MindSettings, lists: bool) -> bool {
    lists && !mind.only_centres
}

/// Returns the way in which a mind puts its questions in the `chat` form, or in the usual one.
pub(crate) fn prompt_style(mind: &MindSettings, chat: bool, seed: u64) -> PromptStyle {
    PromptStyle { chat, order_seed: varies_order(mind, chat).then_some(seed) }
}

/// Converts a mind's settings in the world into those that `sim-agents` takes.
pub fn mind_settings(
    world: &World,
    mind: &MindSettings,
    model: &ModelRecord,
    seed: u64,
    budget: Option<Budget>,
) -> ModelMindSettings {
    ModelMindSettings {
        seed,
        model: model.public_name().into(),
        budget,
        focal: mind.focal.clone(),
        chat: mind.is_chat(),
        varies_order: varies_order(mind, mind.is_chat() || model.has_relative_scores),
        calibrate: mind.calibrate,
        only_centres: mind.only_centres,
        is_adapter: model.is_adapter,
        has_sft_tag: model.has_sft_tag,
        // Relative scores add up to about 1, which would always look like SFT.
        is_sft: mind.sft.or(model.has_relative_scores.then_some(false)),
        panel: mind.panel,
        speech: mind.speech,
        frozen: mind.frozen,
        encoder: needed_encoder(world, mind, false).cloned(),
        readings: mind.readings,
    }
}
