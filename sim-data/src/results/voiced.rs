//! The table `voiced`, of words that were written for a run's moves after the fact, and whole
//! conversations with those words filled in.

use std::collections::BTreeMap;

use sim_core::{AgentId, ConversationId, DecisionId};

use super::new_files::NewFiles;
use crate::disk::files::file_names;
use crate::error::Error;
use crate::layout::VOICED;
use crate::parquet_writer::write_parquet_file;
use crate::read::scan::TableScan;
use crate::run::stored_run::StoredRun;
use crate::tables::builder::Columns;

/// A row of `utterances`, with any words that were written for it afterwards.
#[derive(Clone, Debug)]
pub struct LoggedTurn<Text = String> {
    pub tick: u32,
    pub conversation: u64,
    pub turn: u32,
    pub question: Text,
    pub speaker: Option<u32>,
    pub listener: Option<u32>,
    pub option: Text,
    pub decision: Option<u64>,
    pub text: Option<Text>,
    pub is_after_the_fact: bool,
}

impl LoggedTurn<&str> {
    fn owned(self) -> LoggedTurn {
        LoggedTurn {
            tick: self.tick,
            conversation: self.conversation,
            turn: self.turn,
            question: self.question.into(),
            speaker: self.speaker,
            listener: self.listener,
            option: self.option.into(),
            decision: self.decision,
            text: self.text.map(Into::into),
            is_after_the_fact: self.is_after_the_fact,
        }
    }
}

/// A turn that has just been given words.
pub struct VoicedTurn {
    pub turn: LoggedTurn,
    pub prompt: String,
}

impl StoredRun {
    /// Returns the names of the parts of `voiced`, from the earliest.
    fn voiced_parts(&self) -> Vec<String> {
        let mut names = file_names(&self.path.join(VOICED));
        names.retain(|name| name.starts_with("part-") && name.ends_with(".parquet"));
        names.sort_unstable();
        names
    }

    /// Returns the words that were written after the fact, by their decision.
    pub fn voiced(&self) -> Result<BTreeMap<u64, String>, Error> {
        let parts = self.voiced_parts().into_iter().map(|name| self.path.join(VOICED).join(name));
        let mut lines = BTreeMap::new();
        TableScan::of(parts.collect()).each(["decision", "text"], |[decision, text]| {
            if let Some((decision, text)) = decision.integer().zip(text.text()) {
                lines.entry(decision as u64).or_insert(text.into());
            }
        })?;
        Ok(lines)
    }

    /// Hands each of the `rows` of `utterances` to `take`, in order.
    pub fn each_turn(
        &self,
        rows: TableScan,
        mut take: impl FnMut(LoggedTurn<&str>),
    ) -> Result<(), Error> {
        let voiced = self.voiced()?;
        let columns = [
            "tick",
            "conversation",
            "turn",
            "question",
            "speaker",
            "listener",
            "move",
            "decision",
            "text",
        ];
        rows.each(
            columns,
            |[tick, id, turn, question, speaker, listener, option, decision, text]| {
                let decision = decision.integer().map(|id| id as u64);
                let later =
                    decision.and_then(|id| voiced.get(&id)).filter(|_| text.text().is_none());
                take(LoggedTurn {
                    tick: tick.id().unwrap_or(0),
                    conversation: id.integer().unwrap_or(0) as u64,
                    turn: turn.id().unwrap_or(0),
                    question: question.text().unwrap_or_default(),
                    speaker: speaker.id(),
                    listener: listener.id(),
                    option: option.text().unwrap_or_default(),
                    decision,
                    is_after_the_fact: later.is_some(),
                    text: later.map(String::as_str).or(text.text()),
                });
            },
        )
    }

    /// Returns the turns of each of these conversations that the run has, in order.
    pub fn conversations(
        &self,
        ids: impl IntoIterator<Item = u64>,
    ) -> Result<BTreeMap<u64, Vec<LoggedTurn>>, Error> {
        let mut conversations = BTreeMap::<u64, Vec<_>>::new();
        let rows =
            self.scan("utterances").among("conversation", ids.into_iter().map(|id| id as i64));
        self.each_turn(rows, |turn| {
            conversations.entry(turn.conversation).or_default().push(turn.owned());
        })?;
        Ok(conversations)
    }

    /// Starts a new part of `voiced`, so that a folder which cannot be written fails early.
    pub fn begin_voiced(&self) -> Result<NewFiles, Error> {
        NewFiles::in_folder(&self.path.join(VOICED))
    }

    /// Writes the part that [`begin_voiced`](Self::begin_voiced) started.
    pub fn add_voiced(
        &self,
        mut files: NewFiles,
        turns: &[VoicedTurn],
        model: &str,
    ) -> Result<(), Error> {
        let rows = Columns::of(turns)
            .add("tick", |row| row.turn.tick)
            .add("conversation", |row| ConversationId(row.turn.conversation))
            .add("turn", |row| row.turn.turn)
            .add("question", |row| row.turn.question.as_str())
            .add("speaker", |row| row.turn.speaker.map(AgentId))
            .add("listener", |row| row.turn.listener.map(AgentId))
            .add("move", |row| row.turn.option.as_str())
            .add("text", |row| row.turn.text.as_deref())
            .add("decision", |row| row.turn.decision.map(DecisionId))
            .add("after_the_fact", |_| true)
            .add("model", |_| model)
            .add("prompt", |row| row.prompt.as_str())
            .finish()?;
        let taken = self.voiced_parts();
        let names = (taken.len()..).map(|number| format!("part-{number:06}.parquet"));
        let name = names.into_iter().find(|name| !taken.contains(name)).unwrap_or_default();
        files.write_with(&name, |file| write_parquet_file(&rows, file))?;
        files.finish()
    }
}
