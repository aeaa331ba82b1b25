//! Synthetic cases, from a small run of the world in which everyone follows the base rates. They
//! have the mix of cues and memories that the world really produces, whatever its mechanisms, and
//! owe nothing to the model or to the `rules` weights.

use rand::RngExt;
use rand::seq::SliceRandom;
use sim_core::normalised;
use sim_core::{
    AgentId, Answer, Catalog, CueEffect, CueId, Engine, Line, LineRequest, Mind, MindError,
    PerOption, Persona, Personas, Question, QuestionId, RngDomain, RngKey, RngStream, Round,
    Situation, Source, TickError,
};

/// Long enough for ties and memories to settle.
const TICKS: u32 = 120;
/// A rehearsal goes on to this, if its world does, while some question has not come up.
const MAX_TICKS: u32 = 4000;
/// The cases kept for each kind of question.
const KEPT: usize = 1024;
/// In an arm's rehearsal, the first cases with each cue and each kind of memory are kept besides.
const FIRST: u32 = 6;
/// In any rehearsal, so are the first with each steering. The sample itself has it taken out.
const STEERED: u32 = 24;

pub(crate) struct PilotCase {
    pub(crate) agent: AgentId,
    pub(crate) situation: Situation,
    /// Someone for a made-up memory to be about.
    pub(crate) extra: AgentId,
    /// All whom it mentions, as they were at the time. The extra comes first.
    cast: Vec<(AgentId, Persona)>,
}

impl PilotCase {
    fn new(agent: AgentId, situation: &Situation, people: &dyn Personas, founders: usize) -> Self {
        let extra = AgentId::from((agent.index() + 1) % founders);
        let remembered = situation.memories.iter().filter_map(|memory| memory.about);
        let cast = [extra, agent].into_iter().chain(situation.other).chain(remembered);
        let cast = cast.map(|id| (id, people.persona(id).clone())).collect();
        Self { agent, situation: situation.clone(), extra, cast }
    }
}

impl Personas for PilotCase {
    fn persona(&self, agent: AgentId) -> &Persona {
        &self.cast.iter().find(|(id, _)| *id == agent).unwrap_or(&self.cast[0]).1
    }
}

pub struct PilotRun {
    /// For each kind of question, a uniform sample in random order.
    cases: Vec<Vec<PilotCase>>,
    /// For each kind, the questions for one agent in one tick.
    rates: Vec<f64>,
    /// The same for the texts that could be begun.
    speech_rates: Vec<f64>,
}

impl PilotRun {
    /// The population that an engine for a rehearsal should have.
    pub const AGENTS: usize = 200;
    /// The seed of the rehearsal that panels come from, so that all runs of a world share them.
    pub const PANEL_SEED: u64 = 0x0070_616e_656c;

    /// `engine` is at tick 0 of a world that lasts `world_ticks`. A rehearsal is never longer: the
    /// rules may mean nothing after that, and its cases would be ones that nobody meets.
    pub fn run(engine: Engine, seed: u64, world_ticks: u32) -> Result<Self, TickError> {
        Self::play(engine, seed, (TICKS, world_ticks.clamp(1, MAX_TICKS)), 0)
    }

    /// Goes on for all these `ticks`, and misses nothing that arises in them, however rare.
    pub fn run_arm(engine: Engine, seed: u64, ticks: u32) -> Result<Self, TickError> {
        Self::play(engine, seed, (ticks, ticks), FIRST)
    }

    /// Lets these ticks pass, with everyone following the base rates.
    pub fn warm_up(engine: &mut Engine, ticks: u32) -> Result<(), TickError> {
        let catalog = &engine.society().catalog().clone();
        let mut mind = BaseRateMind { catalog, founders: 1, first: 0, samples: Vec::new() };
        engine.open(&mut mind)?;
        (0..ticks).try_for_each(|_| engine.step(&mut mind).map(drop))
    }

    /// Takes the cases of each question that has none from the `other`.
    pub fn or(mut self, mut other: Self) -> Self {
        for kind in 0..self.cases.len() {
            if self.cases[kind].is_empty() {
                self.cases[kind] = std::mem::take(&mut other.cases[kind]);
                (self.rates[kind], self.speech_rates[kind]) =
                    (other.rates[kind], other.speech_rates[kind]);
            }
        }
        self
    }

    fn play(
        mut engine: Engine,
        seed: u64,
        (least, most): (u32, u32),
        first: u32,
    ) -> Result<Self, TickError> {
        let catalog = engine.society().catalog().clone();
        let sample = |kind: &sim_core::QuestionKind| CaseReservoir {
            cases: Vec::new(),
            firsts: Vec::new(),
            met: vec![0; catalog.cues.len() + catalog.memories.len()],
            seen: 0,
            questions: 0,
            texts: 0,
            stream: RngKey::new(seed, RngDomain::new("rehearsal").and(&kind.name), 0).stream(),
        };
        let founders = engine.society().view().registry.founders;
        let mut mind = BaseRateMind {
            catalog: &catalog,
            founders,
            first,
            samples: catalog.questions.iter().map(sample).collect(),
        };
        if engine.tick() == 0 {
            engine.open(&mut mind)?;
        }
        let mut ticks = 0;
        while ticks < most && (ticks < least || mind.lacks_cases()) {
            engine.step(&mut mind)?;
            ticks += 1;
        }
        let rate = |count: u64| count as f64 / (founders as f64 * f64::from(ticks));
        let (rates, speech_rates) =
            mind.samples.iter().map(|sample| (rate(sample.questions), rate(sample.texts))).unzip();
        let shuffled = |mut sample: CaseReservoir| {
            sample.cases.shuffle(&mut sample.stream);
            sample.cases.append(&mut sample.firsts);
            sample.cases
        };
        Ok(Self { cases: mind.samples.into_iter().map(shuffled).collect(), rates, speech_rates })
    }

    /// Whether a kind of question came up. One that did not can have no panel, and no student.
    pub fn has_cases(&self, kind: QuestionId) -> bool {
        !self.cases(kind).is_empty()
    }

    pub(crate) fn cases(&self, kind: QuestionId) -> &[PilotCase] {
        &self.cases[kind.index()]
    }

    /// How many of the first cases a panel may be drawn from. One with steered cases would move the
    /// answers of those who are not steered.
    pub(crate) fn unsteered(&self, catalog: &Catalog, kind: QuestionId) -> usize {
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

/// A reservoir.
struct CaseReservoir {
    cases: Vec<PilotCase>,
    firsts: Vec<PilotCase>,
    /// How many cases have had each cue, and then each kind of memory.
    met: Vec<u32>,
    seen: u64,
    questions: u64,
    texts: u64,
    stream: RngStream,
}

impl CaseReservoir {
    fn offer(&mut self, case: impl Fn() -> PilotCase) {
        self.seen += 1;
        if self.cases.len() < KEPT {
            self.cases.push(case());
        } else if let Some(old) =
            self.cases.get_mut(self.stream.random_range(0..self.seen) as usize)
        {
            *old = case();
        }
    }

    /// Keeps the case besides, if it is among the `first` with one of these factors.
    fn note(
        &mut self,
        case: impl Fn() -> PilotCase,
        factors: impl Iterator<Item = usize> + Clone,
        first: u32,
    ) {
        if factors.clone().any(|factor| self.met[factor] < first) {
            factors.for_each(|factor| self.met[factor] += 1);
            self.firsts.push(case());
        }
    }
}

struct BaseRateMind<'a> {
    catalog: &'a Catalog,
    founders: usize,
    /// How many of the first cases with a cue or a kind of memory are kept.
    first: u32,
    /// For each kind of question, unless none is kept.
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
        let (kind, mut sample) =
            (self.catalog.question(round.kind), self.samples.get_mut(round.kind.index()));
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
                        .map(|it| self.catalog.cues.len() + it.kind.index());
                    let cues = situation.cues.iter();
                    let steering = cues.clone().filter(|cue| steers(self.catalog, **cue));
                    sample.note(case, steering.map(|cue| cue.index()), STEERED);
                    let others = cues.filter(|cue| !steers(self.catalog, **cue));
                    sample.note(case, others.map(|cue| cue.index()).chain(memories), self.first);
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
            sample.texts += requests.len() as u64;
        }
        Ok(vec![None; requests.len()])
    }
}
