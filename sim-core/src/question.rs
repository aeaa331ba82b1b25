//! What the world asks, and what a mind answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::catalog::number::NumberValues;
use crate::catalog::{Catalog, Factor, QuestionKind};
use crate::components::memory::{Memory, Recalled};
use crate::ids::{
    AgentId, CallId, ConversationId, CueId, DecisionId, EpisodeId, NumberId, PlaceId, RoleId,
};

/// One number for each alternative of a question.
pub type PerOption = SmallVec<[f32; 10]>;

/// What an agent can see at the moment of a question.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Situation {
    /// The person that the question concerns.
    pub other: Option<AgentId>,
    /// In a choice among places, the place that is weighed.
    pub place: Option<PlaceId>,
    /// The cues that hold, in the order of the prompt.
    pub cues: SmallVec<[CueId; 12]>,
    /// The recalled memories, and then the history. Each part has the oldest first.
    pub memories: Recalled,
    /// The number of `memories`, at their end, that are the agent's latest events.
    pub history: u8,
    /// The values of all the question's numbers, including those of its scene and its other cues.
    pub number_values: NumberValues,
    pub words: Option<Words>,
}

/// What has just been said or written in front of an agent, and by whom. It is never empty.
pub type Words = Arc<[(AgentId, Arc<str>)]>;

impl Situation {
    /// Returns whether the situation shows this cue or kind of memory. If it concerns someone, a
    /// recalled memory counts only if it is about them.
    pub fn has(&self, factor: Factor) -> bool {
        match factor {
            Factor::Cue(cue) => self.cues.contains(&cue),
            Factor::Memory(kind) => {
                let (recalled, history) = self.recalled_and_history();
                recalled.iter().any(|memory| memory.is(kind, self.other))
                    || history.iter().any(|memory| memory.kind == kind)
            }
        }
    }

    /// Returns each number that the choice's prompt shows, sorted by id, with its value rounded as
    /// it is shown. A percentage is a share, so "54%" is 0.54.
    pub fn numbers(&self) -> &[(NumberId, f64)] {
        self.number_values.shown()
    }

    /// Splits the memories into those that were recalled and the history.
    pub fn recalled_and_history(&self) -> (&[Memory], &[Memory]) {
        self.memories.split_at(self.memories.len() - usize::from(self.history))
    }

    /// Appends the agent's latest events, and drops the recalled memories that repeat them.
    pub fn add_history(&mut self, events: Recalled) {
        self.memories.retain(|memory| events.iter().all(|event| event.number != memory.number));
        self.history = events.len() as u8;
        self.memories.extend(events);
    }

    /// Keeps only the recalled memories and the events that `keeps` accepts.
    pub fn retain_memories(&mut self, keeps: impl Fn(&Memory) -> bool) {
        let (_, history) = self.recalled_and_history();
        self.history = history.iter().filter(|event| keeps(event)).count() as u8;
        self.memories.retain(|memory| keeps(memory));
    }
}

/// A subset of a question's options.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OptionSet(u64);

impl OptionSet {
    /// The most options that a question may have.
    pub const CAPACITY: usize = 64;

    #[inline]
    pub fn insert(&mut self, option: usize) {
        self.0 |= 1 << option;
    }

    pub fn contains(self, option: usize) -> bool {
        self.0 >> option & 1 == 1
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let option = (rest != 0).then(|| rest.trailing_zeros() as usize);
            rest &= rest.wrapping_sub(1);
            option
        })
    }
}

impl FromIterator<usize> for OptionSet {
    fn from_iter<I: IntoIterator<Item = usize>>(options: I) -> Self {
        Self(options.into_iter().fold(0, |bits, option| bits | 1 << option))
    }
}

/// An agent's place in one game.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub episode: EpisodeId,
    pub role: RoleId,
}

/// A choice put to one agent. Its *alternatives* are its legal options, in order, or its
/// shortlisted people or places when the kind of question has a shortlist.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub agent: AgentId,
    /// One situation, or one for each shortlisted person or place.
    pub situations: SmallVec<[Situation; 1]>,
    /// The options open to the agent. The set is empty in a choice from a shortlist.
    pub legal: OptionSet,
    /// The `rules` mind's weight for each alternative. No model is shown it.
    pub weights: PerOption,
    /// The agent's seat, if the question is a move in a game.
    pub seat: Option<Seat>,
    /// If a fit to people's choices applies, the logit of each alternative that a model's scaled
    /// scores are added to. The `weights` are then the fit's answer without a model.
    pub fit: Option<Box<PerOption>>,
}

impl Question {
    /// Returns the number of alternatives.
    pub fn alternatives(&self) -> usize {
        self.weights.len()
    }

    /// Returns the index of the situation that an alternative is judged in.
    pub fn situation_index(&self, alternative: usize) -> usize {
        alternative.min(self.situations.len() - 1)
    }

    /// Returns the option that an alternative stands for. Picking a person takes the first option,
    /// which is "for".
    pub fn option(&self, alternative: usize) -> usize {
        self.legal.iter().nth(alternative).unwrap_or(0)
    }
}

/// Who actually gave an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Model,
    Student,
    Rules,
    External,
    /// A fit to people's choices, with the scores of a model or a student if it uses any.
    Fit,
}

impl Source {
    pub const ALL: [Self; 5] = [Self::Model, Self::Student, Self::Rules, Self::External, Self::Fit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Student => "student",
            Self::Rules => "rules",
            Self::External => "external",
            Self::Fit => "fit",
        }
    }
}

/// A distribution over a question's alternatives. The engine samples from it, so every mind gets
/// the same random draws.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub probs: PerOption,
    pub source: Source,
    /// The call that scored the first situation. The other situations' calls follow it.
    pub call: Option<CallId>,
    /// Whether the engine must use `probs` as they are. Otherwise it applies any `[base_rates]`.
    pub is_final: bool,
}

impl Answer {
    /// Makes an answer that came from no call. An external mind's answer is final.
    pub fn new(probs: PerOption, source: Source) -> Self {
        Self { probs, source, call: None, is_final: source == Source::External }
    }

    /// Answers in proportion to the weights that the world gives.
    #[inline]
    pub fn by_rules(question: &Question) -> Self {
        let source = if question.fit.is_some() { Source::Fit } else { Source::Rules };
        Self::new(normalised(PerOption::from_slice(&question.weights)), source)
    }
}

/// Scales weights so that they add up to 1.
#[inline]
pub fn normalised(mut weights: PerOption) -> PerOption {
    let total: f32 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    weights
}

/// Turns logits into probabilities.
pub fn softmax(mut logits: PerOption) -> PerOption {
    let top = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    logits.iter_mut().for_each(|logit| *logit = libm::expf(*logit - top));
    normalised(logits)
}

impl Catalog {
    /// Multiplies the probabilities of the `legal` options by any base rates among `cues`.
    pub fn apply_base_rates(&self, cues: &[CueId], legal: OptionSet, probs: &mut PerOption) {
        for factors in cues.iter().filter_map(|&cue| self.base_rates(cue)) {
            probs.iter_mut().zip(legal.iter()).for_each(|(prob, option)| *prob *= factors[option]);
            *probs = normalised(std::mem::take(probs));
        }
    }
}

/// A request for the words of an option that has been chosen, or for a story.
#[derive(Clone, Debug, PartialEq)]
pub struct LineRequest {
    pub agent: AgentId,
    /// Whether a narrator speaks. A narrator speaks for nobody, and its sentences show nothing of
    /// `agent`.
    pub is_narrator: bool,
    pub situation: Situation,
    pub conversation: ConversationId,
    pub decision: Option<DecisionId>,
    pub option: usize,
    /// The turns so far that had words. After one with none, no more are asked for, unless an
    /// external agent is in the conversation.
    pub said: Vec<SpokenTurn>,
    /// The most turns that may follow this one.
    pub turns_left: u32,
    /// When a budget cannot pay for every request, those with a lower rank come first.
    pub rank: u32,
}

impl LineRequest {
    /// Makes the request for an agent's first and only turn in a conversation.
    pub fn new(agent: AgentId, situation: Situation, conversation: ConversationId) -> Self {
        Self {
            agent,
            is_narrator: false,
            situation,
            conversation,
            decision: None,
            option: 0,
            said: Vec::new(),
            turns_left: 0,
            rank: 0,
        }
    }

    /// Returns the agent who speaks, or `None` for a narrator.
    pub fn speaker(&self) -> Option<AgentId> {
        (!self.is_narrator).then_some(self.agent)
    }
}

/// A question from outside the world, as in an interview. Its kind is in no catalog.
#[derive(Clone, Debug)]
pub struct Inquiry {
    pub agent: AgentId,
    pub kind: QuestionKind,
    pub situation: Situation,
}

/// An earlier turn of a conversation.
#[derive(Clone, Debug, PartialEq)]
pub struct SpokenTurn {
    pub speaker: AgentId,
    pub option: usize,
    pub text: Arc<str>,
    /// The values that the option's direction showed the speaker.
    pub number_values: NumberValues,
}

/// The words for a move.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    pub text: Arc<str>,
    /// For a story, the value that the model proposed for each of its numbers. For a judge, the
    /// probability of each rating, for one question after another.
    pub numbers: Vec<f64>,
    pub verdict: Option<Box<Verdict>>,
    /// The call that gave the line. An external agent's line has none.
    pub call: Option<CallId>,
}

impl Line {
    /// Makes a line that no model gave.
    pub fn of(text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// What a referee found an action to be.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// The index of the verb that fits, if any does.
    pub verb: Option<usize>,
    /// The sentence encoder's vector of the action. It is empty without an encoder.
    pub vector: Vec<i16>,
}

/// A line as a run's `utterances` table has it.
#[derive(Clone, Debug)]
pub struct RecordedLine {
    pub line: Line,
    /// The name of the move, which for an action is the referee's verb.
    pub option: String,
}

/// A tick's voiced lines, by the conversation and the decision of the request for each.
pub type RecordedLines = BTreeMap<(ConversationId, Option<DecisionId>), RecordedLine>;
