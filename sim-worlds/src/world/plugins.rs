//! Compiles the mechanisms, each to a plugin. A new mechanism is added here.

use std::sync::Arc;

use sim_core::{EngineBuilder, Plugin};

use super::initial_state::InitialState;
use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::WorldConfig;
use crate::expr::PopulationTables;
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
use crate::mechanisms::ledger::Ledger;
use crate::mechanisms::reflection::Reflection;
use crate::mechanisms::stats::{StatDrift, StatExpressions};
use crate::mechanisms::stocks::StockMetrics;
use crate::mechanisms::story::Story;
use crate::metrics::life_reward::LifeReward;
use crate::metrics::measures::Measure;
use crate::runtime::Phase;
use crate::runtime::audience::ReachedCount;
use crate::runtime::treatments::Treatments;

/// What every world has, whichever blocks it uses.
struct CommonPlugin;

impl Plugin for CommonPlugin {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.order_phases(Phase::IN_ORDER);
        engine.add_resource(PopulationTables::default());
        engine.add_resource(ReachedCount::default());
        engine.add_saved_resource(Treatments::default());
    }
}

/// Returns the plugins, but for the interventions, which are added to `interventions` instead.
///
/// The order of compiling gives questions, events and metrics their ids, and the order of the
/// plugins is that of the systems within a [`Phase`] and of the columns in a table.
pub(super) fn compile(
    compiler: &mut Compiler<'_>,
    config: &WorldConfig,
    initial_state: &InitialState,
    interventions: &mut Vec<Arc<Intervention>>,
) -> Vec<Arc<dyn Plugin>> {
    let mut plugins: Vec<Arc<dyn Plugin>> = vec![Arc::new(CommonPlugin)];
    let (follow_up_events, events): (Vec<_>, Vec<_>) =
        compiler.entries(&config.events).into_iter().partition(|(_, event)| event.after.is_some());
    for (name, event) in events {
        plugins.push(Arc::new(EventRule::compile(compiler, name, event)));
    }
    for (name, choice) in compiler.entries(&config.choices) {
        plugins.push(Arc::new(SoloChoice::compile(compiler, name, choice)));
    }
    let judge = config.judge.as_ref().map(|judge| Arc::new(GameJudge::compile(compiler, judge)));
    if let Some(judge) = &config.judge {
        let is_used = config.games.values().any(|game| game.judged);
        compiler.diagnostics.require(is_used, judge.ask.span(), "no game has `judged = true`");
    }
    for (name, game) in config.games.iter().take(MAX_ENTRIES) {
        plugins.push(Arc::new(Game::compile(compiler, name, game, judge.as_ref())));
    }
    let mut claims = Vec::new();
    for (name, claim) in config.claims.iter().take(MAX_ENTRIES) {
        let claim = Arc::new(Claim::compile(compiler, name, claim, config.starts_claim(name)));
        plugins.push(claim.clone());
        claims.push(claim);
    }
    if let Some(feed) = &config.feed {
        plugins.push(Arc::new(Feed::compile(compiler, feed)));
    }
    let mut conversations = Conversations::new(compiler, &config.conversations);
    for (name, encounter) in compiler.entries(&config.encounters) {
        plugins.push(Arc::new(Encounter::compile(
            compiler,
            &mut conversations,
            name.get_ref(),
            encounter,
        )));
    }
    for (name, gathering) in compiler.entries(&config.gatherings) {
        let gathering = Gathering::compile(compiler, &mut conversations, name.get_ref(), gathering);
        plugins.push(Arc::new(gathering));
    }
    conversations.finish(compiler);
    for (name, story) in compiler.entries(&config.stories) {
        plugins.push(Arc::new(Story::compile(compiler, name, story, config, &claims)));
    }
    for (name, mechanism) in compiler.entries(&config.mechanisms) {
        plugins.push(Arc::new(CustomMechanism::compile(compiler, name, mechanism)));
    }
    for (name, intervention) in compiler.entries(&config.interventions) {
        let population = &initial_state.arrivals.population;
        let intervention = Intervention::compile(compiler, name, intervention, config, population);
        interventions.push(Arc::new(intervention));
    }
    for (name, event) in follow_up_events {
        plugins.push(Arc::new(EventRule::compile(compiler, name, event)));
    }
    plugins.push(Arc::new(StatDrift(StatExpressions::drifts(compiler, &config.stats))));
    plugins.push(initial_state.stocks.clone());
    plugins.push(initial_state.tie_rules.clone());
    if let Some(reflection) = Reflection::compile(compiler, &config.memory) {
        plugins.push(Arc::new(reflection));
    }
    if let Some(life_reward) = &config.life_reward {
        plugins.push(Arc::new(LifeReward::compile(compiler, life_reward)));
    }
    for (name, reward) in compiler.entries(&config.rewards) {
        plugins.push(Arc::new(Measure::reward(compiler, name, reward)));
    }
    plugins.extend(
        config.ledger.as_ref().map(|ledger| Arc::new(Ledger::compile(compiler, ledger)) as _),
    );
    plugins.extend(initial_state.work.clone().map(|work| work as _));
    plugins.extend(initial_state.life.clone().map(|life| life as _));
    plugins.extend(initial_state.places.clone().map(|places| places as _));
    for (name, metric) in compiler.entries(&config.metrics) {
        plugins.push(Arc::new(Measure::metric(compiler, name, metric)));
    }
    plugins.push(Arc::new(StockMetrics::compile(compiler)));
    plugins
}
