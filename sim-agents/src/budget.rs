//! The model's tokens. The budget is split once into an opening grant, which teaches the student,
//! and an allowance for each tick, which builds up in purses until it pays for a full batch.

use serde::{Deserialize, Serialize};
use sim_core::QuestionId;

/// The opening grant's share of the budget.
const OPENING: f64 = 0.55;
/// The focal agents' share of the allowance, for as long as they use it.
const FOCAL: f64 = 0.7;
/// What is kept for each focal agent. Beyond it, their share goes to the other purses.
const FOCAL_RESERVE: f64 = 3000.0;

/// The most tokens that the model may evaluate in a run of so many ticks.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub tokens: u64,
    pub ticks: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Purse {
    Focal,
    Speech,
    /// A kind's panel and first lessons, then its audits.
    Subject(QuestionId),
}

/// A kind of question's claim on the budget.
pub(crate) struct Claim {
    /// How often it is asked.
    pub(crate) rate: f64,
    pub(crate) panel_cost: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Purses {
    allowance: f64,
    paid_to: u32,
    last_tick: u32,
    focal_reserve: f64,
    focal: f64,
    speech_share: f64,
    speech: f64,
    subject_shares: Vec<f64>,
    subjects: Vec<f64>,
    /// What the grant gave each kind beyond its panel.
    lessons: Vec<f64>,
}

impl Purses {
    pub(crate) fn new(
        budget: Budget,
        claims: &[Claim],
        focal_agents: usize,
        speech_share: f64,
    ) -> Self {
        // The square root gives a rare question enough to learn from, and a common one the most.
        let total: f64 = claims.iter().map(|claim| claim.rate.sqrt()).sum();
        let subject_shares: Vec<f64> =
            claims.iter().map(|claim| claim.rate.sqrt() / total.max(1e-300)).collect();

        let tokens = budget.tokens as f64;
        let mut grant = (tokens * OPENING).floor();
        let allowance = (tokens - grant) / f64::from(budget.ticks.max(1));
        let mut order: Vec<usize> = (0..claims.len()).collect();
        order.sort_by(|&a, &b| claims[b].rate.total_cmp(&claims[a].rate));
        let mut subjects = vec![0.0; claims.len()];
        for kind in order {
            subjects[kind] = grant.min(claims[kind].panel_cost as f64);
            grant -= subjects[kind];
        }
        let lessons: Vec<f64> = subject_shares.iter().map(|share| grant * share).collect();
        subjects.iter_mut().zip(&lessons).for_each(|(purse, lessons)| *purse += lessons);
        Self {
            allowance,
            paid_to: 0,
            last_tick: budget.ticks,
            focal_reserve: FOCAL_RESERVE * focal_agents as f64,
            focal: 0.0,
            speech_share,
            speech: 0.0,
            subject_shares,
            subjects,
            lessons,
        }
    }

    /// Pays in the allowance of every tick up to `tick`.
    pub(crate) fn advance(&mut self, tick: u32) {
        let income = self.allowance * f64::from(tick - self.paid_to);
        self.paid_to = tick;
        let focal = (income * FOCAL).min(self.focal_reserve - self.focal).max(0.0);
        let speech = (income - focal) * self.speech_share;
        self.focal += focal;
        self.speech += speech;
        for (purse, share) in self.subjects.iter_mut().zip(&self.subject_shares) {
            *purse += (income - focal - speech) * share;
        }
    }

    /// On the last tick there is nothing left to save up for.
    pub(crate) fn is_closing(&self) -> bool {
        self.paid_to == self.last_tick
    }

    /// The most that a kind's opening lessons may cost.
    pub(crate) fn opening(&self, kind: QuestionId) -> usize {
        self.lessons[kind.index()].min(self.subjects[kind.index()]) as usize
    }

    pub(crate) fn balance(&mut self, purse: Purse) -> usize {
        *self.purse(purse) as usize
    }

    pub(crate) fn spend(&mut self, purse: Purse, tokens: usize) {
        *self.purse(purse) -= tokens as f64;
    }

    fn purse(&mut self, purse: Purse) -> &mut f64 {
        match purse {
            Purse::Focal => &mut self.focal,
            Purse::Speech => &mut self.speech,
            Purse::Subject(kind) => &mut self.subjects[kind.index()],
        }
    }
}

/// The largest `n`, up to `count`, for which `cost(n)` was found to be within `limit`.
pub(crate) fn affordable<E>(
    count: usize,
    limit: usize,
    cost: impl Fn(usize) -> Result<usize, E>,
) -> Result<usize, E> {
    let (mut fits, mut too_many) = (0, count + 1);
    let mut trial = count;
    while too_many - fits > 1 {
        if cost(trial)? <= limit {
            fits = trial;
        } else {
            too_many = trial;
        }
        trial = fits.midpoint(too_many);
    }
    Ok(fits)
}
