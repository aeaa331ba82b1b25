//! Reads back what a run's minds did in each tick: their calls, their answers and their words.

use sim_core::{
    AgentId, Answer, Audit, Call, CallId, CallPurpose, CallResult, Catalog, ConversationId,
    DecisionId, Exchange, Line, MindId, PerOption, RecordedLine, RecordedLines, Source,
};

use super::cell::Cell;
use super::cursor::TableCursor;
use crate::error::Error;
use crate::run::stored_run::StoredRun;

const CALL_COLUMNS: [&str; 15] = [
    "call",
    "purpose",
    "question",
    "group",
    "agent",
    "decision",
    "batch",
    "prompt",
    "tokens",
    "logprobs",
    "text",
    "finished",
    "student_probs",
    "student_error",
    "average_error",
];

/// A reader of `calls`, `decisions` and `utterances`. Each must be asked for its ticks in order.
pub struct RecordedTicks {
    calls: TableCursor,
    /// The `vector` column of `calls`, which a run that 0.1.0 began lacks.
    vectors: Option<TableCursor>,
    decisions: TableCursor,
    utterances: TableCursor,
}

impl RecordedTicks {
    /// Starts after `tick`. A caller that trusts the rows sets `verified`, so that each part's
    /// checksum is checked.
    pub fn after(run: &StoredRun, tick: u32, verified: bool) -> Self {
        let cursor = |table, columns| {
            TableCursor::new(run, table, tick + 1).only(columns).verifying(verified)
        };
        Self {
            calls: cursor("calls", &CALL_COLUMNS[..]),
            vectors: (!run.manifest().is_first_format()).then(|| cursor("calls", &["vector"])),
            decisions: cursor("decisions", &["decision", "source", "probs", "call"]),
            utterances: cursor("utterances", &["conversation", "decision", "move", "text", "call"]),
        }
    }

    /// Returns a tick's calls. `catalog` is that of the world that the tick ran in.
    pub fn calls(&mut self, tick: u32, catalog: &Catalog) -> Result<Vec<Call>, Error> {
        let mut vectors = Vec::new();
        if let Some(cursor) = &mut self.vectors {
            each_in_tick(cursor, tick, |[vector]| {
                let value = |value: Cell<'_>| value.integer()?.try_into().ok();
                vectors.push(vector.list().and_then(|values| values.map(value).collect()));
                Some(())
            })?;
        }
        let mut vectors = vectors.into_iter();
        let mut calls = Vec::new();
        each_in_tick(&mut self.calls, tick, |cells| {
            calls.push(call(cells, vectors.next().flatten(), catalog)?);
            Some(())
        })?;
        Ok(calls)
    }

    /// Returns a tick's answers, in order. They are final, and have the calls that their rows have.
    pub fn answers(&mut self, tick: u32) -> Result<Vec<(DecisionId, Answer)>, Error> {
        let mut answers = Vec::new();
        each_in_tick(&mut self.decisions, tick, |[decision, source, probs, call]| {
            let name = source.text()?;
            let source = Source::ALL.into_iter().find(|source| source.name() == name)?;
            let call = call.integer().map(|call| CallId(call as u64));
            let answer = Answer { is_final: true, call, ..Answer::new(floats(probs)?, source) };
            answers.push((DecisionId(decision.integer()? as u64), answer));
            Some(())
        })?;
        Ok(answers)
    }

    /// Returns the words of a tick's voiced utterances. A story's numbers are only in its call.
    pub fn lines(&mut self, tick: u32) -> Result<RecordedLines, Error> {
        let mut lines = RecordedLines::new();
        each_in_tick(
            &mut self.utterances,
            tick,
            |[conversation, decision, option, text, call]| {
                if let Some(text) = text.text() {
                    let call = call.integer().map(|id| CallId(id as u64));
                    let key =
                        (ConversationId(conversation.integer()? as u64), decision_id(decision));
                    let line = Line { call, ..Line::of(text) };
                    lines.insert(key, RecordedLine { line, option: option.text()?.into() });
                }
                Some(())
            },
        )?;
        Ok(lines)
    }
}

fn each_in_tick<const N: usize>(
    cursor: &mut TableCursor,
    tick: u32,
    visit: impl FnMut([Cell<'_>; N]) -> Option<()>,
) -> Result<(), Error> {
    cursor.skip(tick - 1)?;
    cursor.each(tick, visit)
}

fn call(
    cells: [Cell<'_>; CALL_COLUMNS.len()],
    vector: Option<Vec<i16>>,
    catalog: &Catalog,
) -> Option<Call> {
    let [id, purpose, question, group, agent, decision, rest @ ..] = cells;
    let [batch, prompt, tokens, logprobs, text, finished, audit @ ..] = rest;
    let [student_probs, student_error, average_error] = audit;
    let result = match (floats(logprobs), vector) {
        (Some(scores), _) => CallResult::Scores(scores.into_vec()),
        (_, Some(vector)) => CallResult::Vector(vector),
        _ => CallResult::Text { text: text.text()?.into(), finished: finished.boolean()? },
    };
    let audit = match floats(student_probs) {
        Some(student_probs) => Some(Audit {
            student_probs,
            student_error: student_error.number()? as f32,
            average_error: average_error.number()? as f32,
        }),
        None => None,
    };
    let mind = match group.text() {
        Some(name) => MindId::from(1 + catalog.groups.iter().position(|group| group == name)?),
        None => MindId::default(),
    };
    let purpose = purpose.text()?;
    let question = question.text()?;
    Some(Call {
        id: CallId(id.integer()? as u64),
        mind,
        purpose: CallPurpose::ALL.into_iter().find(|known| known.name() == purpose)?,
        question: catalog.questions.iter().position(|kind| kind.name == question)?.into(),
        subject: (agent.id().map(AgentId), decision_id(decision)),
        exchange: Exchange {
            batch: batch.id()?,
            prompt: prompt.text()?.into(),
            result,
            tokens: tokens.id()?,
        },
        audit,
    })
}

fn decision_id(cell: Cell<'_>) -> Option<DecisionId> {
    cell.integer().map(|id| DecisionId(id as u64))
}

fn floats(cell: Cell<'_>) -> Option<PerOption> {
    cell.list()?.map(|value| Some(value.number()? as f32)).collect()
}
