//! What a `hybrid` mind spends its tokens on.
//!
//! The *opening*, in the mind's first round, calibrates and teaches every kind of question. After
//! that, each round offers the model first its new texts to read, then the focal agents' questions,
//! and last the audits, which are a uniform sample of the questions that the student would answer.

use rand::RngExt;
use rand::seq::IndexedRandom;
use sim_core::{CallPurpose, QuestionId, RngDomain, RngKey};

use super::allowance::{first_audits_share, first_ideas, opening_share};
use super::decision_batch::DecisionBatch;
use super::trainer::{READING_SHARE, ScoredPanel, shares_of_rest};
use crate::Error;
use crate::budget::Budget;
use crate::budget::token_buckets::{BudgetShares, TokenBucket, TokenBuckets};

/// The tokens that a bucket saves up before it is spent, so that its batch has text to share.
const MIN_BATCH_TOKENS: usize = 600;
/// A prompt that is scored alone costs up to this many times as much as one in a panel.
const LONE_PROMPT_FACTOR: f64 = 3.0;

/// Chooses the questions that the model answers, within a budget.
#[derive(Clone, Debug, PartialEq)]
pub struct ActiveLearner {
    pub buckets: TokenBuckets,
    pub has_opened: bool,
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
    /// The probability of an audit. It is the same for all of a tick's questions, whichever round
    /// they come in.
    pub audit_chance: f64,
    /// The tokens spent on audits so far. With their number, this gives the likely cost of the
    /// next.
    pub audit_cost: usize,
    pub audit_count: usize,
    /// The tokens spent on readings after the kind's first round.
    pub reading_cost: usize,
    /// The tokens that the opening put into the kind's bucket, to read the texts of its first round.
    pub first_readings: usize,
}

impl ActiveLearner {
    pub(crate) fn new(budget: Budget, kinds: usize) -> Self {
        Self {
            buckets: TokenBuckets::new(budget, kinds),
            has_opened: false,
            usage: vec![QuestionUsage::default(); kinds],
        }
    }

    /// Has the model read and answer what is most worth its tokens in a round.
    pub(crate) fn process_round(
        &mut self,
        batch: &mut DecisionBatch<'_, '_>,
        budget_shares: &BudgetShares,
    ) -> Result<(), Error> {
        if !std::mem::replace(&mut self.has_opened, true) {
            self.open(batch)?;
        }
        self.buckets.advance(batch.round.tick, budget_shares);
        let settings = &batch.context.settings;
        let kind = batch.round.kind.index();
        let Some(state) = &batch.student_states[kind] else { return Ok(()) };
        let prompt_cost = state.prompt_cost;
        batch.encode_texts()?;
        if settings.readings && batch.context.catalog.questions[kind].is_about_words {
            let cost = batch.read_words(self.buckets.credit())?;
            self.buckets.spend_on_credit(None, cost);
        }
        if settings.readings && !settings.frozen {
            self.read_texts(batch, prompt_cost)?;
        }

        let is_focal =
            |&at: &usize| settings.focal.binary_search(&batch.questions[at].agent).is_ok();
        let focal: Vec<usize> = batch.unanswered().filter(is_focal).collect();
        self.ask_model(batch, &focal, CallPurpose::Choice, TokenBucket::Focal)?;

        self.record_usage(batch, prompt_cost);
        let sample = self.audit_sample(batch);
        let (cost, count) =
            self.ask_model(batch, &sample, CallPurpose::Audit, TokenBucket::Question(kind))?;
        self.usage[kind].audit_cost += cost;
        self.usage[kind].audit_count += count;
        Ok(())
    }

    /// Has the model answer the `wanted` questions, for as long as the bucket pays. Returns the cost
    /// and the number of the answers.
    fn ask_model(
        &mut self,
        batch: &mut DecisionBatch<'_, '_>,
        wanted: &[usize],
        purpose: CallPurpose,
        bucket: TokenBucket,
    ) -> Result<(usize, usize), Error> {
        let (cost, count) = batch.ask_model(wanted, purpose, Some(self.buckets.balance(bucket)))?;
        self.buckets.spend(bucket, cost);
        Ok((cost, count))
    }

    /// Scores the untaught kinds' panels, the most common first, and sets aside each kind's first
    /// audit. What that leaves of the opening's share goes to readings and lessons.
    fn open(&mut self, batch: &mut DecisionBatch<'_, '_>) -> Result<(), Error> {
        let context = batch.context;
        let allowance = (self.buckets.pool * (1.0 - opening_share(context))) as usize;
        let mut kinds: Vec<QuestionId> = (0..self.usage.len()).map(Into::into).collect();
        kinds.sort_by(|&a, &b| context.pilot.rate(b).total_cmp(&context.pilot.rate(a)));
        let mut panels = Vec::new();
        for &kind in &kinds {
            // Only a common kind's panel may take from the allowance.
            let kept = if context.pilot.is_common(kind) { 0 } else { allowance };
            let limit = self.buckets.balance(TokenBucket::Pool).saturating_sub(kept);
            if let (mut trainer, None) = batch.trainer(kind)
                && trainer.question_model.has_panel()
                && let Some(panel) = trainer.score_panel(Some(limit))?
            {
                self.buckets.spend(TokenBucket::Pool, panel.cost);
                panels.push((kind, panel));
            }
        }
        let most_for_an_audit =
            self.buckets.pool * first_audits_share(context) / kinds.len() as f64;
        for kind in kinds {
            let panel =
                panels.iter().find(|(scored, _)| *scored == kind).map(|(_, panel)| &panel.state);
            let Some(state) = panel.or(batch.student_states[kind.index()].as_ref()) else {
                continue;
            };
            let has_shortlist = context.catalog.question(kind).has_shortlist;
            let prompts = if has_shortlist { context.catalog.longest_shortlist } else { 1 };
            let tokens = LONE_PROMPT_FACTOR * state.prompt_cost * prompts as f64;
            let tokens = tokens.min(most_for_an_audit);
            self.buckets.transfer(TokenBucket::Pool, TokenBucket::Question(kind.index()), tokens);
        }
        let rates = panels.iter().map(|(kind, panel)| (context.pilot.rate(*kind), &panel.state));
        let shares = shares_of_rest(rates);
        for ((kind, panel), share) in panels.into_iter().zip(shares).rev() {
            let left = self.buckets.balance(TokenBucket::Pool).saturating_sub(allowance);
            self.teach(batch, kind, panel, (left as f64 * share) as usize)?;
        }
        for (bucket, tokens) in first_ideas(context) {
            self.buckets.transfer(TokenBucket::Pool, bucket, tokens);
        }
        Ok(())
    }

    /// Teaches one kind of question with up to `limit` tokens from the pool.
    fn teach(
        &mut self,
        batch: &mut DecisionBatch<'_, '_>,
        kind: QuestionId,
        ScoredPanel { mut state, scores, .. }: ScoredPanel,
        limit: usize,
    ) -> Result<(), Error> {
        let (mut trainer, saved) = batch.trainer(kind);
        let settings = &trainer.context.settings;
        let passages = trainer.pilot_passages();
        trainer.encode(&passages)?;
        let spare = self.buckets.balance(TokenBucket::Pool).saturating_sub(limit);
        let words_cost = trainer.read_example_words(&mut state, &passages, spare)?;
        let for_readings = (limit as f64 * READING_SHARE) as usize;
        let reading_cost = trainer.read(&mut state, &passages, for_readings)?;
        // The pilot run has only some of the population's texts.
        let unread = if settings.frozen { 0 } else { trainer.unread_tokens(&state) };
        let first_readings = unread.min(for_readings - reading_cost);
        trainer.learn_panel(&mut state, &scores, 0..scores.len());
        let for_lessons = limit - reading_cost - first_readings;
        let lesson_cost = trainer.give_lessons(&mut state, settings.seed, for_lessons)?;
        *saved = Some(state);
        self.buckets.spend(TokenBucket::Pool, words_cost + reading_cost + lesson_cost);
        let bucket = TokenBucket::Question(kind.index());
        self.buckets.transfer(TokenBucket::Pool, bucket, first_readings as f64);
        self.usage[kind.index()].first_readings = first_readings;
        Ok(())
    }

    /// Has the model read a round's texts. Once a kind has been audited, its readings may have as
    /// many tokens as its audits.
    fn read_texts(
        &mut self,
        batch: &mut DecisionBatch<'_, '_>,
        prompt_cost: f64,
    ) -> Result<(), Error> {
        let bucket = TokenBucket::Question(batch.round.kind.index());
        let balance = self.buckets.balance(bucket);
        let usage = &mut self.usage[batch.round.kind.index()];
        if let limit @ 1.. = std::mem::take(&mut usage.first_readings) {
            let cost = batch.read_texts(limit)?;
            self.buckets.spend(bucket, cost);
            self.buckets.transfer(bucket, TokenBucket::Pool, (limit - cost) as f64);
            return Ok(());
        }
        let limit =
            ((usage.audit_cost + balance).saturating_sub(usage.reading_cost) / 2).min(balance);
        if usage.audit_count > 0 && limit as f64 >= LONE_PROMPT_FACTOR * prompt_cost {
            let cost = batch.read_texts(limit)?;
            usage.reading_cost += cost;
            self.buckets.spend(bucket, cost);
        }
        Ok(())
    }

    /// Counts a round's questions. In a kind's first round of a tick, it also sets the chance of an
    /// audit.
    fn record_usage(&mut self, batch: &DecisionBatch<'_, '_>, prompt_cost: f64) {
        let index = batch.round.kind.index();
        let questions = batch.questions;
        let usage = &mut self.usage[index];
        if usage.tick != batch.round.tick {
            let balance = self.buckets.balance(TokenBucket::Question(index));
            let cost_per_audit = match usage.audit_count {
                0 => prompt_cost * questions[0].situations.len() as f64,
                count => usage.audit_cost as f64 / count as f64,
            };
            usage.tick = batch.round.tick;
            let expected = std::mem::take(&mut usage.asked).max(questions.len()) as f64;
            let is_due = balance >= MIN_BATCH_TOKENS
                || usage.audit_count == 0
                || batch
                    .context
                    .settings
                    .budget
                    .is_some_and(|budget| budget.ends_period(usage.tick));
            let chance = (balance as f64 / cost_per_audit.max(1.0) / expected).min(1.0);
            usage.audit_chance = if is_due { chance } else { 0.0 };
        }
        usage.asked += questions.len();
    }

    /// Samples the questions to audit. They are in random order, so any prefix is a uniform sample
    /// too.
    fn audit_sample(&self, batch: &DecisionBatch<'_, '_>) -> Vec<usize> {
        let DecisionBatch { context, round, .. } = batch;
        let chance = self.usage[round.kind.index()].audit_chance;
        if chance == 0.0 {
            return Vec::new();
        }
        let domain = RngDomain::new("tutor").and(&context.catalog.question(round.kind).name);
        let stream = &mut RngKey::new(context.settings.seed, domain, round.tick)
            .round(round.number)
            .stream();
        let unanswered: Vec<usize> = batch.unanswered().collect();
        let count = (chance * unanswered.len() as f64 + stream.random::<f64>()) as usize;
        unanswered.sample(stream, count).copied().collect()
    }
}
