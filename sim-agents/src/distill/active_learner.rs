//! Active learning: which questions a `hybrid` mind spends its tokens on.
//!
//! The *opening*, in the mind's first round, spends the grant on panels and first lessons. After
//! that, each round offers the model first the focal agents' questions, then what is new to the
//! student, then what the student is least sure of. Last come the audits, which are a uniform
//! sample of the questions that the student would answer.

use rand::RngExt;
use rand::seq::IndexedRandom;
use sim_core::{CallPurpose, QuestionId, RngDomain, RngKey, RngStream};

use super::case_selection;
use super::decision_batch::DecisionBatch;
use super::question_model::{DistillContext, StudentState};
use crate::Error;
use crate::budget::Budget;
use crate::budget::token_buckets::{BudgetShares, TokenBucket, TokenBuckets};

/// The tokens that a bucket saves up before it is spent, so that its batch has text to share.
const MIN_BATCH_TOKENS: usize = 600;
/// The number of questions that a batch of lessons is picked from.
const LESSON_POOL: usize = 256;
/// The most lessons that are picked for one batch.
const LESSON_PICKS: usize = 64;
/// The number of lessons on a new cue or kind of memory that hardly anyone has.
const MIN_NOVELTY_LESSONS: usize = 3;
/// The number of lessons on a new cue or kind of memory that everyone has.
const MAX_NOVELTY_LESSONS: usize = 16;
/// The share of all questions that the *common* kinds make up. Their panels are scored before
/// anything else is paid for. The other kinds are *rare*.
const COMMON_SHARE: f64 = 0.95;
/// The largest share of the grant that goes to the panels of rare kinds.
const RARE_PANEL_SHARE: f64 = 0.2;

/// Chooses the questions that the model answers, within a budget.
#[derive(Clone, Debug, PartialEq)]
pub struct ActiveLearner {
    pub buckets: TokenBuckets,
    /// Whether the opening grant has been spent.
    pub has_opened: bool,
    /// The lessons' token balance after the last attempt to pay for the common kinds' panels.
    pub balance_at_refusal: usize,
    /// The usage of each kind of question.
    pub usage: Vec<QuestionUsage>,
}

/// How often one kind of question comes up, and what has been spent on it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuestionUsage {
    /// The last tick that the kind came up in.
    pub tick: u32,
    /// The number of its questions in that tick.
    pub asked: usize,
    /// The number of its questions in the previous tick that it came up in.
    pub asked_before: usize,
    /// The probability of an audit. It is the same for all of a tick's questions, whichever round
    /// they come in.
    pub audit_chance: f64,
    /// The tokens spent on audits so far. With their number, this gives the likely cost of the
    /// next.
    pub audit_cost: usize,
    pub audit_count: usize,
    /// The tokens spent so far on questions that the student was unsure of.
    pub lesson_cost: usize,
    /// The token balance after the last attempt to pay for the kind's panel, if the kind is rare.
    pub balance_at_refusal: usize,
}

/// Returns a kind's weight in the split of audits. The square root gives a rare question some, and
/// a common one the most.
fn audit_weight(context: &DistillContext, kind: usize) -> f64 {
    context.pilot.rate(kind.into()).sqrt()
}

/// Returns a kind's weight in the split of lessons. An error falls with the square root of the
/// lessons, so this split minimises the error over all decisions. A question that the model always
/// answers alike gets little.
pub(crate) fn lesson_weight(rate: f64, state: &StudentState) -> f64 {
    let error_rate = rate * f64::from(state.recent_error);
    libm::cbrt(error_rate * error_rate * state.prompt_cost.max(1.0))
}

/// Works out how the allowance is divided, from the settings and the pilot run's rates.
pub(crate) fn budget_shares(context: &DistillContext) -> BudgetShares {
    let kinds = &context.catalog.questions;
    let settings = &context.settings;
    let shares = |weight: &dyn Fn(usize) -> f64| -> Vec<f64> {
        let total: f64 = (0..kinds.len()).map(weight).sum();
        (0..kinds.len()).map(|kind| weight(kind) / total.max(1e-300)).collect()
    };
    // A kind that never came up in the pilot run may still do so in the real one.
    let speech_weight = |kind: usize| match kinds[kind].voice {
        Some(_) => context.pilot.speech_rate(kind.into()).max(1e-4).sqrt(),
        None => 0.0,
    };
    BudgetShares {
        speech_by_kind: shares(&speech_weight),
        focal_agents: settings.focal.len(),
        speech: if kinds.iter().any(|kind| kind.voice.is_some()) { settings.speech } else { 0.0 },
        has_lessons: !settings.frozen,
        audits_by_kind: shares(&|kind| audit_weight(context, kind)),
    }
}

impl ActiveLearner {
    pub(crate) fn new(budget: Budget, kinds: usize) -> Self {
        Self {
            buckets: TokenBuckets::new(budget, kinds),
            has_opened: false,
            balance_at_refusal: 0,
            usage: vec![QuestionUsage::default(); kinds],
        }
    }

    /// Has the model answer those of a round's questions that are most worth their tokens.
    pub(crate) fn process_round(
        &mut self,
        batch: &mut DecisionBatch<'_, '_>,
        budget_shares: &BudgetShares,
    ) -> Result<(), Error> {
        if !std::mem::replace(&mut self.has_opened, true) {
            self.spend_grant(batch)?;
        }
        self.buckets.advance(batch.round.tick, budget_shares);
        let is_saving = self.save_for_panels(batch)?;
        let settings = &batch.context.settings;
        let kind = batch.round.kind;
        if batch.student_states[kind.index()].is_none() {
            return Ok(());
        }
        self.record_usage(batch);
        let domain = RngDomain::new("tutor").and(&batch.context.catalog.question(kind).name);
        let rng_key =
            RngKey::new(settings.seed, domain, batch.round.tick).round(batch.round.number);
        let stream = &mut rng_key.stream();

        let is_focal =
            |&at: &usize| settings.focal.binary_search(&batch.questions[at].agent).is_ok();
        let focal: Vec<usize> = batch.unanswered().filter(is_focal).collect();
        self.ask_model(batch, &focal, CallPurpose::Choice, TokenBucket::Focal, 0)?;
        if !settings.frozen && !is_saving {
            let novel = self.novel_questions(batch, stream);
            self.ask_model(batch, &novel, CallPurpose::Lesson, TokenBucket::Lessons, 0)?;
            let uncertain = self.uncertain_questions(batch, stream);
            let reserve = self.buckets.reserve();
            let (cost, _) = self.ask_model(
                batch,
                &uncertain,
                CallPurpose::Lesson,
                TokenBucket::Lessons,
                reserve,
            )?;
            self.usage[kind.index()].lesson_cost += cost;
        }
        let sample = self.audit_sample(batch, stream);
        let (cost, count) = self.ask_model(
            batch,
            &sample,
            CallPurpose::Audit,
            TokenBucket::Audits(kind.index()),
            0,
        )?;
        let usage = &mut self.usage[kind.index()];
        usage.audit_cost += cost;
        usage.audit_count += count;
        Ok(())
    }

    /// Has the model answer the `wanted` questions, for as long as the bucket has more than `keep`
    /// tokens. Returns the cost and the number of the answers.
    fn ask_model(
        &mut self,
        batch: &mut DecisionBatch<'_, '_>,
        wanted: &[usize],
        purpose: CallPurpose,
        bucket: TokenBucket,
        keep: usize,
    ) -> Result<(usize, usize), Error> {
        let limit = self.buckets.balance(bucket).saturating_sub(keep);
        let (cost, count) = batch.ask_model(wanted, purpose, Some(limit))?;
        self.buckets.spend(bucket, cost);
        Ok((cost, count))
    }

    /// Spends the grant on the untaught kinds' panels, and then on their first lessons.
    fn spend_grant(&mut self, batch: &mut DecisionBatch<'_, '_>) -> Result<(), Error> {
        let context = batch.context;
        let [common, rare] = untaught(batch);
        let for_rare =
            (self.buckets.balance(TokenBucket::Grant) as f64 * RARE_PANEL_SHARE) as usize;
        if !self.score_panels(batch, &common, TokenBucket::Grant, 0)? {
            self.buckets.save_for_lessons(TokenBucket::Grant, usize::MAX);
        } else if !context.settings.frozen {
            self.buckets.save_for_lessons(TokenBucket::Grant, self.buckets.reserve());
        }
        let keep = self.buckets.balance(TokenBucket::Grant).saturating_sub(for_rare);
        self.score_panels(batch, &rare, TokenBucket::Grant, keep)?;
        let mut calibrated = [common, rare].concat();
        calibrated.retain(|&kind| batch.student_states[kind].is_some());
        let weight = |&kind: &usize| {
            Some(lesson_weight(
                context.pilot.rate(kind.into()),
                batch.student_states[kind].as_ref()?,
            ))
        };
        let weights: Vec<f64> = calibrated.iter().filter_map(weight).collect();
        // The rarest kind goes first, so that what it leaves goes to the more common ones.
        for (rank, &kind) in calibrated.iter().enumerate().rev() {
            let Some(state) = &mut batch.student_states[kind] else { continue };
            let share = weights[rank] / weights[..=rank].iter().sum::<f64>();
            let limit = self.buckets.balance(TokenBucket::Grant) as f64 * share;
            let cost = batch.question_models[kind].train_on_pilot_cases(
                context,
                state,
                batch.client,
                &mut batch.round,
                limit as usize,
            )?;
            self.buckets.spend(TokenBucket::Grant, cost);
        }
        self.buckets.spread_grant();
        Ok(())
    }

    /// Saves up for the panels that the grant could not pay for. A rare kind saves its own audits'
    /// tokens, and a common one takes those of speech too. Returns whether a common kind had no
    /// panel at the start of this round.
    fn save_for_panels(&mut self, batch: &mut DecisionBatch<'_, '_>) -> Result<bool, Error> {
        // Pricing a panel means tokenizing it, which is too slow for every round.
        let has_grown =
            |balance: usize, balance_at_refusal: usize| balance * 20 > balance_at_refusal * 21;
        let [common, rare] = untaught(batch);
        if !common.is_empty() {
            let speech = (0..self.usage.len()).map(TokenBucket::Speech);
            for bucket in common.iter().copied().map(TokenBucket::Audits).chain(speech) {
                self.buckets.save_for_lessons(bucket, usize::MAX);
            }
            if has_grown(self.buckets.balance(TokenBucket::Lessons), self.balance_at_refusal) {
                self.score_panels(batch, &common, TokenBucket::Lessons, 0)?;
                self.balance_at_refusal = self.buckets.balance(TokenBucket::Lessons);
            }
        }
        let kind = batch.round.kind.index();
        let bucket = TokenBucket::Audits(kind);
        if rare.contains(&kind)
            && has_grown(self.buckets.balance(bucket), self.usage[kind].balance_at_refusal)
        {
            self.score_panels(batch, &[kind], bucket, 0)?;
            self.usage[kind].balance_at_refusal = self.buckets.balance(bucket);
        }
        Ok(!common.is_empty())
    }

    /// Scores these kinds' panels in order, for as long as the bucket has more than `keep` tokens.
    /// Returns whether it paid for all of them.
    fn score_panels(
        &mut self,
        batch: &mut DecisionBatch<'_, '_>,
        kinds: &[usize],
        bucket: TokenBucket,
        keep: usize,
    ) -> Result<bool, Error> {
        for &kind in kinds {
            let limit = Some(self.buckets.balance(bucket).saturating_sub(keep));
            let scored = batch.question_models[kind].score_panel(
                batch.context,
                batch.client,
                &mut batch.round,
                limit,
            )?;
            let Some((state, cost)) = scored else { return Ok(false) };
            batch.student_states[kind] = Some(state);
            self.buckets.spend(bucket, cost);
        }
        Ok(true)
    }

    /// Counts a round's questions. In a kind's first round of a tick, it also sets the chance of an
    /// audit.
    fn record_usage(&mut self, batch: &DecisionBatch<'_, '_>) {
        let index = batch.round.kind.index();
        let questions = batch.questions;
        let usage = &mut self.usage[index];
        if usage.tick != batch.round.tick {
            let balance = self.buckets.balance(TokenBucket::Audits(index));
            let cost_per_audit = match &batch.student_states[index] {
                Some(state) if usage.audit_count == 0 => {
                    state.prompt_cost * questions[0].situations.len() as f64
                }
                _ => usage.audit_cost as f64 / usage.audit_count as f64,
            };
            usage.tick = batch.round.tick;
            usage.asked_before = std::mem::take(&mut usage.asked);
            let expected = usage.asked_before.max(questions.len()) as f64;
            let is_due = balance >= MIN_BATCH_TOKENS || self.buckets.is_end_of_period();
            usage.audit_chance = if is_due {
                (balance as f64 / cost_per_audit.max(1.0) / expected).min(1.0)
            } else {
                0.0
            };
        }
        usage.asked += questions.len();
    }

    /// Picks some of the questions with a cue or a kind of memory that the student has never seen.
    fn novel_questions(
        &mut self,
        batch: &DecisionBatch<'_, '_>,
        stream: &mut RngStream,
    ) -> Vec<usize> {
        let kind = batch.round.kind;
        let balance = self.buckets.balance(TokenBucket::Lessons) as f64;
        let state = batch.student_states[kind.index()].as_ref();
        let Some(state) = state.filter(|state| balance >= 2.0 * state.prompt_cost) else {
            return Vec::new();
        };
        let factors = batch.question_models[kind.index()].features.factors();
        let mut picks = Vec::new();
        for &(factor, _) in factors.iter().filter(|(_, at)| state.student.has_never_seen(*at)) {
            let has_factor =
                |&at: &usize| batch.questions[at].situations.iter().any(|shown| shown.has(factor));
            let holders: Vec<usize> = batch.unanswered().filter(has_factor).collect();
            let extra = (MAX_NOVELTY_LESSONS - MIN_NOVELTY_LESSONS) * holders.len();
            let count = MIN_NOVELTY_LESSONS + extra / batch.questions.len();
            picks.extend(holders.sample(stream, count));
        }
        distinct(picks)
    }

    /// Picks the questions that the student is least sure of, if a batch of lessons is due and it
    /// is this kind's turn.
    fn uncertain_questions(
        &mut self,
        batch: &DecisionBatch<'_, '_>,
        stream: &mut RngStream,
    ) -> Vec<usize> {
        let index = batch.round.kind.index();
        let tick = batch.round.tick;
        let spare =
            self.buckets.balance(TokenBucket::Lessons).saturating_sub(self.buckets.reserve());
        let Some(state) =
            batch.student_states[index].as_ref().filter(|_| spare >= MIN_BATCH_TOKENS)
        else {
            return Vec::new();
        };
        let priority = |kind: usize| match &batch.student_states[kind] {
            Some(state) if self.usage[kind].tick + 1 >= tick => {
                lesson_weight(batch.context.pilot.rate(kind.into()), state)
                    / (self.usage[kind].lesson_cost + MIN_BATCH_TOKENS) as f64
            }
            _ => 0.0,
        };
        // A tick's first round must not get every batch of lessons, since later rounds have other
        // cues.
        let share_of_tick =
            batch.questions.len() as f64 / self.usage[index].asked_before.max(1) as f64;
        if (0..self.usage.len()).any(|kind| priority(kind) > priority(index))
            || stream.random::<f64>() > share_of_tick
        {
            return Vec::new();
        }
        let prompt_builder = batch.context.prompt_builder(batch.round.kind, batch.round.people);
        let mut owners = Vec::new();
        let mut cases = Vec::new();
        for &at in batch.unanswered().collect::<Vec<_>>().sample(stream, LESSON_POOL) {
            cases.extend(
                batch.question_models[index]
                    .situation_features(&prompt_builder, &batch.questions[at]),
            );
            owners.resize(cases.len(), at);
        }
        let picks = case_selection::most_informative(&cases, &state.student, LESSON_PICKS);
        distinct(picks.into_iter().map(|case| owners[case]).collect())
    }

    /// Samples the questions to audit. They are in random order, so any prefix is a uniform sample
    /// too.
    fn audit_sample(&self, batch: &DecisionBatch<'_, '_>, stream: &mut RngStream) -> Vec<usize> {
        let chance = self.usage[batch.round.kind.index()].audit_chance;
        if chance == 0.0 {
            return Vec::new();
        }
        let unanswered: Vec<usize> = batch.unanswered().collect();
        let count = (chance * unanswered.len() as f64 + stream.random::<f64>()) as usize;
        unanswered.sample(stream, count).copied().collect()
    }
}

/// Returns the common and the rare kinds whose panels are still to be scored, each with the most
/// common first.
fn untaught(batch: &DecisionBatch<'_, '_>) -> [Vec<usize>; 2] {
    let rate = |&kind: &usize| batch.context.pilot.rate(QuestionId::from(kind));
    let mut kinds: Vec<usize> = (0..batch.question_models.len()).collect();
    kinds.sort_by(|a, b| rate(b).total_cmp(&rate(a)));
    let mut left = COMMON_SHARE * kinds.iter().map(rate).sum::<f64>();
    let mut untaught = [Vec::new(), Vec::new()];
    for kind in kinds {
        if batch.student_states[kind].is_none() && batch.question_models[kind].has_panel() {
            untaught[usize::from(left <= 0.0)].push(kind);
        }
        left -= rate(&kind);
    }
    untaught
}

/// Drops repeats, and keeps the order.
fn distinct(mut picks: Vec<usize>) -> Vec<usize> {
    let mut seen = std::collections::BTreeSet::new();
    picks.retain(|&pick| seen.insert(pick));
    picks
}
