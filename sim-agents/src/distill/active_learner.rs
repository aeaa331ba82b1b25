//! Where a `hybrid` mind's tokens go. After the opening, each round offers the model first the
//! focal agents' questions, then what is new to the student, then what it is least sure of, and
//! last a uniform sample of those that the student would answer: the audits.

use rand::RngExt;
use rand::seq::IndexedRandom;
use sim_core::{CallPurpose, QuestionId, RngDomain, RngKey, RngStream};

use super::case_selection;
use super::decision_batch::DecisionBatch;
use super::question_model::{DistillContext, StudentState};
use crate::Error;
use crate::budget::{Budget, BudgetShares, TokenBucket, TokenBuckets};

/// The tokens that a purse saves up, so that its batch has text to share.
const BATCH: usize = 600;
/// The questions that a batch of lessons is picked from, and the most that it picks.
const LESSON_POOL: usize = 256;
const LESSON_PICKS: usize = 64;
/// The lessons on a new cue or memory: when hardly anyone has it, and when everyone does.
const NOVELTY_LESSONS: (usize, usize) = (3, 16);
/// The commonest kinds of question, up to this share of all that are asked, are taught before
/// anything else is paid for. The others are *rare*.
const COMMON: f64 = 0.95;
/// The most of the grant that goes to rare kinds' panels.
const RARE_PANELS: f64 = 0.2;

#[derive(Clone, Debug, PartialEq)]
pub struct ActiveLearner {
    pub buckets: TokenBuckets,
    pub has_opened: bool,
    /// The lessons' balance when it last fell short of a panel.
    pub refused_at: usize,
    pub kinds: Vec<QuestionUsage>,
}

/// How often one kind of question comes up, and what it has had of the model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuestionUsage {
    /// The last tick that it came up in, its questions in that tick, and those in the one before.
    pub tick: u32,
    pub asked: usize,
    pub asked_before: usize,
    /// Of an audit. Every question of a tick has the same, whichever round it comes in.
    pub chance: f64,
    /// The cost and the number of the audits so far, which give the likely cost of the next.
    pub audited: (usize, usize),
    pub lesson_cost: usize,
    /// Of a rare kind: its purse's balance when that last fell short of its panel.
    pub refused_at: usize,
}

/// A kind's part of the audits. The square root gives a rare question some, and a common one the most.
fn share(context: &DistillContext, kind: usize) -> f64 {
    context.pilot.rate(kind.into()).sqrt()
}

/// A kind's part of the lessons. An error falls with the root of the lessons, so this split leaves
/// the least of it over all decisions. A question that the model always answers alike gets little.
pub(crate) fn need(rate: f64, known: &StudentState) -> f64 {
    let harm = rate * f64::from(known.recent_error);
    libm::cbrt(harm * harm * known.prompt_cost.max(1.0))
}

pub(crate) fn budget_shares(context: &DistillContext) -> BudgetShares {
    let (kinds, settings) = (&context.catalog.questions, &context.settings);
    let parts = |weight: &dyn Fn(usize) -> f64| -> Vec<f64> {
        let total: f64 = (0..kinds.len()).map(weight).sum();
        (0..kinds.len()).map(|kind| weight(kind) / total.max(1e-300)).collect()
    };
    // One that never came up in the rehearsal may yet do so.
    let voice = |kind: usize| match kinds[kind].voice {
        Some(_) => context.pilot.speech_rate(kind.into()).max(1e-4).sqrt(),
        None => 0.0,
    };
    BudgetShares {
        voices: parts(&voice),
        focal_agents: settings.focal.len(),
        speech: if kinds.iter().any(|kind| kind.voice.is_some()) { settings.speech } else { 0.0 },
        lessons: !settings.frozen,
        shares: parts(&|kind| share(context, kind)),
    }
}

impl ActiveLearner {
    pub(crate) fn new(budget: Budget, kinds: usize) -> Self {
        let (buckets, kinds) =
            (TokenBuckets::new(budget, kinds), vec![QuestionUsage::default(); kinds]);
        Self { buckets, has_opened: false, refused_at: 0, kinds }
    }

    pub(crate) fn attend(
        &mut self,
        batch: &mut DecisionBatch<'_, '_>,
        budget_shares: &BudgetShares,
    ) -> Result<(), Error> {
        if !std::mem::replace(&mut self.has_opened, true) {
            self.open(batch)?;
        }
        self.buckets.advance(batch.round.tick, budget_shares);
        let is_saving = self.catch_up(batch)?;
        let (settings, kind) = (&batch.context.settings, batch.round.kind);
        if batch.student_state[kind.index()].is_none() {
            return Ok(());
        }
        self.take_attendance(batch);
        let purpose = RngDomain::new("tutor").and(&batch.context.catalog.question(kind).name);
        let rng_key =
            RngKey::new(settings.seed, purpose, batch.round.tick).round(batch.round.number);
        let stream = &mut rng_key.stream();

        let is_focal =
            |&at: &usize| settings.focal.binary_search(&batch.questions[at].agent).is_ok();
        let focal: Vec<usize> = batch.open().filter(is_focal).collect();
        self.consult(batch, &focal, CallPurpose::Choice, TokenBucket::Focal, 0)?;
        if !settings.frozen && !is_saving {
            let novel = self.novelties(batch, stream);
            self.consult(batch, &novel, CallPurpose::Lesson, TokenBucket::Lessons, 0)?;
            let (doubtful, reserve) = (self.doubts(batch, stream), self.buckets.reserve());
            let (cost, _) =
                self.consult(batch, &doubtful, CallPurpose::Lesson, TokenBucket::Lessons, reserve)?;
            self.kinds[kind.index()].lesson_cost += cost;
        }
        let sample = self.audit_sample(batch, stream);
        let (cost, count) =
            self.consult(batch, &sample, CallPurpose::Audit, TokenBucket::Audits(kind.index()), 0)?;
        let audited = &mut self.kinds[kind.index()].audited;
        *audited = (audited.0 + cost, audited.1 + count);
        Ok(())
    }

    /// Spends from a purse, down to `keep`.
    fn consult(
        &mut self,
        batch: &mut DecisionBatch<'_, '_>,
        wanted: &[usize],
        purpose: CallPurpose,
        bucket: TokenBucket,
        keep: usize,
    ) -> Result<(usize, usize), Error> {
        let limit = self.buckets.balance(bucket).saturating_sub(keep);
        let (cost, count) = batch.consult(wanted, purpose, Some(limit))?;
        self.buckets.spend(bucket, cost);
        Ok((cost, count))
    }

    /// Spends the grant on the untaught kinds' panels, and then on their first lessons.
    fn open(&mut self, batch: &mut DecisionBatch<'_, '_>) -> Result<(), Error> {
        let (context, [common, rare]) = (batch.context, untaught(batch));
        let for_rare = (self.buckets.balance(TokenBucket::Grant) as f64 * RARE_PANELS) as usize;
        if !self.score_panels(batch, &common, TokenBucket::Grant, 0)? {
            self.buckets.save_for_lessons(TokenBucket::Grant, usize::MAX);
        } else if !context.settings.frozen {
            self.buckets.save_for_lessons(TokenBucket::Grant, self.buckets.reserve());
        }
        let keep = self.buckets.balance(TokenBucket::Grant).saturating_sub(for_rare);
        self.score_panels(batch, &rare, TokenBucket::Grant, keep)?;
        let mut pupils = [common, rare].concat();
        pupils.retain(|&kind| batch.student_state[kind].is_some());
        let known =
            pupils.iter().filter_map(|&kind| Some((kind, batch.student_state[kind].as_ref()?)));
        let needs: Vec<f64> =
            known.map(|(kind, known)| need(context.pilot.rate(kind.into()), known)).collect();
        // The rarest first, so that what one leaves goes to the commoner.
        for (rank, &kind) in pupils.iter().enumerate().rev() {
            let Some(student_state) = &mut batch.student_state[kind] else { continue };
            let part = needs[rank] / needs[..=rank].iter().sum::<f64>();
            let limit = self.buckets.balance(TokenBucket::Grant) as f64 * part;
            let (client, round) = (&mut *batch.client, &mut batch.round);
            let cost = batch.subjects[kind].drill(
                context,
                student_state,
                client,
                round,
                limit as usize,
            )?;
            self.buckets.spend(TokenBucket::Grant, cost);
        }
        self.buckets.spread_grant();
        Ok(())
    }

    /// Saves up for the panels that the grant fell short of: a rare kind's from its own audits, and
    /// a common one's from speech too. Returns whether a common one is still to come.
    fn catch_up(&mut self, batch: &mut DecisionBatch<'_, '_>) -> Result<bool, Error> {
        // Pricing a panel means tokenizing it, which is too slow for every round.
        let has_grown = |balance: usize, refused_at: usize| balance * 20 > refused_at * 21;
        let [common, rare] = untaught(batch);
        if !common.is_empty() {
            let speech = (0..self.kinds.len()).map(TokenBucket::Speech);
            for bucket in common.iter().copied().map(TokenBucket::Audits).chain(speech) {
                self.buckets.save_for_lessons(bucket, usize::MAX);
            }
            if has_grown(self.buckets.balance(TokenBucket::Lessons), self.refused_at) {
                self.score_panels(batch, &common, TokenBucket::Lessons, 0)?;
                self.refused_at = self.buckets.balance(TokenBucket::Lessons);
            }
        }
        let (kind, bucket) =
            (batch.round.kind.index(), TokenBucket::Audits(batch.round.kind.index()));
        if rare.contains(&kind)
            && has_grown(self.buckets.balance(bucket), self.kinds[kind].refused_at)
        {
            self.score_panels(batch, &[kind], bucket, 0)?;
            self.kinds[kind].refused_at = self.buckets.balance(bucket);
        }
        Ok(!common.is_empty())
    }

    /// In order, for as long as the purse has more than `keep`. Returns whether it paid for all.
    fn score_panels(
        &mut self,
        batch: &mut DecisionBatch<'_, '_>,
        kinds: &[usize],
        bucket: TokenBucket,
        keep: usize,
    ) -> Result<bool, Error> {
        for &kind in kinds {
            let limit = Some(self.buckets.balance(bucket).saturating_sub(keep));
            let (client, round) = (&mut *batch.client, &mut batch.round);
            let opened = batch.subjects[kind].open(batch.context, client, round, limit)?;
            let Some((student_state, cost)) = opened else { return Ok(false) };
            batch.student_state[kind] = Some(student_state);
            self.buckets.spend(bucket, cost);
        }
        Ok(true)
    }

    fn take_attendance(&mut self, batch: &DecisionBatch<'_, '_>) {
        let (index, questions) = (batch.round.kind.index(), batch.questions);
        let kind = &mut self.kinds[index];
        if kind.tick != batch.round.tick {
            let balance = self.buckets.balance(TokenBucket::Audits(index));
            let each = match (kind.audited, &batch.student_state[index]) {
                ((_, 0), Some(known)) => known.prompt_cost * questions[0].situations.len() as f64,
                ((cost, count), _) => cost as f64 / count as f64,
            };
            (kind.tick, kind.asked_before) = (batch.round.tick, std::mem::take(&mut kind.asked));
            let expected = kind.asked_before.max(questions.len()) as f64;
            let is_due = balance >= BATCH || self.buckets.is_closing();
            kind.chance =
                if is_due { (balance as f64 / each.max(1.0) / expected).min(1.0) } else { 0.0 };
        }
        kind.asked += questions.len();
    }

    /// Some of the questions with a cue or a kind of memory that the student has never seen.
    fn novelties(&mut self, batch: &DecisionBatch<'_, '_>, stream: &mut RngStream) -> Vec<usize> {
        let kind = batch.round.kind;
        let balance = self.buckets.balance(TokenBucket::Lessons) as f64;
        let known = batch.student_state[kind.index()].as_ref();
        let Some(known) = known.filter(|known| balance >= 2.0 * known.prompt_cost) else {
            return Vec::new();
        };
        let factors = batch.subjects[kind.index()].features.factors();
        let mut picks = Vec::new();
        for &(factor, _) in factors.iter().filter(|(_, at)| known.student.has_never_seen(*at)) {
            let has_it =
                |&at: &usize| batch.questions[at].situations.iter().any(|shown| shown.has(factor));
            let holders: Vec<usize> = batch.open().filter(has_it).collect();
            let (few, most) = NOVELTY_LESSONS;
            let count = few + (most - few) * holders.len() / batch.questions.len();
            picks.extend(holders.sample(stream, count));
        }
        distinct(picks)
    }

    /// When a batch of lessons is due and it is this kind's turn, the questions that teach most.
    fn doubts(&mut self, batch: &DecisionBatch<'_, '_>, stream: &mut RngStream) -> Vec<usize> {
        let (index, tick) = (batch.round.kind.index(), batch.round.tick);
        let spare =
            self.buckets.balance(TokenBucket::Lessons).saturating_sub(self.buckets.reserve());
        let Some(known) = batch.student_state[index].as_ref().filter(|_| spare >= BATCH) else {
            return Vec::new();
        };
        let owed = |kind: usize| match &batch.student_state[kind] {
            Some(known) if self.kinds[kind].tick + 1 >= tick => {
                need(batch.context.pilot.rate(kind.into()), known)
                    / (self.kinds[kind].lesson_cost + BATCH) as f64
            }
            _ => 0.0,
        };
        // A tick's first round must not have every turn: later ones have other cues.
        let part = batch.questions.len() as f64 / self.kinds[index].asked_before.max(1) as f64;
        if (0..self.kinds.len()).any(|kind| owed(kind) > owed(index))
            || stream.random::<f64>() > part
        {
            return Vec::new();
        }
        let prompt_builder = batch.context.prompt_builder(batch.round.kind, batch.round.people);
        let (mut owners, mut cases) = (Vec::new(), Vec::new());
        for &at in batch.open().collect::<Vec<_>>().sample(stream, LESSON_POOL) {
            cases.extend(batch.subjects[index].situations(&prompt_builder, &batch.questions[at]));
            owners.resize(cases.len(), at);
        }
        let picks = case_selection::instructive(&cases, &known.student, LESSON_PICKS);
        distinct(picks.into_iter().map(|case| owners[case]).collect())
    }

    /// In random order, so that any start of the sample is a sample too.
    fn audit_sample(&self, batch: &DecisionBatch<'_, '_>, stream: &mut RngStream) -> Vec<usize> {
        let chance = self.kinds[batch.round.kind.index()].chance;
        if chance == 0.0 {
            return Vec::new();
        }
        let open: Vec<usize> = batch.open().collect();
        let count = (chance * open.len() as f64 + stream.random::<f64>()) as usize;
        open.sample(stream, count).copied().collect()
    }
}

/// The common and the rare kinds that have a panel still to be scored, the commonest first.
fn untaught(batch: &DecisionBatch<'_, '_>) -> [Vec<usize>; 2] {
    let rate = |&kind: &usize| batch.context.pilot.rate(QuestionId::from(kind));
    let mut kinds: Vec<usize> = (0..batch.subjects.len()).collect();
    kinds.sort_by(|a, b| rate(b).total_cmp(&rate(a)));
    let (mut left, mut untaught) = (COMMON * kinds.iter().map(rate).sum::<f64>(), [vec![], vec![]]);
    for kind in kinds {
        if batch.student_state[kind].is_none() && batch.subjects[kind].has_panel() {
            untaught[usize::from(left <= 0.0)].push(kind);
        }
        left -= rate(&kind);
    }
    untaught
}

fn distinct(mut picks: Vec<usize>) -> Vec<usize> {
    let mut seen = std::collections::BTreeSet::new();
    picks.retain(|&pick| seen.insert(pick));
    picks
}
