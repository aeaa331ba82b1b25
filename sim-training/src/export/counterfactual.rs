//! Counterfactuals: takes one decision in each possible way, and rolls each branch forward with the
//! same random draws.

use rand::RngExt;
use rayon::prelude::*;
use sim_agents::{BranchingMind, FrozenMind, MindRouter, RecordedAnswers};
use sim_core::{
    AgentId, Branch, DecisionId, EngineState, Mind, RewardId, RngDomain, RngKey, TickLog,
};
use sim_runner::{Error, Watcher};
use sim_worlds::{World, completes_stay};

use super::omissions::Omission;
use super::settings::Export;
use crate::credit::config::CreditConfig;
use crate::credit::methods::DiscountedReturn;
use crate::credit::steps::{CreditedStep, RunOutline};
use crate::dataset::example::OptionPayoffs;

/// A tick of a run, ready to be run again with one decision changed.
pub(super) struct BranchPoint<'a> {
    pub(super) world: &'a World,
    /// The state before the tick.
    pub(super) before: &'a EngineState,
    /// The answers that the tick had in the run. A rollout repeats them up to the decision.
    pub(super) answers_of_tick: &'a RecordedAnswers,
    /// Each mind's student, which answers after the decision. Where there is none, the rules do.
    pub(super) students: Vec<Option<FrozenMind<'a>>>,
    pub(super) export: &'a Export,
    pub(super) config: &'a CreditConfig,
    pub(super) outline: &'a RunOutline,
    /// The reward that ends periods.
    pub(super) period_reward: Option<RewardId>,
    /// The last tick that a rollout may reach.
    pub(super) last_tick: u32,
    pub(super) watcher: &'a dyn Watcher,
}

impl BranchPoint<'_> {
    /// Estimates the return of each of a decision's options, or gives the reason to leave it out.
    pub(super) fn payoffs(
        &self,
        step: &CreditedStep,
        option_count: usize,
    ) -> Result<Result<OptionPayoffs, Omission>, Error> {
        let seed = self.export.seed;
        let domain = RngDomain::new("rollouts").and(&step.decision.to_string());
        let roll_out_options = |number| {
            let branch_seed = RngKey::new(seed, domain, number).stream().random::<u64>() | 1;
            let branch = |alternative| Branch {
                decision: DecisionId(step.decision),
                alternative,
                branch_seed,
            };
            (0..option_count).map(|option| self.roll_out(step, branch(option))).collect()
        };
        let rollouts: Vec<Result<Vec<Option<f64>>, Error>> =
            (0..self.export.rollout_count()).into_par_iter().map(roll_out_options).collect();
        let rollouts = rollouts.into_iter().collect::<Result<Vec<_>, _>>()?;
        // Comparing only the rollouts in which an option earned something would flatter it.
        let is_uneven = |returns: &Vec<Option<f64>>| {
            returns.iter().any(|value| value.is_some() != returns[0].is_some())
        };
        if rollouts.iter().any(is_uneven) {
            return Ok(Err(Omission::NoReturn));
        }
        let returns: Vec<_> =
            rollouts.into_iter().filter_map(|returns| returns.into_iter().collect()).collect();
        Ok(summarise(&returns).ok_or(Omission::NoReturn))
    }

    /// Runs one branch to the end of the decision's episode, or else to the end of its period plus
    /// the horizon. Returns its return, or `None` if no period was rewarded.
    fn roll_out(&self, step: &CreditedStep, branch: Branch) -> Result<Option<f64>, Error> {
        let mut engine = self.world.restore(self.before.clone());
        let mut students = self.students.clone();
        engine.branch(branch);
        let minds =
            students.iter_mut().map(|student| Some(student.as_mut()? as &mut dyn Mind)).collect();
        let mind = &mut MindRouter { minds, only: self.world.mind.only.as_deref(), external: None };
        let recorded = self.answers_of_tick.mind(&self.world.catalog);
        let mut log = engine.step(&mut BranchingMind {
            recorded,
            until: branch.decision,
            afterwards: mind,
        })?;
        let period_end = step.credit.map_or(0, |credit| credit.period_end);
        let CreditConfig { discount, horizon, .. } = *self.config;
        let mut period_rewards = Vec::new();
        let mut pending = None;
        let mut last_tick = self.last_tick;
        loop {
            if self.watcher.stopping() {
                return Err(Error::Interrupted);
            } else if step.episode.is_some() {
                return Ok(self.reward(step, &log));
            }
            let is_gone = engine.society().is_gone(AgentId(step.agent));
            let has_completed = is_gone && completes_stay(&log, AgentId(step.agent));
            let price = (is_gone && !has_completed).then_some(self.outline.exit_reward);
            let paid = [pending, self.reward(step, &log), price];
            pending = paid.into_iter().flatten().reduce(|a, b| a + b);
            let ends_period =
                log.rewards.iter().any(|reward| Some(reward.name) == self.period_reward);
            period_rewards.extend(pending.take_if(|_| (ends_period || is_gone) && !has_completed));
            if ends_period && log.tick >= period_end {
                last_tick = last_tick.min(log.tick.saturating_add(horizon));
            }
            if is_gone || log.tick >= last_tick {
                let prepend = |later: DiscountedReturn, reward| later.preceded_by(reward, discount);
                let later = price.map(|_| self.outline.after_exit(log.tick, discount));
                let total = period_rewards.into_iter().rfold(later.unwrap_or_default(), prepend);
                return Ok(if price.is_some() {
                    Some(self.beside_survivors(step, total))
                } else {
                    total.value()
                });
            }
            log = engine.step(mind)?;
        }
    }

    /// Puts the return of an exit, which covers the rest of the run, on the scale of a rollout that
    /// survives. That one ends sooner, so it is taken to earn the run's mean from there on.
    fn beside_survivors(&self, step: &CreditedStep, exit: DiscountedReturn) -> f64 {
        let outline = self.outline;
        let discount = self.config.discount;
        let period_end = step.credit.map_or(0, |credit| credit.period_end);
        let end = outline.period_ends.iter().find(|&&end| end >= period_end);
        let end = end.map_or(u32::MAX, |end| end.saturating_add(self.config.horizon));
        let periods = outline.periods_after(step.tick - 1) - outline.periods_after(end);
        let covered = DiscountedReturn::steady(0.0, periods.max(1), discount).horizon();
        (exit.sum() - outline.mean_period_reward * (exit.horizon() - covered)) / covered
    }

    /// Returns the agent's weighted reward in one tick. If the decision is in a game, only that
    /// episode's rewards count.
    fn reward(&self, step: &CreditedStep, log: &TickLog) -> Option<f64> {
        let own_rewards = log.rewards.iter().filter(|reward| {
            let episode = reward.seat.map(|seat| seat.episode.0);
            reward.agent == AgentId(step.agent)
                && step.episode.is_none_or(|wanted| Some(wanted) == episode)
        });
        let weighted = own_rewards.flat_map(|reward| {
            let name = &self.world.catalog.rewards[reward.name.index()];
            self.config.terms.iter().filter_map(move |term| {
                let Ok(value) = reward.value else { return (term.name == *name).then_some(None) };
                Some(Some(term.weight * term.value_in(name, value, reward.raw)?))
            })
        });
        // A missing score from a judge makes the whole sum `None`, or it would count as zero.
        weighted.reduce(|a, b| Some(a? + b?))?
    }
}

/// Computes means and standard errors from `returns[rollout][option]`, and pairs the best option with
/// the worst. It needs at least two rollouts.
fn summarise(returns: &[Vec<f64>]) -> Option<OptionPayoffs> {
    let mean_and_error = |value: &dyn Fn(&Vec<f64>) -> f64| {
        let count = returns.len() as f64;
        let mean = returns.iter().map(value).sum::<f64>() / count;
        let squares: f64 = returns.iter().map(|rollout| (value(rollout) - mean).powi(2)).sum();
        (mean, (squares / (count - 1.0) / count).sqrt())
    };
    let options = 0..returns.get(1)?.len();
    let (means, errors): (Vec<_>, _) =
        options.clone().map(|option| mean_and_error(&|rollout| rollout[option])).unzip();
    let by_mean = |a: &usize, b: &usize| f64::total_cmp(&means[*a], &means[*b]);
    let best = options.clone().max_by(by_mean)?;
    let worst = options.min_by(by_mean)?;
    let (_, gap_error) = mean_and_error(&|rollout| rollout[best] - rollout[worst]);
    Some(OptionPayoffs {
        means,
        errors,
        rollouts: returns.len() as u32,
        chosen: best,
        rejected: worst,
        gap_error,
    })
}

#[cfg(test)]
mod tests {
    use super::summarise;

    #[test]
    fn noise_that_the_options_share_is_not_in_the_error_of_their_gap() {
        let payoffs = summarise(&[vec![0.0, 5.0, 1.0], vec![4.0, 5.0, 9.0]]).unwrap();
        assert_eq!((payoffs.means, payoffs.errors), (vec![2.0, 5.0, 5.0], vec![2.0, 0.0, 4.0]));
        let payoffs = summarise(&[vec![0.0, 1.0], vec![4.0, 5.0]]).unwrap();
        assert_eq!((payoffs.chosen, payoffs.rejected), (1, 0));
        assert_eq!((payoffs.gap(), payoffs.gap_error), (1.0, 0.0));
        assert!(summarise(&[vec![0.0, 1.0]]).is_none());
    }
}
