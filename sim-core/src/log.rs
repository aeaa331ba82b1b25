//! Everything that happened in one tick, in order.

use std::ops::Range;
use std::sync::Arc;

use bevy_ecs::resource::Resource;

use crate::components::memory::Memory;
use crate::ids::{
    AccountId, AgentId, CallId, ConversationId, DecisionId, EventKindId, InventionId, MetricId,
    MindId, PlaceId, QuestionId, RewardId,
};
use crate::question::{Answer, Line, LineRequest, PerOption, Question, Seat};

/// The record of one tick, from which the tables' rows are made.
#[derive(Resource, Debug, Default, PartialEq)]
pub struct TickLog {
    pub tick: u32,
    /// Whether the tables must sample the state at the end of this tick, whatever their schedule.
    pub wants_sample: bool,
    pub arrivals: Vec<AgentId>,
    /// For each founder in turn, whether the world supplied each attribute and did not sample it.
    /// It is empty after tick 0, and unless the catalog `records_sampled`.
    pub supplied: Vec<bool>,
    /// The first rule that could not be carried out while changes were applied. It stops the run.
    pub broken_rule: Option<String>,
    /// The ids of the places that were added.
    pub new_places: Range<usize>,
    pub visits: Vec<Visit>,
    pub decisions: Vec<DecisionRound>,
    pub calls: Vec<Call>,
    pub events: Vec<Event>,
    pub transfers: Vec<Transfer>,
    pub utterances: Vec<Utterance>,
    pub inventions: Vec<InventionRow>,
    pub memories: Vec<FormedMemory>,
    pub rewards: Vec<Reward>,
    pub metrics: Vec<Metric>,
}

/// One round of choices. Its lists are parallel, with one entry for each question.
#[derive(Debug, PartialEq)]
pub struct DecisionRound {
    pub kind: QuestionId,
    /// The id of the round's first decision. The others follow in order.
    pub first: DecisionId,
    pub questions: Vec<Question>,
    pub answers: Vec<Answer>,
    /// The alternative that was sampled from each answer.
    pub picks: Vec<usize>,
    /// The mind that each question was for. The list is empty in a world with no groups.
    pub minds: Vec<MindId>,
}

/// One of a round's choices.
#[derive(Clone, Copy)]
pub struct Decision<'a> {
    pub id: DecisionId,
    pub kind: QuestionId,
    pub question: &'a Question,
    pub answer: &'a Answer,
    pub pick: usize,
    pub mind: MindId,
}

impl Decision<'_> {
    /// Returns the model's call for the situation that was picked.
    pub fn call(&self) -> Option<CallId> {
        Some(CallId(self.answer.call?.0 + self.question.situation_index(self.pick) as u64))
    }
}

impl TickLog {
    pub fn each_decision(&self) -> impl Iterator<Item = Decision<'_>> {
        self.decisions_in(0..usize::MAX)
    }

    /// Returns the decisions at these positions among the tick's.
    pub fn decisions_in(&self, positions: Range<usize>) -> impl Iterator<Item = Decision<'_>> {
        let mut end = 0;
        self.decisions.iter().flat_map(move |round| {
            let start = end;
            end += round.picks.len();
            let own = positions.start.max(start) - start..positions.end.clamp(start, end) - start;
            own.map(move |at| Decision {
                id: DecisionId(round.first.0 + at as u64),
                kind: round.kind,
                question: &round.questions[at],
                answer: &round.answers[at],
                pick: round.picks[at],
                mind: round.minds.get(at).copied().unwrap_or_default(),
            })
        })
    }

    pub fn decision_count(&self) -> usize {
        self.decisions.iter().map(|round| round.picks.len()).sum()
    }
}

impl EventKindId {
    /// The engine logs these two kinds itself, so they are the first of every catalog's.
    pub const TIE_FORMED: Self = Self(0);
    pub const TIE_ENDED: Self = Self(1);
}

/// The kind of event, and the decision if any, that caused a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cause {
    pub event: EventKindId,
    pub decision: Option<DecisionId>,
}

impl Cause {
    pub fn of(event: impl Into<EventKindId>) -> Self {
        Self { event: event.into(), decision: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    pub kind: EventKindId,
    pub actor: AgentId,
    pub target: Option<AgentId>,
    pub amount: Option<f64>,
    /// The decision that caused the event.
    pub decision: Option<DecisionId>,
}

impl Event {
    pub fn of(kind: impl Into<EventKindId>, actor: AgentId) -> Self {
        Self { kind: kind.into(), actor, target: None, amount: None, decision: None }
    }

    pub fn between(
        kind: EventKindId,
        actor: AgentId,
        target: AgentId,
        decision: Option<DecisionId>,
    ) -> Self {
        Self { kind, actor, target: Some(target), amount: None, decision }
    }
}

/// An agent's arrival at a place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Visit {
    pub agent: AgentId,
    pub place: PlaceId,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(pub i64);

/// The payer or the payee of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Party {
    Agent(AgentId),
    Account(AccountId),
}

impl Party {
    pub fn agent(self) -> Option<AgentId> {
        if let Self::Agent(agent) = self { Some(agent) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub from: Party,
    pub to: Party,
    pub amount: Money,
    pub cause: Cause,
}

/// One turn of a conversation, with its words if it was voiced.
#[derive(Clone, Debug, PartialEq)]
pub struct Utterance {
    pub conversation: ConversationId,
    pub turn: u32,
    /// The speaker, or `None` for a narrator.
    pub speaker: Option<AgentId>,
    pub listener: Option<AgentId>,
    pub question: QuestionId,
    pub option: usize,
    pub decision: Option<DecisionId>,
    pub line: Option<Line>,
}

impl Utterance {
    /// Makes the utterance of a diary or a story, which has one turn and no listener.
    pub fn monologue(question: QuestionId, request: &LineRequest, line: Option<Line>) -> Self {
        let LineRequest { conversation, option, decision, .. } = *request;
        let speaker = request.speaker();
        Self { conversation, turn: 0, speaker, listener: None, question, option, decision, line }
    }
}

/// An action that has joined a repertoire.
#[derive(Debug, PartialEq)]
pub struct InventionRow {
    pub id: InventionId,
    /// The story that it was told in.
    pub story: QuestionId,
    /// The index of its verb among that story's options.
    pub option: usize,
    pub text: Arc<str>,
    pub inventor: AgentId,
    pub conversation: ConversationId,
    /// The invention that it took the place of, if the repertoire was full.
    pub replaced: Option<InventionId>,
}

#[derive(Debug, PartialEq)]
pub struct FormedMemory {
    pub agent: AgentId,
    pub memory: Memory,
}

#[derive(Debug, PartialEq)]
pub struct Reward {
    pub agent: AgentId,
    pub name: RewardId,
    /// The reward, or the reason that a judge gave none.
    pub value: Result<f64, &'static str>,
    /// The value before it was standardised, if it was.
    pub raw: Option<f64>,
    /// The agent's seat, if the reward is a game's payoff.
    pub seat: Option<Seat>,
}

#[derive(Debug, PartialEq)]
pub struct Metric {
    pub name: MetricId,
    /// The value, or `None` when there was nobody to measure.
    pub value: Option<f64>,
    /// Whether the value is a summary of fewer than half of the agents. No table has this.
    pub is_of_minority: bool,
}

impl Metric {
    /// Makes a measurement of the whole society.
    pub fn new(name: MetricId, value: Option<f64>) -> Self {
        Self { name, value, is_of_minority: false }
    }
}

/// A request that a mind made of a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub mind: MindId,
    pub purpose: CallPurpose,
    pub question: QuestionId,
    pub subject: CallSubject,
    pub exchange: Exchange,
    /// The audit's result, which is set on the first call of an audited decision.
    pub audit: Option<Audit>,
}

/// The agent and the decision that a call served. A synthetic case has neither.
pub type CallSubject = (Option<AgentId>, Option<DecisionId>);

/// The part of a call that only the model can give. A replay recomputes all else.
#[derive(Clone, Debug, PartialEq)]
pub struct Exchange {
    /// The number of the batch that the call was evaluated in. It counts from 0 for each mind in
    /// each tick.
    pub batch: u32,
    pub prompt: String,
    pub result: CallResult,
    /// The tokens evaluated for the call, less those that it shared with an earlier prompt of its
    /// batch.
    pub tokens: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallResult {
    /// The raw log-probability of each of the question's options, legal or not.
    Scores(Vec<f32>),
    /// Generated text. `finished` is false if a limit cut it short.
    Text { text: String, finished: bool },
    /// A sentence's vector from the encoder, rounded. A student's is shortened too.
    Vector(Vec<i16>),
}

/// Why a mind called the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallPurpose {
    /// The call scored a case of the panel, which a question is calibrated on.
    Panel,
    /// The call scored a case for the student to learn from.
    Lesson,
    /// The call scored a decision to measure the student's error.
    Audit,
    /// The call answered a decision for a focal agent, or for a mind with no budget.
    Choice,
    /// The call generated words.
    Speech,
    /// The call scored a judge's rating.
    Judgement,
    /// The call scored the kinds of an action for a referee, or of an example that calibrates it.
    Verdict,
    /// The call scored a text in a neutral situation, or that situation without the text.
    Reading,
    /// The call went to the sentence encoder.
    Encoding,
}

impl CallPurpose {
    pub const ALL: [Self; 9] = [
        Self::Panel,
        Self::Lesson,
        Self::Audit,
        Self::Choice,
        Self::Speech,
        Self::Judgement,
        Self::Verdict,
        Self::Reading,
        Self::Encoding,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Panel => "panel",
            Self::Lesson => "lesson",
            Self::Audit => "audit",
            Self::Choice => "choice",
            Self::Speech => "speech",
            Self::Judgement => "judgement",
            Self::Verdict => "verdict",
            Self::Reading => "reading",
            Self::Encoding => "encoding",
        }
    }
}

/// The student's answer to a decision before it learned the model's.
#[derive(Clone, Debug, PartialEq)]
pub struct Audit {
    pub student_probs: PerOption,
    /// The total variation distance between the student and the model.
    pub student_error: f32,
    /// The same distance for a baseline that always gives the model's average answer.
    pub average_error: f32,
}
