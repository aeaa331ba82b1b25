//! Conversations, diaries and stories: how many there were, and some of them.

use serde::Serialize;
use sim_data::StoredRun;
use sim_runner::{Dialogue, Error, Roster, Turn, keep_latest};

use crate::sampling::Sample;

/// The most that are kept: of conversations with words, of those without, and of diaries and stories.
const KEPT: [usize; 3] = [600, 200, 400];

#[derive(Serialize)]
pub(super) struct Talk {
    pub(super) conversations: u64,
    pub(super) turns: u64,
    pub(super) voiced_turns: u64,
    /// How many there are of each of the three sorts.
    totals: [u64; 3],
    kept: [Vec<Exchange>; 3],
    #[serde(skip)]
    latest: Vec<Dialogue>,
}

#[derive(Serialize)]
struct Exchange {
    tick: u32,
    conversation: i64,
    question: String,
    turns: Vec<Said>,
}

#[derive(Serialize)]
struct Said {
    /// A narrator is nobody.
    agent: Option<u32>,
    name: String,
    listener: Option<String>,
    r#move: String,
    text: Option<String>,
}

impl Talk {
    pub(super) fn read(run: &StoredRun, roster: &Roster) -> Result<Self, Error> {
        let (mut samples, mut totals) = (KEPT.map(Sample::<Exchange>::new), [0; 3]);
        let (mut turns, mut voiced_turns, mut latest) = (0, 0, Vec::<Dialogue>::new());
        let columns =
            ["tick", "conversation", "turn", "question", "speaker", "listener", "move", "text"];
        run.scan("utterances").each(
            columns,
            |[tick, id, turn, question, speaker, listener, act, text]| {
                let (tick, id, text) =
                    (tick.id().unwrap_or(0), id.whole().unwrap_or(0), text.text());
                let sort = match (listener.id(), text) {
                    (None, None) => return,
                    (None, Some(_)) => 2,
                    (Some(_), text) => usize::from(text.is_none()),
                };
                turns += u64::from(sort < 2);
                voiced_turns += u64::from(sort == 0);
                let name = speaker.id().map_or("Narrator", |agent| roster.name(agent));
                let act = act.text().unwrap_or("");
                if turn.whole() == Some(0) {
                    totals[sort] += 1;
                    let question = || question.text().unwrap_or("").into();
                    samples[sort].offer(id, || Exchange {
                        tick,
                        conversation: id,
                        question: question(),
                        turns: Vec::new(),
                    });
                }
                if let Some(exchange) = samples.iter_mut().find_map(|sample| sample.get_mut(id)) {
                    exchange.turns.push(Said {
                        agent: speaker.id(),
                        name: name.into(),
                        listener: listener.id().map(|agent| roster.name(agent).into()),
                        r#move: act.into(),
                        text: text.map(Into::into),
                    });
                }
                if let Some(text) = text {
                    if latest.last().is_some_and(|last| last.tick < tick) {
                        keep_latest(&mut latest);
                    }
                    let at = latest
                        .binary_search_by_key(&(id as u64), |it| it.conversation)
                        .unwrap_or_else(|at| {
                            latest.insert(
                                at,
                                Dialogue { tick, conversation: id as u64, turns: Vec::new() },
                            );
                            at
                        });
                    latest[at].turns.push(Turn {
                        speaker: name.into(),
                        r#move: act.into(),
                        text: text.into(),
                    });
                }
            },
        )?;
        keep_latest(&mut latest);
        let (conversations, kept) = (totals[0] + totals[1], samples.map(Sample::into_vec));
        Ok(Self { conversations, turns, voiced_turns, totals, kept, latest })
    }

    pub(super) fn latest(&self) -> Vec<Dialogue> {
        self.latest.clone()
    }
}
