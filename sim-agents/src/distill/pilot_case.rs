//! One agent's situation from a pilot run, and the made-up variations of it that panels, lessons,
//! readings and probes use.

use std::sync::Arc;

use sim_core::{
    AgentId, Attribute, Catalog, CueEffect, CueId, Factor, Memory, MemoryDetail, MemoryKindId,
    NumberId, OptionSet, Persona, Personas, QuestionKind, Situation, SlotFiller, SlotOwner,
};

use super::passages::{Passage, TextSource};

/// One agent's situation, with the personas that its prompt needs.
#[derive(Clone)]
pub(crate) struct PilotCase {
    pub(crate) agent: AgentId,
    pub(crate) situation: Situation,
    /// The options that were open. The set is empty in a choice among people.
    pub(crate) legal: OptionSet,
    /// A person for a made-up memory to be about.
    pub(crate) bystander: AgentId,
    /// Everyone that the case mentions, as they were at the time. The bystander comes first.
    people_mentioned: Arc<Vec<(AgentId, Persona)>>,
}

impl PilotCase {
    pub(crate) fn new(
        agent: AgentId,
        situation: &Situation,
        legal: OptionSet,
        people: &dyn Personas,
        founders: usize,
    ) -> Self {
        let bystander = AgentId::from((agent.index() + 1) % founders);
        let remembered = situation.memories.iter().filter_map(|memory| memory.about);
        let mentioned = [bystander, agent].into_iter().chain(situation.other).chain(remembered);
        let people_mentioned =
            Arc::new(mentioned.map(|id| (id, people.persona(id).clone())).collect());
        Self { agent, situation: situation.clone(), legal, bystander, people_mentioned }
    }

    /// Returns the case with no steering. A steered panel would move the answers of agents who are
    /// not steered.
    pub(crate) fn unsteered(&self, catalog: &Catalog) -> Self {
        let mut case = self.clone();
        let steers =
            |cue: CueId| matches!(catalog.cues[cue.index()].effect, Some(CueEffect::Steer { .. }));
        case.situation.cues.retain(|cue| !steers(*cue));
        case
    }

    /// Returns the case with other cues.
    pub(crate) fn with_cues(&self, catalog: &Catalog, kind: &QuestionKind, cues: &[CueId]) -> Self {
        let mut case = self.clone();
        case.situation.cues = cues.into();
        case.set_numbers(catalog, kind, self.situation.number_values.all().into());
        case
    }

    pub(crate) fn set_numbers(
        &mut self,
        catalog: &Catalog,
        kind: &QuestionKind,
        values: Vec<(NumberId, f64)>,
    ) {
        let Situation { other, cues, number_values, .. } = &self.situation;
        let other = other.map(|other| self.persona(other));
        let filler = SlotFiller::new(catalog, self.persona(self.agent), other, number_values);
        self.situation.number_values = filler.number_values(kind, cues, values);
    }

    /// Returns the case without the factor, and then with it. For a cue, neither has the other cues
    /// of its group.
    pub(crate) fn contrast(
        &self,
        catalog: &Catalog,
        kind: &QuestionKind,
        factor: Factor,
    ) -> [Self; 2] {
        match factor {
            Factor::Cue(cue) => {
                let group = |cue: CueId| catalog.cues[cue.index()].group;
                let stays = |held: &CueId| {
                    *held != cue
                        && self.situation.cues.contains(held)
                        && (group(cue).is_none() || group(*held) != group(cue))
                };
                [false, true].map(|has_cue| {
                    let cues =
                        kind.cues.iter().filter(|&held| stays(held) || has_cue && *held == cue);
                    self.with_cues(catalog, kind, &cues.copied().collect::<Vec<_>>())
                })
            }
            Factor::Memory(memory) => self.memory_contrast(kind, memory, MemoryDetail::default()),
        }
    }

    fn memory_contrast(
        &self,
        kind: &QuestionKind,
        memory: MemoryKindId,
        detail: MemoryDetail,
    ) -> [Self; 2] {
        let mut without = self.situation.clone();
        without.retain_memories(|held| held.kind != memory);
        // The memory is the latest of those recalled or, without `recall`, the latest event.
        let is_event = kind.recall == 0;
        let history = usize::from(without.history);
        if is_event && history == kind.history {
            without.memories.remove(0);
            without.history -= 1;
        } else if !is_event && without.memories.len() - history == kind.recall {
            without.memories.remove(kind.recall - 1);
        }
        let about = without.other.or(Some(self.bystander));
        let mut with = without.clone();
        let place = with.memories.len() - if is_event { 0 } else { history };
        with.memories.insert(place, Memory::new(0, memory, about, detail));
        with.history += u8::from(is_event);
        [without, with].map(|situation| Self { situation, ..self.clone() })
    }

    /// Returns the neutral case that texts are read in: these people, with no written persona, cue,
    /// memory or words.
    pub(crate) fn neutral(&self, catalog: &Catalog, kind: &QuestionKind) -> Self {
        let mut case = self.with_cues(catalog, kind, &[]);
        case.situation.retain_memories(|_| false);
        case.situation.words = None;
        let written = catalog.attributes.iter().position(|found| found.name == Attribute::PERSONA);
        for (_, persona) in Arc::make_mut(&mut case.people_mentioned) {
            written.into_iter().for_each(|index| persona.attributes[index] = f64::NAN);
        }
        case
    }

    /// Returns this neutral case with a text from `source`, and then without it.
    pub(crate) fn reading(
        &self,
        catalog: &Catalog,
        kind: &QuestionKind,
        source: TextSource,
        passage: &Passage<'_>,
    ) -> [Self; 2] {
        let other = self.situation.other.unwrap_or(self.bystander);
        let with_factor = |factor| self.contrast(catalog, kind, factor)[1].clone();
        match source {
            TextSource::Label { number, factor } => {
                let without = factor.map_or(self.clone(), with_factor);
                let mut values = without.situation.number_values.all().to_vec();
                values.retain(|&(id, _)| id != number);
                values.push((number, passage.index as f64));
                let mut with = without.clone();
                with.set_numbers(catalog, kind, values);
                [with, without]
            }
            TextSource::Slot { owner, attribute, factor } => {
                let without = factor.map_or(self.clone(), with_factor);
                let mut with = without.clone();
                let person = if owner == SlotOwner::Me { self.agent } else { other };
                let people = Arc::make_mut(&mut with.people_mentioned).iter_mut();
                for (_, persona) in people.filter(|(id, _)| *id == person) {
                    persona.attributes[attribute.index()] = passage.index as f64;
                }
                [with, without]
            }
            TextSource::Quote => [Some(passage.text.into()), None].map(|quote| {
                let detail = MemoryDetail { quote, ..MemoryDetail::default() };
                let [_, with] = self.memory_contrast(kind, passage.index.into(), detail);
                with
            }),
            TextSource::Words => {
                let mut with = self.clone();
                with.situation.words = Some([(other, passage.text.into())].into());
                [with, self.clone()]
            }
        }
    }
}

impl Personas for PilotCase {
    fn persona(&self, agent: AgentId) -> &Persona {
        let found = self.people_mentioned.iter().find(|(id, _)| *id == agent);
        let (_, persona) = found.unwrap_or(&self.people_mentioned[0]);
        persona
    }
}
