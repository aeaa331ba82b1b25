//! The second pass, from the last tick to the first: returns, advantages, selection and splits.

use std::collections::BTreeMap;

use sim_data::Error;
use xxhash_rust::xxh3::xxh3_64;

use super::disk_stack::Spool;
use super::forward_pass::{Notes, Period, Read, Turn};
use super::methods::{Critic, Discounted};
use super::{Baseline, Credit, Credits, Recipe, Step, Steps, methods};

pub(super) fn credit(
    Read { notes: mut unread, critic, agents, outline }: Read,
    recipe: &Recipe,
    mut keep: impl FnMut(&Step) -> bool,
) -> Result<Credits, Error> {
    let mut credits = Credits { spool: Spool::new()?, outline, straddling: 0 };
    let mut lives = vec![(Discounted::default(), None); agents];
    let mut has_exit = vec![false; agents];
    while let Some(notes) = unread.pop()? {
        notes.exits.iter().for_each(|&agent| has_exit[agent as usize] = true);
        close_periods(&notes, recipe, &mut lives);
        let (games, hosts) = (in_games(&notes, recipe, &critic), hosts(&notes));
        let is_test = |agent| is_test(agent, recipe.test_share);
        let mut steps = Vec::new();
        for (turn, in_game) in notes.turns.iter().zip(games).filter(|(turn, _)| turn.is_candidate) {
            let step = Step {
                decision: turn.decision,
                agent: turn.agent,
                episode: in_game.and(turn.episode),
                credit: in_game.or(lives[turn.agent as usize].1),
                has_exit: has_exit[turn.agent as usize],
                label: turn.label,
                is_test: is_test(turn.agent),
            };
            if turn.episode.is_some_and(|episode| is_test(hosts[&episode].1) != step.is_test) {
                credits.straddling += 1;
            } else if keep(&step) {
                steps.push(step);
            }
        }
        credits.spool.push(&Steps { tick: notes.tick, steps, rewards: notes.rewards })?;
    }
    Ok(credits)
}

/// By id alone, so a cast's people keep their side in every run. Multiples of the golden ratio are
/// spread so evenly that even a dozen agents have about their share.
fn is_test(agent: u32, share: f64) -> bool {
    (f64::from(agent) * 0.618_033_988_749_895).fract() >= 1.0 - share
}

/// For each episode, the lot and the id of the candidate whose split it goes to.
fn hosts(notes: &Notes) -> BTreeMap<u64, (u64, u32)> {
    let mut hosts = BTreeMap::new();
    for turn in notes.turns.iter().filter(|turn| turn.is_candidate) {
        let Some(episode) = turn.episode else { continue };
        let lot = (xxh3_64(&(episode << 32 ^ u64::from(turn.agent)).to_le_bytes()), turn.agent);
        hosts.entry(episode).and_modify(|host| *host = lot.min(*host)).or_insert(lot);
    }
    hosts
}

/// `lives` has each agent's return from here on, and the credit of the period that it is in.
fn close_periods(notes: &Notes, recipe: &Recipe, lives: &mut [(Discounted, Option<Credit>)]) {
    let mut ranked = Vec::new();
    for &Period { agent, reward, so_far } in &notes.periods {
        let (future, credit) = &mut lives[agent as usize];
        *future = future.after(reward, recipe.discount);
        let baseline = match recipe.baseline {
            Baseline::None => Some(0.0),
            _ => so_far.last_reward.and_then(|last| future.after(last, recipe.discount).value()),
        };
        *credit = future.value().map(|discounted| Credit {
            period: notes.tick,
            reward,
            discounted,
            advantage: baseline.map(|baseline| discounted - baseline),
            bar: None,
            model_share: f64::from(so_far.by_model) / f64::from(so_far.decisions.max(1)),
        });
        ranked.extend(credit.and_then(|it| it.advantage).filter(|_| so_far.has_candidate));
    }
    let bar = recipe.top.and_then(|share| methods::bar(ranked, share));
    for period in &notes.periods {
        lives[period.agent as usize].1.iter_mut().for_each(|credit| credit.bar = bar);
    }
}

/// The credit of each of a tick's turns, if its game's payoff counts.
fn in_games(notes: &Notes, recipe: &Recipe, critic: &Critic) -> Vec<Option<Credit>> {
    let (mut credits, mut ranked) = (vec![None; notes.turns.len()], BTreeMap::<_, Vec<_>>::new());
    let rivals = |turn: &Turn| recipe.by_situation.then_some(turn.situation);
    for play in notes.plays.values() {
        let (turns, payoff) = (play.turns.iter().map(|&at| &notes.turns[at]), play.payoff);
        let advantages = match recipe.baseline {
            Baseline::None => vec![payoff; turns.len()],
            Baseline::Role => vec![play.over_role; turns.len()],
            Baseline::Start => {
                let values =
                    turns.clone().map(|turn| critic.value(play.role, turn.situation, payoff));
                methods::by_turn(&values.collect::<Vec<_>>(), payoff, recipe.turn_decay)
            }
        };
        let model_share =
            turns.clone().filter(|it| it.is_models).count() as f64 / turns.len() as f64;
        for (&at, advantage) in play.turns.iter().zip(advantages) {
            let turn = &notes.turns[at];
            ranked.entry(rivals(turn)).or_default().extend(turn.is_candidate.then_some(advantage));
            credits[at] = Some(Credit {
                period: notes.tick,
                reward: payoff,
                discounted: payoff,
                advantage: Some(advantage),
                bar: None,
                model_share,
            });
        }
    }
    let bar = |(rivals, advantages): (Option<u64>, _)| {
        // Or else a turn that has no rival would be selected however it went.
        let least = if rivals.is_some() { f64::MIN_POSITIVE } else { f64::MIN };
        Some((rivals, methods::bar(advantages, recipe.top?)?.max(least)))
    };
    let bars: BTreeMap<_, _> = ranked.into_iter().filter_map(bar).collect();
    for (credit, turn) in credits.iter_mut().zip(&notes.turns) {
        credit.iter_mut().for_each(|credit| credit.bar = bars.get(&rivals(turn)).copied());
    }
    credits
}
