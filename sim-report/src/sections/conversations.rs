//! Counts a run's conversations, diary entries and stories, and keeps a sample of each.

use serde::Serialize;
use sim_data::StoredRun;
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
        let columns = [
            "tick",
            "conversation",
            "turn",
            "question",
            "speaker",
            "listener",
            "move",
            "text",
            "decision",
        ];
        let voiced = run.voiced()?;
        run.scan("utterances").each(
            columns,
            |[tick, id, turn, question, speaker, listener, move_name, text, decision]| {
                let tick = tick.id().unwrap_or(0);
                let id = id.integer().unwrap_or(0);
                let live = text.text();
                let later = decision.integer().and_then(|id| voiced.get(&(id as u64)));
                let text = live.or(later.map(String::as_str));
                let sort = match (listener.id(), text) {
                    (None, None) => return,
                    (None, Some(_)) => MONOLOGUE,
                    (Some(_), None) => UNVOICED,
                    (Some(_), Some(_)) => VOICED,
                };
                turns += u64::from(sort != MONOLOGUE);
                voiced_turns += u64::from(sort == VOICED && live.is_some());
                let name = speaker.id().map_or("Narrator", |agent| agent_names.name(agent));
                let move_name = move_name.text().unwrap_or("");
                if turn.integer() == Some(0) {
                    totals[sort] += 1;
                    let question = || question.text().unwrap_or("").into();
                    samples[sort].offer(id, || SampledConversation {
                        tick,
                        conversation: id,
                        question: question(),
                        turns: Vec::new(),
                    });
                }
                if let Some(sampled) = samples.iter_mut().find_map(|sample| sample.get_mut(id)) {
                    sampled.turns.push(SampledTurn {
                        agent: speaker.id(),
                        name: name.into(),
                        listener: listener.id().map(|agent| agent_names.name(agent).into()),
                        r#move: move_name.into(),
                        text: text.map(Into::into),
                        after_the_fact: text != live,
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
                        r#move: move_name.into(),
                        text: text.into(),
                    });
                }
            },
        )?;
        keep_latest_dialogues(&mut latest);
        let conversations = totals[VOICED] + totals[UNVOICED];
        let kept = samples.map(HashSample::into_vec);
        Ok(Self { conversations, turns, voiced_turns, totals, kept, latest })
    }
}
