//! Everything that happened in one tick, in order.

use crate::{
    AgentId, Answer, CallId, ConversationId, DecisionId, EventKindId, Line, Memory, MetricId,
    Question, QuestionId, RewardId, Shares,
};

#[derive(Debug, Default, PartialEq)]
pub struct TickLog {
    pub tick: u32,
    pub decisions: Vec<Decisions>,
    pub calls: Vec<Call>,
    pub events: Vec<Event>,
    pub utterances: Vec<Utterance>,
    pub memories: Vec<Remembered>,
    pub rewards: Vec<Reward>,
    pub metrics: Vec<Metric>,
}

/// One round of choices. The three lists run in step.
#[derive(Debug, PartialEq)]
pub struct Decisions {
    pub kind: QuestionId,
    pub first: DecisionId,
    pub questions: Vec<Question>,
    pub answers: Vec<Answer>,
    /// The alternative that the dice picked.
    pub picks: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    pub kind: EventKindId,
    pub actor: AgentId,
    pub target: Option<AgentId>,
    pub amount: Option<f64>,
    /// The choice that caused it.
    pub decision: Option<DecisionId>,
}

impl Event {
    pub fn between(
        kind: EventKindId,
        actor: AgentId,
        target: AgentId,
        decision: Option<DecisionId>,
    ) -> Self {
        Self { kind, actor, target: Some(target), amount: None, decision }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Utterance {
    pub conversation: ConversationId,
    pub turn: u32,
    pub speaker: AgentId,
    pub listener: AgentId,
    pub question: QuestionId,
    pub option: usize,
    pub decision: DecisionId,
    pub line: Option<Line>,
}

#[derive(Debug, PartialEq)]
pub struct Remembered {
    pub agent: AgentId,
    pub memory: Memory,
}

#[derive(Debug, PartialEq)]
pub struct Reward {
    pub agent: AgentId,
    pub name: RewardId,
    pub value: f64,
}

#[derive(Debug, PartialEq)]
pub struct Metric {
    pub name: MetricId,
    /// `None` when there was nobody to measure.
    pub value: Option<f64>,
}

/// A request that a mind made of a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub purpose: CallPurpose,
    pub question: QuestionId,
    /// Whom and which decision it served. `None` for a synthetic case.
    pub subject: Option<(AgentId, DecisionId)>,
    pub exchange: Exchange,
    /// Set on the first call of an audited decision.
    pub audit: Option<Audit>,
}

/// The part of a call that only the model can give. A replay recomputes all else.
#[derive(Clone, Debug, PartialEq)]
pub struct Exchange {
    /// Calls that were evaluated together have the same number. It counts from 0 in each tick.
    pub batch: u32,
    pub prompt: String,
    pub result: CallResult,
    /// The tokens evaluated for it, less those that an earlier prompt of its batch shared.
    pub tokens: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallResult {
    /// The raw log-probability of each of the question's options, legal or not.
    Scores(Vec<f32>),
    /// `finished` is false if a limit cut it short.
    Text { text: String, finished: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallPurpose {
    Panel,
    Lesson,
    Audit,
    Choice,
    Speech,
}

impl CallPurpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Panel => "panel",
            Self::Lesson => "lesson",
            Self::Audit => "audit",
            Self::Choice => "choice",
            Self::Speech => "speech",
        }
    }
}

/// The student's answer to a decision before it learned the model's.
#[derive(Clone, Debug, PartialEq)]
pub struct Audit {
    pub student_probs: Shares,
    /// The total variation distance between the student and the model.
    pub student_error: f32,
    /// The same for always giving the model's average answer.
    pub average_error: f32,
}
