//! Runs a world in which another program answers for some agents, through lines of JSON.

use std::collections::BTreeMap;
use std::io::{BufRead, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use sim_data::{Manifest, RunFolder};
use sim_worlds::Failure;

use crate::error::Error;
use crate::memory_guard::MemoryGuard;
use crate::minds::external_api::{ExternalMind, ExternalQuestion, TickEnded};
use crate::minds::external_driver::ExternalAnswers;
use crate::minds::models::Models;
use crate::minds::observed_stats::ObservedStat;
use crate::run_spec::RunSpec;
use crate::simulation::Simulation;
use crate::summary::run_summary::RunSummary;
use crate::watcher::Watcher;

/// The version of the protocol. New keys do not change it.
const FORMAT: u32 = 1;
/// The most bytes that a reply may have for each question.
const REPLY_BYTES: u64 = 64;

/// The two streams that another program plays through.
pub struct PlayStreams<R, W> {
    /// The stream that the program's answers come from.
    pub input: R,
    /// The stream that its questions go to.
    pub output: W,
    /// Whether the questions have their prompts.
    pub has_prompts: bool,
}

impl RunSpec {
    /// Runs the world into the folder `out`. Another program answers for the agents in
    /// `mind.external`. The run is interrupted when either of the streams is closed.
    pub fn play(
        &self,
        out: &Path,
        mut streams: PlayStreams<impl BufRead + Send + 'static, impl Write + Send + 'static>,
        watcher: Arc<dyn Watcher>,
    ) -> Result<RunSummary, Error> {
        RunFolder::check(out)?;
        let models = self.begin_play(&mut streams, watcher.clone())?;
        self.start(out, models, Some(Box::new(streams)), watcher.as_ref())
    }

    /// Does the same as [`play`](Self::play), but makes no tables, which is faster.
    pub fn play_without_tables(
        &self,
        mut streams: PlayStreams<impl BufRead + Send + 'static, impl Write + Send + 'static>,
        watcher: Arc<dyn Watcher>,
    ) -> Result<(), Error> {
        let models = self.begin_play(&mut streams, watcher.clone())?;
        self.check_memory()?;
        self.pool.install(|| {
            let mut simulation = Simulation::new(self.world.clone(), self.seed)?;
            simulation.external =
                Some(ExternalAnswers::connect(Box::new(streams), &self.world, &simulation.engine));
            let manifest =
                Manifest::new(self.seed, self.world.agents(), self.source.is_first_format);
            self.begin_leg(&mut simulation, &manifest, &models, None)?;
            simulation.open()?;
            simulation.use_models(models);
            let mut memory = MemoryGuard::new(&simulation.engine.society());
            for tick in 1..=self.ticks {
                simulation.step_to_log()?;
                memory.check(&simulation.engine.society(), tick)?;
            }
            Ok(())
        })
    }

    /// Loads the models, and sends the description of the world.
    fn begin_play(
        &self,
        streams: &mut PlayStreams<impl BufRead, impl Write>,
        watcher: Arc<dyn Watcher>,
    ) -> Result<Models, Error> {
        let world = &self.world;
        let catalog = &self.world.catalog;
        if world.mind.external.is_empty() {
            let message = "name the agents to answer for, as with --set 'mind.external=[0,1]'";
            return Err(Error::Usage(message.into()));
        }
        let models = self.needed_models(watcher)?;
        let questions = catalog.questions.iter().filter(|kind| kind.is_choice()).map(|kind| {
            let options: Vec<_> = kind.options.iter().map(|option| &option.name).collect();
            json!({ "name": kind.name, "options": options, "among_people": kind.has_shortlist })
        });
        streams.send(
            "world",
            json!({
                "format": FORMAT,
                "name": world.name,
                "ticks": self.ticks,
                "agents": world.mind.external.iter().map(|agent| agent.0).collect::<Vec<_>>(),
                "questions": questions.collect::<Vec<_>>(),
                "longest_shortlist": catalog.longest_shortlist,
                "cues": catalog.cues.iter().map(|cue| &cue.name).collect::<Vec<_>>(),
                "memories": catalog.memories.iter().map(|kind| &kind.name).collect::<Vec<_>>(),
                "stats": ObservedStat::all(catalog),
                "numbers": catalog.numbers.iter().map(|number| &number.source).collect::<Vec<_>>(),
                "roles": catalog.roles,
                "rewards": catalog.rewards,
                "raw_rewards": world.life_reward_parts(),
                "usual_rewards": world.default_rewards().collect::<Vec<_>>(),
            }),
        )?;
        Ok(models)
    }
}

impl<R: BufRead, W: Write> PlayStreams<R, W> {
    /// Sends a line that has one object, with one key.
    fn send(&mut self, key: &str, value: impl Serialize) -> Result<(), Error> {
        let mut line =
            serde_json::to_vec(&BTreeMap::from([(key, value)])).map_err(|_| Error::Interrupted)?;
        line.push(b'\n');
        let sent = self.output.write_all(&line);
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

impl<R: BufRead + Send, W: Write + Send> ExternalMind for PlayStreams<R, W> {
    fn choose(&mut self, questions: &[ExternalQuestion]) -> Result<Vec<Option<Vec<f32>>>, Failure> {
        self.send("asked", questions)?;
        Ok(self.receive(questions)?)
    }

    fn reads_prompts(&self) -> bool {
        self.has_prompts
    }

    fn ended(&mut self, ended: &TickEnded) -> Result<(), Failure> {
        Ok(self.send("ended", ended)?)
    }
}
