//! Compiles the mechanisms in the order that they run within a tick. A new mechanism is added here.

use std::sync::Arc;

use sim_core::Mechanism;

use super::initial_state::InitialState;
use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::WorldConfig;
use crate::mechanisms::choice::SoloChoice;
use crate::mechanisms::claim::Claim;
use crate::mechanisms::conversation::Conversations;
use crate::mechanisms::custom::CustomMechanism;
use crate::mechanisms::encounter::Encounter;
use crate::mechanisms::events::EventRule;
use crate::mechanisms::feed::Feed;
use crate::mechanisms::game::{Game, GameJudge};
use crate::mechanisms::gathering::Gathering;
use crate::mechanisms::intervention::Intervention;
use crate::mechanisms::ledger::LedgerMetrics;
use crate::mechanisms::reflection::Reflection;
use crate::mechanisms::stats::{StatDrift, StatExpressions};
use crate::mechanisms::stocks::StockMetrics;
use crate::mechanisms::story::Story;
use crate::metrics::life_reward::LifeReward;
use crate::metrics::measures::Measure;
use crate::network::tie_rules::TieUpkeep;

/// Returns the mechanisms in the order that they run within a tick. The interventions, which run
/// before them all, are added to `interventions` instead.
pub(super) fn compile_mechanisms(
    compiler: &mut Compiler<'_>,
    config: &WorldConfig,
    initial_state: &InitialState,
    interventions: &mut Vec<Arc<Intervention>>,
) -> Vec<Arc<dyn Mechanism>> {
    let mut mechanisms: Vec<Arc<dyn Mechanism>> = Vec::new();
    let (follow_up_events, events): (Vec<_>, Vec<_>) =
        compiler.entries(&config.events).into_iter().partition(|(_, event)| event.after.is_some());
    for (name, event) in events {
        mechanisms.push(Arc::new(EventRule::compile(compiler, name, event)));
    }
    for (name, choice) in compiler.entries(&config.choices) {
        mechanisms.push(Arc::new(SoloChoice::compile(compiler, name, choice)));
    }
    let judge = config.judge.as_ref().map(|judge| Arc::new(GameJudge::compile(compiler, judge)));
    if let Some(judge) = &config.judge {
        let is_used = config.games.values().any(|game| game.judged);
        compiler.diagnostics.require(is_used, judge.ask.span(), "no game has `judged = true`");
    }
    for (name, game) in config.games.iter().take(MAX_ENTRIES) {
        mechanisms.push(Arc::new(Game::compile(compiler, name, game, judge.as_ref())));
    }
    for (name, claim) in config.claims.iter().take(MAX_ENTRIES) {
        mechanisms.push(Arc::new(Claim::compile(compiler, name, claim)));
    }
    if let Some(feed) = &config.feed {
        mechanisms.push(Arc::new(Feed::compile(compiler, feed)));
    }
    let mut conversations = Conversations::new(compiler, &config.conversations);
    for (_, encounter) in compiler.entries(&config.encounters) {
        mechanisms.push(Arc::new(Encounter::compile(compiler, &mut conversations, encounter)));
    }
    for (name, gathering) in compiler.entries(&config.gatherings) {
        let gathering = Gathering::compile(compiler, &mut conversations, name.get_ref(), gathering);
        mechanisms.push(Arc::new(gathering));
    }
    conversations.finish(compiler);
    for (name, story) in compiler.entries(&config.stories) {
        mechanisms.push(Arc::new(Story::compile(compiler, name, story)));
    }
    for (name, mechanism) in compiler.entries(&config.mechanisms) {
        mechanisms.push(Arc::new(CustomMechanism::compile(compiler, name, mechanism)));
    }
    mechanisms.extend(initial_state.work.clone().map(|work| work as _));
    mechanisms.extend(initial_state.life.clone().map(|life| life as _));
    for (name, intervention) in compiler.entries(&config.interventions) {
        let population = &initial_state.arrivals.population;
        let intervention = Intervention::compile(compiler, name, intervention, config, population);
        interventions.push(Arc::new(intervention));
    }
    for (name, event) in follow_up_events {
        mechanisms.push(Arc::new(EventRule::compile(compiler, name, event)));
    }
    mechanisms.push(Arc::new(StatDrift(StatExpressions::drifts(compiler, &config.stats))));
    mechanisms.push(initial_state.stocks.clone());
    if initial_state.tie_rules.needs_upkeep {
        mechanisms.push(Arc::new(TieUpkeep(initial_state.tie_rules.clone())));
    }
    if let Some(reflection) = Reflection::compile(compiler, &config.memory) {
        mechanisms.push(Arc::new(reflection));
    }
    if let Some(life_reward) = &config.life_reward {
        mechanisms.push(Arc::new(LifeReward::compile(compiler, life_reward)));
    }
    for (name, reward) in compiler.entries(&config.rewards) {
        mechanisms.push(Arc::new(Measure::reward(compiler, name, reward)));
    }
    let ledger_metrics = config
        .ledger
        .as_ref()
        .map(|ledger| Arc::new(LedgerMetrics::compile(compiler, ledger)) as _);
    for (name, metric) in compiler.entries(&config.metrics) {
        mechanisms.push(Arc::new(Measure::metric(compiler, name, metric)));
    }
    mechanisms.extend(ledger_metrics);
    mechanisms.push(Arc::new(StockMetrics::compile(compiler)));
    mechanisms
}
