//! Runs a world in which another program answers for some agents, through lines of JSON.

use std::collections::BTreeMap;
use std::io::{BufRead, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sim_data::{Manifest, RunFolder};
use sim_worlds::Failure;

use crate::error::Error;
use crate::memory_guard::MemoryGuard;
use crate::minds::external_api::{ExternalMind, ExternalQuestion, TickEnded};
use crate::minds::external_driver::{ExternalAnswers, MAX_WORDS_LENGTH};
use crate::minds::models::Models;
use crate::minds::observed_stats::ObservedStat;
use crate::run_spec::RunSpec;
use crate::simulation::Simulation;
use crate::summary::run_summary::RunSummary;
use crate::watcher::Watcher;

/// The version of the protocol. New keys do not change it.
const FORMAT: u32 = 1;
/// The most bytes that a reply may have for each question. JSON can take 12 for a character.
const REPLY_BYTES: u64 = 64 + 12 * MAX_WORDS_LENGTH as u64;

/// The reply to one question.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum PlayedAction {
    Plain(usize),
    Spoken { action: usize, text: String },
}

/// A program that plays through two streams.
struct PlayingProgram<R, W> {
    streams: PlayStreams<R, W>,
    /// The words that came with this tick's actions, by decision.
    words: BTreeMap<u64, String>,
}

impl<R, W> From<PlayStreams<R, W>> for Box<PlayingProgram<R, W>> {
    fn from(streams: PlayStreams<R, W>) -> Self {
        Box::new(PlayingProgram { streams, words: BTreeMap::new() })
    }
}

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
        self.start(out, models, Some(Box::<PlayingProgram<_, _>>::from(streams)), watcher.as_ref())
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
            simulation.external = Some(ExternalAnswers::connect(
                Box::<PlayingProgram<_, _>>::from(streams),
                &self.world,
                &simulation.engine,
            ));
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
}

impl<R: BufRead, W> PlayingProgram<R, W> {
    fn receive(&mut self, questions: &[ExternalQuestion]) -> Result<Vec<Option<Vec<f32>>>, Error> {
        let mut line = Vec::new();
        let count = questions.len();
        let mut input = self.streams.input.by_ref().take(REPLY_BYTES * (count as u64 + 1));
        if !input.read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0) {
            return Err(Error::Interrupted);
        }
        let picks = serde_json::from_slice::<Vec<Option<PlayedAction>>>(&line).ok();
        let picks = picks.filter(|picks| picks.len() == count).ok_or_else(|| {
            Error::Usage(format!(
                "a reply must be one line with a JSON list of {count} numbers or nulls; to add words \
                 of up to {MAX_WORDS_LENGTH} characters, write {{\"action\": N, \"text\": \"...\"}} for a number"
            ))
        })?;
        let answer = |(question, pick): (_, Option<_>)| {
            pick.map(|pick| self.take(question, pick)).transpose()
        };
        questions.iter().zip(picks).map(answer).collect()
    }

    /// Checks an action and keeps its words. Returns the weights that make it certain.
    fn take(&mut self, question: &ExternalQuestion, pick: PlayedAction) -> Result<Vec<f32>, Error> {
        let ExternalQuestion { legal, speaks, agent, decision, .. } = question;
        let (PlayedAction::Plain(action) | PlayedAction::Spoken { action, .. }) = pick;
        let refuse = |problem: String| {
            Err(Error::Usage(format!("the reply has {action} for agent {agent}, {problem}")))
        };
        if !legal.contains(&action) {
            return refuse(format!("which is not among the legal {legal:?}"));
        }
        if let PlayedAction::Spoken { text, .. } = pick {
            if !speaks.contains(&action) {
                return refuse(format!("with words, and only these actions take any: {speaks:?}"));
            } else if text.chars().count() > MAX_WORDS_LENGTH {
                return refuse(format!("with words of over {MAX_WORDS_LENGTH} characters"));
            }
            self.words.insert(*decision, text);
        }
        Ok(legal.iter().map(|&option| f32::from(option == action)).collect())
    }
}

impl<R: BufRead + Send, W: Write + Send> ExternalMind for PlayingProgram<R, W> {
    fn choose(&mut self, questions: &[ExternalQuestion]) -> Result<Vec<Option<Vec<f32>>>, Failure> {
        self.streams.send("asked", questions)?;
        Ok(self.receive(questions)?)
    }

    fn words(&mut self, decision: u64) -> Option<String> {
        self.words.get(&decision).cloned()
    }

    fn reads_prompts(&self) -> bool {
        self.streams.has_prompts
    }

    fn ended(&mut self, ended: &TickEnded) -> Result<(), Failure> {
        self.words.clear();
        Ok(self.streams.send("ended", ended)?)
    }
}
