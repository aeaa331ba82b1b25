//! The pilot run: a small run of the world in which everyone follows the base rates.
//!
//! It supplies synthetic cases. They have the mix of cues and memories that the world really
//! produces, whatever its mechanisms, and depend on neither the model nor the `rules` weights.

use rand::RngExt;
use rand::seq::SliceRandom;
use sim_core::{
    AgentId, Answer, Catalog, CueEffect, CueId, Engine, Line, LineRequest, Mind, MindError,
    PerOption, Persona, Personas, Question, QuestionId, RngDomain, RngKey, RngStream, Round,
    Situation, Source, TickError, normalised,
};

/// The usual length of a pilot run, which is long enough for ties and memories to settle.
const MIN_TICKS: u32 = 120;
/// The longest that a pilot run goes on while some choice has too few cases, if its world lasts
/// that long.
const MAX_TICKS: u32 = 4000;
/// The size of the sample of cases for each kind of question.
const SAMPLE_SIZE: usize = 1024;
/// The number of first cases with each cue and each kind of memory that an arm's pilot run keeps,
/// besides the sample.
const CASES_PER_FACTOR: u32 = 6;
/// The number of first cases with each steering cue that any pilot run keeps, besides the sample.
/// The sample itself has its steering cues removed.
const CASES_PER_STEERING: u32 = 24;

/// One agent's situation from a pilot run, with the personas that its prompt needs.
pub(crate) struct PilotCase {
    pub(crate) agent: AgentId,
    pub(crate) situation: Situation,
    /// A person for a made-up memory to be about.
    pub(crate) bystander: AgentId,
    /// Everyone that the case mentions, as they were at the time. The bystander comes first.
    people_mentioned: Vec<(AgentId, Persona)>,
}

impl PilotCase {
    fn new(agent: AgentId, situation: &Situation, people: &dyn Personas, founders: usize) -> Self {
        let bystander = AgentId::from((agent.index() + 1) % founders);
        let remembered = situation.memories.iter().filter_map(|memory| memory.about);
        let people_mentioned =
            [bystander, agent].into_iter().chain(situation.other).chain(remembered);
        let people_mentioned =
            people_mentioned.map(|id| (id, people.persona(id).clone())).collect();
        Self { agent, situation: situation.clone(), bystander, people_mentioned }
    }
}

impl Personas for PilotCase {
    fn persona(&self, agent: AgentId) -> &Persona {
        let (_, persona) = self
            .people_mentioned
            .iter()
            .find(|(id, _)| *id == agent)
            .unwrap_or(&self.people_mentioned[0]);
        persona
    }
}

/// The cases that a pilot run collected, and how often each kind of question came up.
pub struct PilotRun {
    /// For each kind of question, a uniform sample in random order, and then the cases that were
    /// kept for their cues or memories.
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
        Self::simulate(engine, seed, MIN_TICKS, world_ticks.clamp(1, MAX_TICKS), 0)
    }

    /// Makes the pilot run of an experiment's arm. It lasts all these `ticks`, and keeps cases of
    /// every cue and kind of memory that arises, however rare.
    pub fn run_arm(engine: Engine, seed: u64, ticks: u32) -> Result<Self, TickError> {
        Self::simulate(engine, seed, ticks, ticks, CASES_PER_FACTOR)
    }

    /// Runs an engine for these ticks, with everyone following the base rates.
    pub fn warm_up(engine: &mut Engine, ticks: u32) -> Result<(), TickError> {
        let catalog = &engine.society().catalog().clone();
        let mut mind =
            BaseRateMind { catalog, founders: 1, cases_per_factor: 0, samples: Vec::new() };
        engine.open(&mut mind)?;
        (0..ticks).try_for_each(|_| engine.step(&mut mind).map(drop))
    }

    /// Takes the cases and the rates from `other`, for each question that has no cases here.
    pub fn or(mut self, mut other: Self) -> Self {
        for kind in 0..self.cases.len() {
            if self.cases[kind].is_empty() {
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
        cases_per_factor: u32,
    ) -> Result<Self, TickError> {
        let catalog = engine.society().catalog().clone();
        let sample = |kind: &sim_core::QuestionKind| CaseReservoir {
            cases: Vec::new(),
            first_cases: Vec::new(),
            factor_counts: vec![0; catalog.cues.len() + catalog.memories.len()],
            seen: 0,
            questions: 0,
            speech_requests: 0,
            stream: RngKey::new(seed, RngDomain::new("rehearsal").and(&kind.name), 0).stream(),
        };
        let founders = engine.society().view().registry.founders;
        let mut mind = BaseRateMind {
            catalog: &catalog,
            founders,
            cases_per_factor,
            samples: catalog.questions.iter().map(sample).collect(),
        };
        if engine.tick() == 0 {
            engine.open(&mut mind)?;
        }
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
        let shuffled = |mut sample: CaseReservoir| {
            sample.cases.shuffle(&mut sample.stream);
            sample.cases.append(&mut sample.first_cases);
            sample.cases
        };
        Ok(Self { cases: mind.samples.into_iter().map(shuffled).collect(), rates, speech_rates })
    }

    /// Returns whether a kind of question came up. One that did not can have no panel and no
    /// student.
    pub fn has_cases(&self, kind: QuestionId) -> bool {
        !self.cases(kind).is_empty()
    }

    pub(crate) fn cases(&self, kind: QuestionId) -> &[PilotCase] {
        &self.cases[kind.index()]
    }

    /// Returns how many of the first cases have no steering, so that a panel may be drawn from
    /// them. A panel with steered cases would move the answers of agents who are not steered.
    pub(crate) fn unsteered_count(&self, catalog: &Catalog, kind: QuestionId) -> usize {
        let is_plain =
            |case: &&PilotCase| !case.situation.cues.iter().any(|cue| steers(catalog, *cue));
        self.cases(kind).iter().take_while(is_plain).count()
    }

    pub(crate) fn rate(&self, kind: QuestionId) -> f64 {
        self.rates[kind.index()]
    }

    pub(crate) fn speech_rate(&self, kind: QuestionId) -> f64 {
        self.speech_rates[kind.index()]
    }
}

fn steers(catalog: &Catalog, cue: CueId) -> bool {
    matches!(catalog.cues[cue.index()].effect, Some(CueEffect::Steer { .. }))
}

/// The cases of one kind of question, collected by reservoir sampling.
struct CaseReservoir {
    cases: Vec<PilotCase>,
    /// The first cases with each cue or kind of memory, which are kept besides the sample.
    first_cases: Vec<PilotCase>,
    /// How many of those first cases have had each cue, and then each kind of memory.
    factor_counts: Vec<u32>,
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

    /// Keeps the case besides the sample, if one of its `factors` has been in fewer than `limit`
    /// such cases.
    fn keep_if_among_first(
        &mut self,
        case: impl Fn() -> PilotCase,
        factors: impl Iterator<Item = usize> + Clone,
        limit: u32,
    ) {
        if factors.clone().any(|factor| self.factor_counts[factor] < limit) {
            factors.for_each(|factor| self.factor_counts[factor] += 1);
            self.first_cases.push(case());
        }
    }
}

/// A mind that answers with the options' base rates, and collects cases.
struct BaseRateMind<'a> {
    catalog: &'a Catalog,
    founders: usize,
    /// The number of first cases that are kept for each cue and each kind of memory.
    cases_per_factor: u32,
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
                    let case =
                        || PilotCase::new(question.agent, situation, round.people, self.founders);
                    sample.offer(|| {
                        let mut case = case();
                        case.situation.cues.retain(|cue| !steers(self.catalog, *cue));
                        case
                    });
                    let memories = situation
                        .memories
                        .iter()
                        .map(|memory| self.catalog.cues.len() + memory.kind.index());
                    let cues = situation.cues.iter();
                    let steering = cues.clone().filter(|cue| steers(self.catalog, **cue));
                    sample.keep_if_among_first(
                        case,
                        steering.map(|cue| cue.index()),
                        CASES_PER_STEERING,
                    );
                    let others = cues.filter(|cue| !steers(self.catalog, **cue));
                    sample.keep_if_among_first(
                        case,
                        others.map(|cue| cue.index()).chain(memories),
                        self.cases_per_factor,
                    );
                }
            }
            let bases = (0..question.alternatives())
                .map(|at| kind.options[question.option(at)].base as f32);
            Answer::new(normalised(bases.collect::<PerOption>()), Source::Rules)
        };
        Ok(questions.iter().map(answer).collect())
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
