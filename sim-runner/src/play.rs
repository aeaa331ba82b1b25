//! Runs a world in which another program answers for some agents, through lines of JSON.

use std::io::{BufRead, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use sim_data::RunFolder;
use sim_worlds::Failure;

use crate::error::Error;
use crate::minds::external_api::{ExternalMind, ExternalQuestion, TickEnded};
use crate::run_spec::RunSpec;
use crate::summary::run_summary::RunSummary;
use crate::watcher::Watcher;

/// The version of the protocol. New keys do not change it.
const FORMAT: u32 = 1;
/// The most bytes that a reply may have for each question.
const REPLY_BYTES: u64 = 64;

impl RunSpec {
    /// Runs the world into the folder `out`. The questions of the agents in `mind.external` go to
    /// `output`, and their answers come from `input`. The run is interrupted when either is closed.
    pub fn play(
        &self,
        out: &Path,
        (input, output): (impl BufRead + Send + 'static, impl Write + Send + 'static),
        watcher: Arc<dyn Watcher>,
    ) -> Result<RunSummary, Error> {
        let world = &self.world;
        let catalog = &self.world.catalog;
        if world.mind.external.is_empty() {
            let message = "name the agents to answer for, as with --set 'mind.external=[0,1]'";
            return Err(Error::Usage(message.into()));
        }
        RunFolder::check(out)?;
        let mut mind = JsonLinesMind { input, output };
        let models = self.needed_models(watcher.clone())?;
        let questions = catalog.questions.iter().filter(|kind| kind.is_choice()).map(|kind| {
            let options: Vec<_> = kind.options.iter().map(|option| &option.name).collect();
            json!({ "name": kind.name, "options": options, "among_people": kind.among_people })
        });
        mind.send(&json!({ "world": {
            "format": FORMAT,
            "name": world.name,
            "agents": world.mind.external.iter().map(|agent| agent.0).collect::<Vec<_>>(),
            "questions": questions.collect::<Vec<_>>(),
            "longest_shortlist": catalog.longest_shortlist,
            "cues": catalog.cues.iter().map(|cue| &cue.name).collect::<Vec<_>>(),
            "memories": catalog.memories.iter().map(|kind| &kind.name).collect::<Vec<_>>(),
            "roles": catalog.roles,
            "rewards": catalog.rewards,
            "usual_rewards": world.default_rewards().collect::<Vec<_>>(),
        }}))?;
        self.start(out, models, Some(Box::new(mind)), watcher.as_ref())
    }
}

/// An external mind that writes each question as JSON, and reads the picks that come back.
struct JsonLinesMind<R, W> {
    input: R,
    output: W,
}

impl<R: BufRead, W: Write> JsonLinesMind<R, W> {
    fn send(&mut self, message: &Value) -> Result<(), Error> {
        let sent = self.output.write_all(format!("{message}\n").as_bytes());
        sent.and_then(|()| self.output.flush()).map_err(|_| Error::Interrupted)
    }

    fn receive(&mut self, questions: &[ExternalQuestion]) -> Result<Vec<Option<Vec<f32>>>, Error> {
        let mut line = Vec::new();
        let count = questions.len();
        let read =
            self.input.by_ref().take(REPLY_BYTES * (count as u64 + 1)).read_until(b'\n', &mut line);
        if !read.is_ok_and(|bytes| bytes > 0) {
            return Err(Error::Interrupted);
        }
        let picks = serde_json::from_slice::<Vec<Option<usize>>>(&line).ok();
        let picks = picks.filter(|picks| picks.len() == count).ok_or_else(|| {
            Error::Usage(format!(
                "a reply must be one line with a JSON list of {count} numbers or nulls"
            ))
        })?;
        let certain = |question: &ExternalQuestion, pick: usize| match &question.legal {
            legal if legal.contains(&pick) => {
                Ok(legal.iter().map(|&option| f32::from(option == pick)).collect())
            }
            legal => Err(Error::Usage(format!(
                "the reply has {pick} for agent {}, which is not among the legal {legal:?}",
                question.agent
            ))),
        };
        questions
            .iter()
            .zip(picks)
            .map(|(question, pick)| pick.map(|pick| certain(question, pick)).transpose())
            .collect()
    }
}

impl<R: BufRead + Send, W: Write + Send> ExternalMind for JsonLinesMind<R, W> {
    fn choose(&mut self, questions: &[ExternalQuestion]) -> Result<Vec<Option<Vec<f32>>>, Failure> {
        self.send(&json!({ "asked": questions }))?;
        Ok(self.receive(questions)?)
    }

    fn ended(&mut self, ended: &TickEnded) -> Result<(), Failure> {
        Ok(self.send(&json!({ "ended": ended }))?)
    }
}
