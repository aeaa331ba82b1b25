//! Puts a stored run's conversations into words, from their logged moves. The words go in the run's
//! table `voiced`, and change nothing else.

mod past_move;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use rand::RngExt;
use serde::Serialize;
use sim_core::{Catalog, Readership, RngDomain, RngKey};
use sim_data::{LoggedTurn, ModelRecord, StoredRun, VoicedTurn};
use sim_llm::LanguageModel;
use sim_runner::{AgentNames, Error, Stage, Watcher};

use self::past_move::{PastMove, past_moves};
use crate::restored_run::RestoredRun;

/// The number of conversations in a sample, unless another is given.
const DEFAULT_SAMPLE: usize = 20;
/// A line that is cut short, or is in another language, is written up to this many times.
const ATTEMPTS: u32 = 4;
/// The number of conversations that are written together.
const BATCH: usize = 32;

/// Which of a run's conversations to voice.
#[derive(Default)]
pub struct Voicing {
    /// The id or the name of an agent who must be in them.
    pub agent: Option<String>,
    /// If there are any, these are the conversations.
    pub conversations: Vec<u64>,
    /// The most conversations, drawn at random.
    pub sample: Option<usize>,
    pub model: Option<String>,
    pub seed: u64,
    pub threads: Option<usize>,
}

/// The conversations that were asked for, with their words.
#[derive(Debug, Serialize)]
pub struct VoicedConversations {
    /// The number of lines that were written now.
    pub written: usize,
    /// The number of moves that the model gave no whole sentence for.
    pub unwritten: usize,
    pub turns: Vec<ShownTurn>,
}

#[derive(Debug, Serialize)]
pub struct ShownTurn {
    pub tick: u32,
    pub conversation: u64,
    pub speaker: String,
    pub r#move: String,
    pub text: Option<String>,
    pub after_the_fact: bool,
}

impl Voicing {
    /// Voices the run at `path`. A model is loaded only if some move lacks words.
    pub fn run(
        &self,
        path: &Path,
        watcher: Arc<dyn Watcher>,
    ) -> Result<VoicedConversations, Error> {
        self.run_with(
            path,
            |restored| restored.load_model(self.model.as_deref(), watcher.clone()),
            &*watcher,
        )
    }

    /// Does the same as [`run`](Self::run), but loads the model with the caller's function.
    pub fn run_with(
        &self,
        path: &Path,
        load: impl FnOnce(&RestoredRun) -> Result<Box<dyn LanguageModel>, Error>,
        watcher: &dyn Watcher,
    ) -> Result<VoicedConversations, Error> {
        let run = sim_runner::open_run(path)?;
        let names = AgentNames::read(&run)?;
        let agent = self.agent.as_deref().map(|agent| names.find(agent)).transpose()?;
        let restored = RestoredRun::at_tick(&run, run.manifest().tick, self.threads, watcher)?;
        let catalog = &restored.world.catalog;
        let ids = self.select(&run, agent, catalog)?;
        let mut conversations = run.conversations(ids.iter().copied())?;
        if let Some(id) = ids.iter().find(|id| !conversations.contains_key(id)) {
            return Err(Error::Usage(format!("the run's `utterances` have no conversation {id}")));
        }
        let lacks_words = |turn: &&LoggedTurn| {
            turn.text.is_none() && catalog.could_have_words(&turn.question, &turn.option)
        };
        let wanted: Vec<_> =
            conversations.values().flatten().filter(lacks_words).cloned().collect();
        let mut written = Vec::new();
        if !wanted.is_empty() {
            let files = run.begin_voiced()?;
            let moves = restored.pool.install(|| past_moves(&run, &wanted, watcher))?;
            let mut model = load(&restored)?;
            let mut all: Vec<_> = conversations.values_mut().collect();
            watcher.started(Stage::all_or_nothing("voicing", "conversation", all.len()));
            for (batch, index) in all.chunks_mut(BATCH).zip(0..) {
                watcher.ticked(index * BATCH as u32);
                self.write(batch, &moves, &mut *model, &mut written)?;
            }
            if !written.is_empty() {
                written.sort_by_key(|row| row.turn.decision);
                let model = ModelRecord::public_name(&sim_runner::model_record(&*model)).to_owned();
                run.add_voiced(files, &written, &model)?;
            }
        }
        let shown = |turn: LoggedTurn| ShownTurn {
            tick: turn.tick,
            conversation: turn.conversation,
            speaker: turn.speaker.map_or("Narrator", |agent| names.name(agent)).into(),
            r#move: turn.option,
            text: turn.text,
            after_the_fact: turn.is_after_the_fact,
        };
        let turns = conversations.into_values().flatten().map(shown).collect();
        Ok(VoicedConversations {
            written: written.len(),
            unwritten: wanted.len() - written.len(),
            turns,
        })
    }

    /// Returns the ids of the conversations to voice. Without an agent, diaries are not drawn.
    fn select(
        &self,
        run: &StoredRun,
        agent: Option<u32>,
        catalog: &Catalog,
    ) -> Result<Vec<u64>, Error> {
        if !self.conversations.is_empty() {
            return Ok(self.conversations.clone());
        }
        let limit =
            self.sample.unwrap_or(if agent.is_some() { usize::MAX } else { DEFAULT_SAMPLE });
        let is_public = |name: Option<&str>| {
            let kind = catalog.questions.iter().find(|kind| Some(&*kind.name) == name);
            kind.and_then(|kind| kind.voice.as_ref())
                .is_some_and(|voice| voice.readership == Readership::Many)
        };
        let mut drawn = BTreeSet::new();
        let columns = ["conversation", "question", "speaker", "listener", "move", "text"];
        run.scan("utterances").each(
            columns,
            |[id, question, speaker, listener, option, text]| {
                let is_wanted = match agent {
                    Some(_) => [speaker.id(), listener.id()].contains(&agent),
                    None => {
                        (listener.id().is_some() || is_public(question.text()))
                            && text.text().is_none()
                    }
                };
                let names = question.text().zip(option.text());
                if is_wanted
                    && names.is_some_and(|(question, option)| {
                        catalog.could_have_words(question, option)
                    })
                {
                    let id = id.integer().unwrap_or(0) as u64;
                    drawn.insert((
                        xxhash_rust::xxh3::xxh3_64_with_seed(&id.to_le_bytes(), self.seed),
                        id,
                    ));
                    if drawn.len() > limit {
                        drawn.pop_last();
                    }
                }
            },
        )?;
        if drawn.is_empty() {
            let problem = if agent.is_some() {
                "this agent was in no conversation"
            } else {
                "no conversation lacks words"
            };
            return Err(Error::Usage(format!("there is nothing to voice: {problem}")));
        }
        Ok(drawn.into_iter().map(|(_, id)| id).collect())
    }

    /// Writes the missing lines of these conversations, a turn of each at a time.
    fn write(
        &self,
        conversations: &mut [&mut Vec<LoggedTurn>],
        moves: &BTreeMap<u64, PastMove>,
        model: &mut dyn LanguageModel,
        written: &mut Vec<VoicedTurn>,
    ) -> Result<(), Error> {
        let longest = conversations.iter().map(|turns| turns.len()).max().unwrap_or(0);
        for (index, attempt) in
            (0..longest).flat_map(|index| (0..ATTEMPTS).map(move |attempt| (index, attempt)))
        {
            let mut waiting = Vec::new();
            let mut requests = Vec::new();
            for turns in conversations.iter_mut().filter(|turns| index < turns.len()) {
                let (earlier, later) = turns.split_at_mut(index);
                let turn = &mut later[0];
                let past = turn
                    .decision
                    .filter(|_| turn.text.is_none())
                    .and_then(|id| Some((id, moves.get(&id)?)));
                if let Some((decision, past)) = past {
                    let domain = RngDomain::new("voice").and(&decision.to_string());
                    let seed =
                        RngKey::new(self.seed, domain, turn.tick).round(attempt).stream().random();
                    requests.push(past.request(earlier, seed));
                    waiting.push(turn);
                }
            }
            if requests.is_empty() {
                continue;
            }
            for ((turn, request), line) in
                waiting.into_iter().zip(&requests).zip(model.generate(&requests)?)
            {
                turn.text = sim_agents::spoken(&request.prompt, &line.text, line.finished);
                if turn.text.is_some() {
                    turn.is_after_the_fact = true;
                    written.push(VoicedTurn {
                        turn: turn.clone(),
                        prompt: model.render(&request.prompt),
                    });
                }
            }
        }
        Ok(())
    }
}
