//! The answers that a run recorded, which stand in for its model and its external minds in a replay.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::{Array, RecordBatch};
use sim_core::{CallResult, Exchange, PerOption};

use super::cursor::Cursor;
use crate::Error;
use crate::run::stored_run::StoredRun;

/// What a run's model answered.
pub struct RecordedCalls(Cursor);

impl RecordedCalls {
    /// Those of the ticks after `tick`.
    pub fn after(run: &StoredRun, tick: u32) -> Result<Self, Error> {
        let mut cursor = Cursor::new(run, "calls", tick + 1);
        cursor.skip(tick).map(|()| Self(cursor))
    }

    /// By the group whose mind made them. Ticks must be asked for in order.
    pub fn of_tick(&mut self, tick: u32) -> Result<BTreeMap<Option<String>, Vec<Exchange>>, Error> {
        let mut calls = BTreeMap::<_, Vec<_>>::new();
        while let Some(rows) = self.0.next(tick)? {
            for row in 0..rows.num_rows() {
                let (group, exchange) = exchange(&rows, row).ok_or_else(|| self.0.misshapen())?;
                calls.entry(group).or_default().push(exchange);
            }
        }
        Ok(calls)
    }
}

/// What another program answered in a run.
pub struct RecordedDecisions(Cursor);

impl RecordedDecisions {
    /// From about `tick` on.
    pub fn near(run: &StoredRun, tick: u32) -> Self {
        Self(Cursor::new(run, "decisions", tick).only(&["decision", "source", "probs"]))
    }

    /// By decision, up to this tick. Ticks must be asked for in order.
    pub fn until(&mut self, tick: u32) -> Result<BTreeMap<u64, PerOption>, Error> {
        let mut answers = BTreeMap::new();
        self.0.each(tick, |[decision, source, probs]| {
            if source.text()? == sim_core::Source::External.name() {
                let probs = probs.list()?.map(|prob| Some(prob.number()? as f32));
                answers.insert(decision.whole()? as u64, probs.collect::<Option<_>>()?);
            }
            Some(())
        })?;
        Ok(answers)
    }
}

fn exchange(rows: &RecordBatch, row: usize) -> Option<(Option<String>, Exchange)> {
    let column = |name| rows.column_by_name(name).filter(|column| column.is_valid(row));
    let number = |name| Some(column(name)?.as_primitive_opt::<Int32Type>()?.value(row) as u32);
    let text = |name| Some(column(name)?.as_string_opt::<i32>()?.value(row).to_owned());
    let result = match column("logprobs") {
        Some(lists) => {
            let scores = lists.as_list_opt::<i32>()?.value(row);
            CallResult::Scores(scores.as_primitive_opt::<Float32Type>()?.values().to_vec())
        }
        None => {
            let finished = column("finished")?.as_boolean_opt()?.value(row);
            CallResult::Text { text: text("text")?, finished }
        }
    };
    let (batch, tokens) = (number("batch")?, number("tokens")?);
    Some((text("group"), Exchange { batch, prompt: text("prompt")?, result, tokens }))
}
