//! Picks the moments that tell a life: its milestones, its own words, its weightiest memories, and
//! what befell it only once or twice.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use sim_data::StoredRun;
use sim_runner::{Error, Roster};

use super::life::Life;
use crate::sampling::{Named, Sample, entry};

/// A kind of event that befalls someone no more often than this is worth a line.
const RARE: usize = 2;

#[derive(Clone, Debug, Serialize)]
pub struct Moment {
    pub tick: u32,
    pub sort: Sort,
    /// Of the event or the memory, or the move.
    pub kind: String,
    /// Whom it concerns.
    pub other: Option<u32>,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    /// An event of a fixed kind, in our words.
    Milestone,
    /// An event of the world's own, by its name.
    Event,
    /// The model's words, to someone.
    Said,
    /// The world file's sentence.
    Memory,
    /// The model's words, to nobody.
    Diary,
}

/// What might be told of one life.
struct Draft {
    /// Each kind's count, and its first few with their rows.
    events: Named<(u64, Vec<(i64, Moment)>)>,
    /// By kind, so that a common one leaves room for the rest.
    milestones: Named<Option<Sample<Moment>>>,
    memories: Named<Option<(f64, Sample<Moment>)>>,
    /// Said, and written.
    words: [Sample<Moment>; 2],
}

/// Fills in each life's story and counts. `lives` is sorted by agent.
pub(super) fn tell(
    run: &StoredRun,
    roster: &Roster,
    lives: &mut [Life],
    lines: usize,
) -> Result<(), Error> {
    let agents: Vec<u32> = lives.iter().map(|life| life.agent).collect();
    let mut places = vec![None; roster.count() as usize];
    agents.iter().enumerate().for_each(|(at, &agent)| places[agent as usize] = Some(at as u32));
    let place = |agent: Option<u32>| Some((*places.get(agent? as usize)?)? as usize);
    let draft = |_| {
        let (events, milestones, memories) = Default::default();
        Draft { events, milestones, memories, words: [(); 2].map(|()| Sample::new(lines / 4)) }
    };
    let (mut drafts, mut row): (Vec<Draft>, i64) = (agents.iter().map(draft).collect(), 0);

    run.scan("events").each(
        ["tick", "kind", "actor", "target", "amount", "decision"],
        |[tick, kind, actor, target, amount, decision]| {
            let (tick, kind) = (tick.id().unwrap_or(0), kind.text().unwrap_or(""));
            row += 1;
            for (me, other, is_actor) in
                [(actor.id(), target.id(), true), (target.id(), actor.id(), false)]
            {
                let Some(at) = place(me) else { continue };
                let name = other.map(|other| roster.name(other));
                let moment = |sort, text| Moment { tick, sort, kind: kind.into(), other, text };
                let text = milestone(
                    kind,
                    is_actor,
                    name.unwrap_or("someone"),
                    amount.number().unwrap_or(0.0),
                );
                if is_actor {
                    let (count, first) = entry(&mut drafts[at].events, kind);
                    *count += 1;
                    if first.len() < RARE && !sim_core::EngineEvent::NAMES.contains(&kind) {
                        let with = name.map(|name| format!(", with {name}")).unwrap_or_default();
                        let how =
                            if decision.whole().is_some() { "Chose" } else { "Had the event" };
                        let text = format!("{how} “{}”{with}.", kind.replace('_', " "));
                        first.push((row, moment(Sort::Event, text)));
                    }
                    lives[at].left =
                        lives[at].left.or(matches!(kind, "death" | "departure").then_some(tick));
                }
                if let Some(text) = text {
                    let sample = entry(&mut drafts[at].milestones, kind)
                        .get_or_insert_with(|| Sample::new(lines / 4));
                    sample.offer(row, || moment(Sort::Milestone, text));
                }
            }
        },
    )?;

    let memories = run.scan("memories").among("agent", agents.iter().copied());
    let columns = ["tick", "agent", "kind", "about", "importance", "text"];
    memories.each(columns, |[tick, agent, kind, about, importance, text]| {
        let (Some(at), Some(kind)) = (place(agent.id()), kind.text()) else { return };
        let new = || (importance.number().unwrap_or(0.0), Sample::new(lines / 20));
        (row, lives[at].memories) = (row + 1, lives[at].memories + 1);
        entry(&mut drafts[at].memories, kind).get_or_insert_with(new).1.offer(row, || Moment {
            tick: tick.id().unwrap_or(0),
            sort: Sort::Memory,
            kind: kind.into(),
            other: about.id(),
            text: text.text().unwrap_or("").into(),
        });
    })?;

    let utterances = run.scan("utterances").among("speaker", agents.iter().copied());
    utterances.each(
        ["tick", "speaker", "listener", "move", "text"],
        |[tick, speaker, listener, act, text]| {
            let (Some(at), Some(text)) = (place(speaker.id()), text.text()) else { return };
            let (sort, text) = match listener.id() {
                Some(other) => (Sort::Said, format!("To {}: “{text}”", roster.name(other))),
                None => (Sort::Diary, format!("“{text}”")),
            };
            (row, lives[at].lines) = (row + 1, lives[at].lines + 1);
            let (tick, kind) = (tick.id().unwrap_or(0), act.text().unwrap_or("").into());
            let moment = || Moment { tick, sort, kind, other: listener.id(), text };
            drafts[at].words[usize::from(sort == Sort::Diary)].offer(row, moment);
        },
    )?;

    for (life, draft) in lives.iter_mut().zip(drafts) {
        life.events = draft.events.iter().map(|(kind, its)| (kind.clone(), its.0)).collect();
        life.events.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        life.story = draft.story(lines);
    }
    Ok(())
}

impl Draft {
    fn story(self, lines: usize) -> Vec<Moment> {
        let milestones = self.milestones.into_values().flatten();
        let mut story: Vec<Moment> =
            milestones.chain(self.words).flat_map(Sample::into_vec).collect();
        // What has a milestone, or was said, needs no memory of it too.
        let told: BTreeSet<_> = story.iter().map(|moment| (moment.tick, moment.other)).collect();
        let mut memories: Vec<_> = self.memories.into_values().flatten().collect();
        memories.sort_by(|a, b| b.0.total_cmp(&a.0));
        let memories = memories.into_iter().flat_map(|(_, sample)| sample.into_vec());
        let untold = memories.filter(|memory| !told.contains(&(memory.tick, memory.other)));
        story.extend(untold.take(lines.saturating_sub(story.len()).max(lines / 4)));

        let ticks: BTreeSet<u32> = story.iter().map(|moment| moment.tick).collect();
        let rare = self.events.into_values().filter(|(count, _)| *count <= RARE as u64);
        let rare = rare.flat_map(|(_, first)| first).filter(|event| !ticks.contains(&event.1.tick));
        story.extend(rare.take(lines / 8).collect::<BTreeMap<_, _>>().into_values());
        story.sort_by_key(|moment| {
            (moment.tick, matches!(&*moment.kind, "death" | "departure"), moment.sort)
        });
        story.dedup_by(|a, b| (a.tick, &a.text) == (b.tick, &b.text));
        story
    }
}

fn milestone(kind: &str, is_actor: bool, other: &str, amount: f64) -> Option<String> {
    Some(match (kind, is_actor) {
        ("birth", true) => format!("Was born to {other}."),
        ("became_parent", true) => format!("Became a parent of {other}."),
        ("arrival", true) => "Moved here.".into(),
        ("death", true) => "Died.".into(),
        ("departure", true) => "Moved away.".into(),
        ("bereaved", true) => format!("Lost {other}."),
        ("inheritance", true) => format!("Inherited {amount} from {other}."),
        ("coupled", _) => format!("Became a couple with {other}."),
        ("breakup", _) => format!("Split up with {other}."),
        ("marriage", _) => format!("Married {other}."),
        ("divorce", _) => format!("Divorced {other}."),
        ("moved_out", true) => "Set up a household.".into(),
        ("hired", true) => "Was hired.".into(),
        ("promoted", true) => format!("Was promoted to rank {amount}."),
        ("laid_off", true) => "Was laid off.".into(),
        ("left_job", true) => "Left a job.".into(),
        ("written_off", true) => format!("Never got back the {amount} that {other} owed."),
        ("written_off", false) => format!("Never repaid {amount} to {other}."),
        _ => return None,
    })
}
