//! One decision, taken each possible way and rolled forward under the same dice.

use rand::RngExt;
use rayon::prelude::*;
use sim_agents::{FrozenMind, MindRouter, RecordedAnswers};
use sim_core::{AgentId, Branch, DecisionId, Mind, RewardId, RngDomain, RngKey, Snapshot, TickLog};
use sim_runner::{Error, Watcher};
use sim_worlds::World;

use super::Export;
use super::counts::Omission;
use crate::credit::methods::Discounted;
use crate::credit::{Recipe, Step};
use crate::dataset::formats::Payoffs;

/// A tick of a run, ready to be lived again.
pub(super) struct Fork<'a> {
    pub(super) world: &'a World,
    /// The state before it.
    pub(super) before: &'a Snapshot,
    pub(super) answers_of_tick: &'a RecordedAnswers,
    /// Each mind's. They answer after the decision, and without them the rules do.
    pub(super) students: Vec<Option<FrozenMind<'a>>>,
    pub(super) export: &'a Export,
    pub(super) recipe: &'a Recipe,
    /// The reward that ends periods.
    pub(super) rarest: Option<RewardId>,
    /// The last tick that a rollout may reach.
    pub(super) end: u32,
    pub(super) watcher: &'a dyn Watcher,
}

/// How one option came out in one rollout.
struct Outcome {
    /// The return, if any period was rewarded.
    value: Option<f64>,
    /// Whether the agent died or left, and there is no reward for that.
    is_lost: bool,
}

impl Fork<'_> {
    pub(super) fn payoffs(
        &self,
        step: &Step,
        options: usize,
    ) -> Result<Result<Payoffs, Omission>, Error> {
        let Export { rollouts, seed, min_gap, format, .. } = *self.export;
        if options < 2 {
            return Ok(Err(Omission::OneOption));
        }
        let purpose = RngDomain::new("rollouts").and(&step.decision.to_string());
        let rollout = |number| {
            let branch_seed = RngKey::new(seed, purpose, number).stream().random::<u64>() | 1;
            let branch = |alternative| Branch {
                decision: DecisionId(step.decision),
                alternative,
                branch_seed,
            };
            (0..options).map(|it| self.roll(step, branch(it))).collect()
        };
        let outcomes: Vec<Result<Vec<Outcome>, Error>> =
            (0..rollouts).into_par_iter().map(rollout).collect();
        let outcomes = outcomes.into_iter().collect::<Result<Vec<_>, _>>()?;
        // To compare only the survivors would favour an option that kills.
        let is_uneven = |all: &Vec<Outcome>| {
            all.iter().any(|it| {
                (it.is_lost, it.value.is_some()) != (all[0].is_lost, all[0].value.is_some())
            })
        };
        if let Some(uneven) = outcomes.iter().find(|all| is_uneven(all)) {
            let is_fatal = uneven.iter().any(|it| it.is_lost);
            return Ok(Err(if is_fatal { Omission::Fatal } else { Omission::NoReturn }));
        }
        let returns = outcomes.iter().filter_map(|all| all.iter().map(|it| it.value).collect());
        Ok(match summed_up(&returns.collect::<Vec<_>>()) {
            None => Err(Omission::NoReturn),
            Some(its) if format.has_pairs() && its.gap() <= (min_gap * its.gap_error).max(1e-9) => {
                Err(Omission::NoGap)
            }
            Some(payoffs) => Ok(payoffs),
        })
    }

    fn roll(&self, step: &Step, branch: Branch) -> Result<Outcome, Error> {
        let (mut engine, mut students) =
            (self.world.restore(self.before.clone()), self.students.clone());
        engine.branch(branch);
        let minds = students.iter_mut().map(|it| Some(it.as_mut()? as &mut dyn Mind)).collect();
        let mind = &mut MindRouter { minds, only: self.world.mind.only.as_deref(), external: None };
        let mut log = engine.step(&mut self.answers_of_tick.playing(branch.decision, mind))?;
        let (period, exit_reward) =
            (step.credit.map_or(0, |it| it.period), self.recipe.exit_reward);
        let (mut rewards, mut pending, mut end) = (Vec::new(), None, self.end);
        loop {
            if self.watcher.stopping() {
                return Err(Error::Interrupted);
            } else if step.episode.is_some() {
                return Ok(Outcome { value: self.reward(step, &log), is_lost: false });
            }
            let is_gone = engine.society().view().life(AgentId(step.agent)).is_gone;
            let paid = [pending, self.reward(step, &log), exit_reward.filter(|_| is_gone)];
            pending = paid.into_iter().flatten().reduce(|a, b| a + b);
            let is_due = log.rewards.iter().any(|reward| Some(reward.name) == self.rarest);
            let is_lost = is_gone && exit_reward.is_none();
            rewards.extend(pending.take_if(|_| (is_due || is_gone) && !is_lost));
            if is_due && log.tick >= period {
                end = end.min(log.tick.saturating_add(self.export.horizon));
            }
            if is_gone || log.tick >= end {
                let before = |later: Discounted, reward| later.after(reward, self.recipe.discount);
                let value = rewards.into_iter().rev().fold(Discounted::default(), before).value();
                return Ok(Outcome { value, is_lost });
            }
            log = engine.step(mind)?;
        }
    }

    /// The agent's in one tick or, if the decision is in a game, in its episode.
    fn reward(&self, step: &Step, log: &TickLog) -> Option<f64> {
        let own = log.rewards.iter().filter(|reward| {
            let episode = reward.seat.map(|seat| seat.episode.0);
            reward.agent == AgentId(step.agent) && step.episode.is_none_or(|it| Some(it) == episode)
        });
        let terms = own.flat_map(|reward| {
            let name = &self.world.catalog.rewards[reward.name.index()];
            let terms = self.recipe.terms.iter();
            terms.filter_map(move |term| {
                let Ok(value) = reward.value else { return (term.name == *name).then_some(None) };
                Some(Some(term.weight * term.of(name, value, reward.raw)?))
            })
        });
        // A sum that lacks a judge's score would count it as zero.
        terms.reduce(|a, b| Some(a? + b?))?
    }
}

/// From each rollout's return for each option.
fn summed_up(returns: &[Vec<f64>]) -> Option<Payoffs> {
    let mean_and_error = |value: &dyn Fn(&Vec<f64>) -> f64| {
        let count = returns.len() as f64;
        let mean = returns.iter().map(value).sum::<f64>() / count;
        let squares: f64 = returns.iter().map(|it| (value(it) - mean).powi(2)).sum();
        (mean, (squares / (count - 1.0) / count).sqrt())
    };
    let options = 0..returns.get(1)?.len();
    let (means, errors): (Vec<_>, _) =
        options.clone().map(|at| mean_and_error(&|it| it[at])).unzip();
    let order = |a: &usize, b: &usize| f64::total_cmp(&means[*a], &means[*b]);
    let pair @ [best, worst] = [options.clone().max_by(order)?, options.min_by(order)?];
    let (_, gap_error) = mean_and_error(&|it| it[best] - it[worst]);
    Some(Payoffs { means, errors, rollouts: returns.len() as u32, pair, gap_error })
}

#[cfg(test)]
mod tests {
    #[test]
    fn luck_that_the_options_share_is_not_in_the_error_of_their_gap() {
        let payoffs = super::summed_up(&[vec![0.0, 5.0, 1.0], vec![4.0, 5.0, 9.0]]).unwrap();
        assert_eq!((payoffs.means, payoffs.errors), (vec![2.0, 5.0, 5.0], vec![2.0, 0.0, 4.0]));
        let payoffs = super::summed_up(&[vec![0.0, 1.0], vec![4.0, 5.0]]).unwrap();
        assert_eq!((payoffs.pair, payoffs.gap(), payoffs.gap_error), ([1, 0], 1.0, 0.0));
        assert!(super::summed_up(&[vec![0.0, 1.0]]).is_none());
    }
}
