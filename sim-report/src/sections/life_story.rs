//! Picks the entries of a life story: the person's milestones, their own words, their most
//! important memories, and the events that happened to them only once or twice.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use sim_data::{LoggedTurn, StoredRun};
use sim_runner::{AgentNames, Error};
use sim_worlds::EngineEvent;

use crate::name_map::{NameMap, entry};
use crate::sampling::HashSample;

/// A kind of event is rare, and worth a line, if it happens to a person at most this many times.
const MAX_RARE_COUNT: usize = 2;

/// One line of a life story.
#[derive(Clone, Debug, Serialize)]
pub struct StoryEntry {
    pub tick: u32,
    pub sort: StorySort,
    /// The kind of the event or the memory, or the name of the move.
    pub kind: String,
    /// The other person involved.
    pub other: Option<u32>,
    pub text: String,
}

/// Where an entry of a life story comes from, and so who wrote its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StorySort {
    /// An event of a built-in kind, in this module's words.
    Milestone,
    /// An event that the world file defines, shown by its name.
    Event,
    /// The model's words, said to someone.
    Said,
    /// A memory, in the world file's words.
    Memory,
    /// The model's words, with no listener.
    Diary,
}

/// A person's story, with the totals that were counted while reading it.
pub(super) struct LifeStory {
    pub(super) entries: Vec<StoryEntry>,
    /// The tick at which the person died or moved away.
    pub(super) left: Option<u32>,
    /// How often the person was the actor of each kind of event, with the most common first.
    pub(super) event_counts: Vec<(String, u64)>,
    pub(super) memory_count: u64,
    /// The number of things that the person said or wrote in words.
    pub(super) line_count: u64,
}

/// The entries that one story may include, before the final selection.
struct StoryDraft {
    /// The count of each kind of event, and its first few entries with their row numbers.
    events: NameMap<(u64, Vec<(i64, StoryEntry)>)>,
    /// A sample of each kind of milestone, so that a common kind leaves room for the others.
    milestones: NameMap<Option<HashSample<StoryEntry>>>,
    /// The importance of the first memory of each kind, and a sample of that kind.
    memories: NameMap<Option<(f64, HashSample<StoryEntry>)>>,
    said: HashSample<StoryEntry>,
    diary: HashSample<StoryEntry>,
    left: Option<u32>,
    memory_count: u64,
    line_count: u64,
}

/// Reads the story of each of `agents`, in the same order. Each has about `max_lines` at most.
pub(super) fn read_stories(
    run: &StoredRun,
    agent_names: &AgentNames,
    agents: &[u32],
    max_lines: usize,
) -> Result<Vec<LifeStory>, Error> {
    let mut indices = vec![None; agent_names.count() as usize];
    for (index, &agent) in agents.iter().enumerate() {
        indices[agent as usize] = Some(index as u32);
    }
    let index_of = |agent: Option<u32>| Some((*indices.get(agent? as usize)?)? as usize);
    let mut drafts: Vec<_> = agents.iter().map(|_| StoryDraft::new(max_lines)).collect();
    // Rows are numbered through all three tables, and the samples use the numbers as ids.
    let mut row: i64 = 0;

    let actions = ActionTexts::read(run)?;
    let columns = ["tick", "kind", "actor", "target", "amount", "decision"];
    run.scan("events").each(columns, |[tick, kind, actor, target, amount, decision]| {
        let tick = tick.id().unwrap_or(0);
        let kind = kind.text().unwrap_or("");
        row += 1;
        for (person, other, is_actor) in
            [(actor.id(), target.id(), true), (target.id(), actor.id(), false)]
        {
            let Some(index) = index_of(person) else { continue };
            let draft = &mut drafts[index];
            let amount = amount.number().unwrap_or(0.0);
            let name = other.map(|other| agent_names.name(other));
            let new_entry = |sort, text| StoryEntry { tick, sort, kind: kind.into(), other, text };
            if is_actor {
                let (count, earliest) = entry(&mut draft.events, kind);
                *count += 1;
                if earliest.len() < MAX_RARE_COUNT && !EngineEvent::NAMES.contains(&kind) {
                    let text = actions.describe(kind, name, amount).unwrap_or_else(|| {
                        let with = name.map(|name| format!(", with {name}")).unwrap_or_default();
                        let verb =
                            if decision.integer().is_some() { "Chose" } else { "Had the event" };
                        format!("{verb} “{}”{with}.", kind.replace('_', " "))
                    });
                    earliest.push((row, new_entry(StorySort::Event, text)));
                }
                draft.left = draft.left.or(is_exit(kind).then_some(tick));
            }
            let milestone = match is_actor && actions.stories.contains(kind) {
                true => actions.describe(kind, name, amount),
                false => milestone_text(kind, is_actor, name.unwrap_or("someone"), amount),
            };
            if let Some(text) = milestone {
                let sample = entry(&mut draft.milestones, kind)
                    .get_or_insert_with(|| HashSample::new(max_lines / 4));
                sample.offer(row, || new_entry(StorySort::Milestone, text));
            }
        }
    })?;

    let memories = run.scan("memories").among("agent", agents.iter().copied());
    let columns = ["tick", "agent", "kind", "about", "importance", "text"];
    memories.each(columns, |[tick, agent, kind, about, importance, text]| {
        let (Some(index), Some(kind)) = (index_of(agent.id()), kind.text()) else { return };
        let draft = &mut drafts[index];
        row += 1;
        draft.memory_count += 1;
        let new_kind = || (importance.number().unwrap_or(0.0), HashSample::new(max_lines / 20));
        let (_, sample) = entry(&mut draft.memories, kind).get_or_insert_with(new_kind);
        sample.offer(row, || StoryEntry {
            tick: tick.id().unwrap_or(0),
            sort: StorySort::Memory,
            kind: kind.into(),
            other: about.id(),
            text: text.text().unwrap_or("").into(),
        });
    })?;

    let utterances = run.scan("utterances").among("speaker", agents.iter().copied());
    run.each_turn(utterances, |turn| {
        let LoggedTurn { tick, speaker, listener: other, text, .. } = turn;
        let (Some(index), Some(text)) = (index_of(speaker), text) else { return };
        let note = if turn.is_after_the_fact { " (written after the fact)" } else { "" };
        let draft = &mut drafts[index];
        row += 1;
        draft.line_count += 1;
        let (sort, text) = match other {
            Some(other) => {
                (StorySort::Said, format!("To {}: “{text}”{note}", agent_names.name(other)))
            }
            None => (StorySort::Diary, format!("“{text}”{note}")),
        };
        let kind = turn.option.into();
        let sample = if sort == StorySort::Diary { &mut draft.diary } else { &mut draft.said };
        sample.offer(row, || StoryEntry { tick, sort, kind, other, text });
    })?;

    Ok(drafts.into_iter().map(|draft| draft.finish(max_lines)).collect())
}

impl StoryDraft {
    fn new(max_lines: usize) -> Self {
        Self {
            events: NameMap::default(),
            milestones: NameMap::default(),
            memories: NameMap::default(),
            said: HashSample::new(max_lines / 4),
            diary: HashSample::new(max_lines / 4),
            left: None,
            memory_count: 0,
            line_count: 0,
        }
    }

    /// Selects the entries: milestones and words first, then memories, then rare events.
    fn finish(self, max_lines: usize) -> LifeStory {
        let mut event_counts: Vec<_> =
            self.events.iter().map(|(kind, &(count, _))| (kind.clone(), count)).collect();
        event_counts.sort_by_key(|&(_, count)| Reverse(count));

        let samples = self.milestones.into_values().flatten().chain([self.said, self.diary]);
        let mut entries: Vec<StoryEntry> = samples.flat_map(HashSample::into_vec).collect();
        // A memory is skipped if a milestone or a line has the same tick and the same other person.
        let told: BTreeSet<_> = entries.iter().map(|entry| (entry.tick, entry.other)).collect();
        let mut memories: Vec<_> = self.memories.into_values().flatten().collect();
        memories.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let memories = memories.into_iter().flat_map(|(_, sample)| sample.into_vec());
        let untold = memories.filter(|memory| !told.contains(&(memory.tick, memory.other)));
        entries.extend(untold.take(max_lines.saturating_sub(entries.len()).max(max_lines / 4)));

        let ticks: BTreeSet<u32> = entries.iter().map(|entry| entry.tick).collect();
        let rare = self
            .events
            .into_values()
            .filter(|&(count, _)| count <= MAX_RARE_COUNT as u64)
            .flat_map(|(_, earliest)| earliest)
            .filter(|(_, event)| !ticks.contains(&event.tick));
        entries.extend(rare.take(max_lines / 8).collect::<BTreeMap<_, _>>().into_values());
        entries.sort_by_key(|entry| (entry.tick, is_exit(&entry.kind), entry.sort));
        // An action's milestone quotes the line that first put it into words.
        entries
            .dedup_by(|later, first| later.tick == first.tick && first.text.ends_with(&later.text));
        LifeStory {
            entries,
            left: self.left,
            event_counts,
            memory_count: self.memory_count,
            line_count: self.line_count,
        }
    }
}

/// The words of a run's inventions, and the stories that have any.
#[derive(Default)]
struct ActionTexts {
    stories: BTreeSet<String>,
    texts: BTreeMap<u32, String>,
}

impl ActionTexts {
    fn read(run: &StoredRun) -> Result<Self, Error> {
        let mut actions = Self::default();
        run.scan("inventions").each(["invention", "story", "text"], |[id, story, text]| {
            actions.stories.extend(story.text().map(Into::into));
            actions.texts.extend(id.id().zip(text.text().map(Into::into)));
        })?;
        Ok(actions)
    }

    /// Describes an event of an open action from its actor's side. Its `amount` is the invention.
    fn describe(&self, kind: &str, other: Option<&str>, amount: f64) -> Option<String> {
        let is_story_with =
            |suffix| kind.strip_suffix(suffix).is_some_and(|story| self.stories.contains(story));
        let other = other.unwrap_or("someone");
        let opening = match kind {
            "invented" => "Had an idea".into(),
            "learned_taking_part" => format!("Took part in what {other} did"),
            "learned_seeing" => format!("Saw what {other} did"),
            "learned_hearing" => format!("Heard an idea from {other}"),
            _ if is_story_with("") => "Acted on an idea".into(),
            _ if is_story_with("_failed") => "Could not act on an idea".into(),
            _ if is_story_with("_nothing") => return Some("Found nothing to do.".into()),
            _ => return None,
        };
        Some(format!("{opening}: “{}”", self.texts.get(&(amount as u32))?))
    }
}

fn is_exit(kind: &str) -> bool {
    matches!(kind, "death" | "departure")
}

/// Describes an event from its actor's or its target's side, if it is a milestone for that person.
fn milestone_text(kind: &str, is_actor: bool, other: &str, amount: f64) -> Option<String> {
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
