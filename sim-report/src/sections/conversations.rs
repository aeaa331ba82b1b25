//! Counts a run's conversations, diary entries and stories, and keeps a sample of each.

use serde::Serialize;
use sim_data::{LoggedTurn, StoredRun};
use sim_runner::{AgentNames, Dialogue, DialogueTurn, Error, keep_latest_dialogues};

use crate::sampling::HashSample;

/// The index of conversations with words, in the arrays that have one item for each sort.
const VOICED: usize = 0;
/// The index of conversations that have moves but no words.
const UNVOICED: usize = 1;
/// The index of diary entries and stories, which have no listener.
const MONOLOGUE: usize = 2;
/// The most conversations of each sort that are kept.
const MAX_KEPT: [usize; 3] = [600, 200, 400];

#[derive(Serialize)]
pub(super) struct ConversationsSection {
    pub(super) conversations: u64,
    pub(super) turns: u64,
    pub(super) voiced_turns: u64,
    /// The number of conversations of each sort.
    totals: [u64; 3],
    /// A sample of each sort.
    kept: [Vec<SampledConversation>; 3],
    /// The latest conversations with words, for the run's summary.
    #[serde(skip)]
    pub(super) latest: Vec<Dialogue>,
}

#[derive(Serialize)]
struct SampledConversation {
    tick: u32,
    conversation: i64,
    question: String,
    turns: Vec<SampledTurn>,
}

#[derive(Serialize)]
struct SampledTurn {
    /// The speaker, or `None` for a narrator.
    agent: Option<u32>,
    name: String,
    listener: Option<String>,
    r#move: String,
    text: Option<String>,
    after_the_fact: bool,
}

impl ConversationsSection {
    pub(super) fn read(run: &StoredRun, agent_names: &AgentNames) -> Result<Self, Error> {
        let mut samples = MAX_KEPT.map(HashSample::<SampledConversation>::new);
        let mut totals = [0; 3];
        let mut turns = 0;
        let mut voiced_turns = 0;
        let mut latest = Vec::<Dialogue>::new();
        run.each_turn(run.scan("utterances"), |row| {
            let LoggedTurn { tick, turn, speaker, listener, option, text, .. } = row;
            let id = row.conversation as i64;
            let live = text.filter(|_| !row.is_after_the_fact);
            let sort = match (listener, text) {
                (None, None) => return,
                (None, Some(_)) => MONOLOGUE,
                (Some(_), None) => UNVOICED,
                (Some(_), Some(_)) => VOICED,
            };
            turns += u64::from(sort != MONOLOGUE);
            voiced_turns += u64::from(sort == VOICED && live.is_some());
            let name = speaker.map_or("Narrator", |agent| agent_names.name(agent));
            if turn == 0 {
                totals[sort] += 1;
                samples[sort].offer(id, || SampledConversation {
                    tick,
                    conversation: id,
                    question: row.question.into(),
                    turns: Vec::new(),
                });
            }
            if let Some(sampled) = samples.iter_mut().find_map(|sample| sample.get_mut(id)) {
                sampled.turns.push(SampledTurn {
                    agent: speaker,
                    name: name.into(),
                    listener: listener.map(|agent| agent_names.name(agent).into()),
                    r#move: option.into(),
                    text: text.map(Into::into),
                    after_the_fact: row.is_after_the_fact,
                });
            }
            if let Some(text) = live {
                if latest.last().is_some_and(|last| last.tick < tick) {
                    keep_latest_dialogues(&mut latest);
                }
                let index = latest
                    .binary_search_by_key(&(id as u64), |dialogue| dialogue.conversation)
                    .unwrap_or_else(|index| {
                        latest.insert(
                            index,
                            Dialogue { tick, conversation: id as u64, turns: Vec::new() },
                        );
                        index
                    });
                latest[index].turns.push(DialogueTurn {
                    speaker: name.into(),
                    r#move: option.into(),
                    text: text.into(),
                });
            }
        })?;
        keep_latest_dialogues(&mut latest);
        let conversations = totals[VOICED] + totals[UNVOICED];
        let kept = samples.map(HashSample::into_vec);
        Ok(Self { conversations, turns, voiced_turns, totals, kept, latest })
    }
}
