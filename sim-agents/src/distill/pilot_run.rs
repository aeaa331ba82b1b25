//! The pilot run: a small run of the world in which everyone follows the base rates.
//!
//! It supplies synthetic cases. They have the mix of cues and memories that the world really
//! produces, whatever its mechanisms, and depend on neither the model nor the `rules` weights.

use rand::RngExt;
use rand::seq::SliceRandom;
use sim_core::{
    AgentId, Answer, Catalog, Engine, Line, LineRequest, Mind, MindError, PerOption, Question,
    QuestionId, QuestionKind, RngDomain, RngKey, RngStream, Round, Situation, SocietyView, Source,
    TickError, normalised,
};

use super::pilot_case::PilotCase;

/// The usual length of a pilot run, which is long enough for ties and memories to settle.
const MIN_TICKS: u32 = 120;
/// The longest that a pilot run goes on while some choice has too few cases, if its world lasts
/// that long.
const MAX_TICKS: u32 = 4000;
/// The size of the sample of cases for each kind of question.
const SAMPLE_SIZE: usize = 1024;
/// A question is *common* if it has at least this share of all decisions.
const COMMON_SHARE: f64 = 0.02;
/// The rate that a choice is taken to have if it never came up.
const UNSEEN_RATE: f64 = 1e-4;

/// The cases that a pilot run collected, and how often each kind of question came up.
pub struct PilotRun {
    /// For each kind of question, a uniform sample in random order. A choice that never came up has
    /// the founders, with no cues or memories.
    cases: Vec<Vec<PilotCase>>,
    /// For each kind, the number of questions per agent and tick.
    rates: Vec<f64>,
    /// For each kind, the number of requests for words per agent and tick.
    speech_rates: Vec<f64>,
}

impl PilotRun {
    /// The population that a pilot run's engine should have.
    pub const AGENTS: usize = 200;
    /// The seed of the pilot run that panels come from, so that all runs of a world share them.
    pub const PANEL_SEED: u64 = 0x0070_616e_656c;

    /// Makes a pilot run with an `engine` that is at tick 0 of a world that lasts `world_ticks`.
    /// The pilot run is never longer than that: the rules may mean nothing afterwards, and its
    /// cases would be ones that nobody meets.
    pub fn run(engine: Engine, seed: u64, world_ticks: u32) -> Result<Self, TickError> {
        Self::simulate(engine, seed, MIN_TICKS, world_ticks.clamp(1, MAX_TICKS))
    }

    /// Makes the pilot run of an experiment's arm. It lasts all these `ticks`.
    pub fn run_arm(engine: Engine, seed: u64, ticks: u32) -> Result<Self, TickError> {
        Self::simulate(engine, seed, ticks, ticks)
    }

    /// Runs an engine for these ticks, with everyone following the base rates.
    pub fn warm_up(engine: &mut Engine, ticks: u32) -> Result<(), TickError> {
        let catalog = &engine.society().catalog.clone();
        let mut mind = BaseRateMind { catalog, founders: 1, samples: Vec::new() };
        engine.open(&mut mind)?;
        (0..ticks).try_for_each(|_| engine.step(&mut mind).map(drop))
    }

    /// Takes the cases and the rates from `other`, for each question that came up only there.
    pub fn or(mut self, mut other: Self) -> Self {
        for kind in 0..self.cases.len() {
            if !self.has_come_up(kind.into()) && other.has_come_up(kind.into()) {
                self.cases[kind] = std::mem::take(&mut other.cases[kind]);
                self.rates[kind] = other.rates[kind];
                self.speech_rates[kind] = other.speech_rates[kind];
            }
        }
        self
    }

    fn simulate(
        mut engine: Engine,
        seed: u64,
        min_ticks: u32,
        max_ticks: u32,
    ) -> Result<Self, TickError> {
        let catalog = engine.society().catalog.clone();
        let sample = |kind: &QuestionKind| CaseReservoir {
            cases: Vec::new(),
            seen: 0,
            questions: 0,
            speech_requests: 0,
            stream: RngKey::new(seed, RngDomain::new("rehearsal").and(&kind.name), 0).stream(),
        };
        let founders = engine.society().roster.founders();
        let mut mind = BaseRateMind {
            catalog: &catalog,
            founders,
            samples: catalog.questions.iter().map(sample).collect(),
        };
        if engine.tick() == 0 {
            engine.open(&mut mind)?;
        }
        let plain_cases: Vec<_> =
            catalog.questions.iter().map(|kind| plain_cases(&engine.society(), kind)).collect();
        let mut ticks = 0;
        while ticks < max_ticks && (ticks < min_ticks || mind.lacks_cases()) {
            engine.step(&mut mind)?;
            ticks += 1;
        }
        let rate = |count: u64| count as f64 / (founders as f64 * f64::from(ticks));
        let (rates, speech_rates) = mind
            .samples
            .iter()
            .map(|sample| (rate(sample.questions), rate(sample.speech_requests)))
            .unzip();
        let cases = |(mut sample, plain): (CaseReservoir, _)| {
            sample.cases.shuffle(&mut sample.stream);
            if sample.cases.is_empty() { plain } else { sample.cases }
        };
        let cases = mind.samples.into_iter().zip(plain_cases).map(cases).collect();
        Ok(Self { cases, rates, speech_rates })
    }

    pub fn has_come_up(&self, kind: QuestionId) -> bool {
        self.rates[kind.index()] > 0.0
    }

    pub(crate) fn cases(&self, kind: QuestionId) -> &[PilotCase] {
        &self.cases[kind.index()]
    }

    /// Returns the number of a kind's questions for each agent and tick.
    pub(crate) fn rate(&self, kind: QuestionId) -> f64 {
        let is_unseen = !self.has_come_up(kind) && !self.cases(kind).is_empty();
        if is_unseen { UNSEEN_RATE } else { self.rates[kind.index()] }
    }

    pub(crate) fn is_common(&self, kind: QuestionId) -> bool {
        self.rate(kind) >= COMMON_SHARE * self.rates.iter().sum::<f64>()
    }

    pub(crate) fn speech_rate(&self, kind: QuestionId) -> f64 {
        self.speech_rates[kind.index()]
    }
}

/// Returns a case of a choice for each founder, with no cues or memories and every option open.
fn plain_cases(society: &SocietyView<'_>, kind: &QuestionKind) -> Vec<PilotCase> {
    let founders = society.roster.founders();
    let cues = kind.cues.iter().map(|cue| &society.catalog.cues[cue.index()].text);
    let mut sentences = cues.chain([&kind.persona, &kind.ask, &kind.lead]);
    let is_about_someone = kind.has_shortlist || sentences.any(|text| text.mentions_other());
    let case = |agent: usize| {
        let other = is_about_someone.then(|| AgentId::from((agent + 1) % founders));
        let legal = (0..kind.options.len()).filter(|_| !kind.has_shortlist).collect();
        let situation = Situation { other, ..Situation::default() };
        PilotCase::new(agent.into(), &situation, legal, society, founders)
    };
    (0..founders.min(PilotRun::AGENTS)).filter(|_| kind.is_choice()).map(case).collect()
}

/// The cases of one kind of question, collected by reservoir sampling.
struct CaseReservoir {
    cases: Vec<PilotCase>,
    /// The number of cases that have been offered.
    seen: u64,
    questions: u64,
    /// The number of requests for words.
    speech_requests: u64,
    stream: RngStream,
}

impl CaseReservoir {
    fn offer(&mut self, case: impl Fn() -> PilotCase) {
        self.seen += 1;
        if self.cases.len() < SAMPLE_SIZE {
            self.cases.push(case());
        } else if let Some(old) =
            self.cases.get_mut(self.stream.random_range(0..self.seen) as usize)
        {
            *old = case();
        }
    }
}

/// A mind that answers with the options' base rates, or with a question's fit, and collects cases.
struct BaseRateMind<'a> {
    catalog: &'a Catalog,
    founders: usize,
    /// The sample for each kind of question. The list is empty in a warm-up, which keeps no cases.
    samples: Vec<CaseReservoir>,
}

impl BaseRateMind<'_> {
    fn lacks_cases(&self) -> bool {
        let mut kinds = self.catalog.questions.iter().zip(&self.samples);
        kinds.any(|(kind, sample)| kind.is_choice() && sample.seen < PilotRun::AGENTS as u64)
    }
}

impl Mind for BaseRateMind<'_> {
    fn choose(
        &mut self,
        round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        let kind = self.catalog.question(round.kind);
        let mut sample = self.samples.get_mut(round.kind.index());
        let answer = |question: &Question| {
            if let Some(sample) = &mut sample {
                sample.questions += 1;
                for situation in &question.situations {
                    let Question { agent, legal, .. } = *question;
                    sample.offer(|| {
                        PilotCase::new(agent, situation, legal, round.people, self.founders)
                    });
                }
            }
            if question.fit.is_some() {
                return Answer::by_rules(question);
            }
            let bases = (0..question.alternatives())
                .map(|at| kind.options[question.option(at)].base as f32);
            Answer::new(normalised(bases.collect::<PerOption>()), Source::Rules)
        };
        Ok(questions.iter().map(answer).collect())
    }

    fn is_pilot(&self) -> bool {
        true
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        if let Some(sample) = self.samples.get_mut(round.kind.index()) {
            sample.speech_requests += requests.len() as u64;
        }
        Ok(vec![None; requests.len()])
    }
}
