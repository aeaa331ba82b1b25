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
use crate::mechanisms::game::Game;
use crate::mechanisms::game::judge::GameJudge;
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

/// In the order that they run within a tick.
pub(super) fn compile_mechanisms(
    c: &mut Compiler<'_>,
    file: &WorldConfig,
    founding: &InitialState,
    interventions: &mut Vec<Arc<Intervention>>,
) -> Vec<Arc<dyn Mechanism>> {
    let mut all: Vec<Arc<dyn Mechanism>> = Vec::new();
    let (sequels, events): (Vec<_>, Vec<_>) =
        c.entries(&file.events).into_iter().partition(|(_, event)| event.after.is_some());
    for (name, event) in events {
        all.push(Arc::new(EventRule::compile(c, name, event)));
    }
    for (name, choice) in c.entries(&file.choices) {
        all.push(Arc::new(SoloChoice::compile(c, name, choice)));
    }
    let judge = file.judge.as_ref().map(|its| Arc::new(GameJudge::compile(c, its)));
    if let Some(its) = &file.judge {
        let is_used = file.games.values().any(|game| game.judged);
        c.diagnostics.require(is_used, its.ask.span(), "no game has `judged = true`");
    }
    for game in file.games.iter().take(MAX_ENTRIES) {
        all.push(Arc::new(Game::compile(c, game, judge.as_ref())));
    }
    for (name, claim) in file.claims.iter().take(MAX_ENTRIES) {
        all.push(Arc::new(Claim::compile(c, name, claim)));
    }
    all.extend(file.feed.as_ref().map(|its| Arc::new(Feed::compile(c, its)) as _));
    let mut conversations = Conversations::new(c, &file.conversations);
    for (_, encounter) in c.entries(&file.encounters) {
        all.push(Arc::new(Encounter::compile(c, &mut conversations, encounter)));
    }
    for (name, gathering) in c.entries(&file.gatherings) {
        all.push(Arc::new(Gathering::compile(c, &mut conversations, name.get_ref(), gathering)));
    }
    conversations.finish(c);
    for (name, story) in c.entries(&file.stories) {
        all.push(Arc::new(Story::compile(c, name, story)));
    }
    for (name, mechanism) in c.entries(&file.mechanisms) {
        all.push(Arc::new(CustomMechanism::compile(c, name, mechanism)));
    }
    all.extend(founding.work.clone().map(|it| it as _));
    all.extend(founding.life.clone().map(|it| it as _));
    for (name, intervention) in c.entries(&file.interventions) {
        let world = (file, &founding.newcomers.population);
        interventions.push(Arc::new(Intervention::compile(c, name, intervention, world)));
    }
    for (name, event) in sequels {
        all.push(Arc::new(EventRule::compile(c, name, event)));
    }
    all.push(Arc::new(StatDrift(StatExpressions::drifts(c, &file.stats))));
    all.push(founding.stocks.clone());
    all.extend(
        founding.network.needs_upkeep.then(|| Arc::new(TieUpkeep(founding.network.clone())) as _),
    );
    all.extend(Reflection::compile(c, &file.memory).map(|it| Arc::new(it) as _));
    all.extend(file.life_reward.as_ref().map(|it| Arc::new(LifeReward::compile(c, it)) as _));
    for (name, reward) in c.entries(&file.rewards) {
        all.push(Arc::new(Measure::reward(c, name, reward)));
    }
    let books = file.ledger.as_ref().map(|it| Arc::new(LedgerMetrics::compile(c, it)) as _);
    for (name, metric) in c.entries(&file.metrics) {
        all.push(Arc::new(Measure::metric(c, name, metric)));
    }
    all.extend(books);
    all.push(Arc::new(StockMetrics::compile(c)));
    all
}
