//! The actions that agents have invented, who knows which, and how one agent learns from another.

use std::sync::Arc;

use bevy_ecs::component::Component;
use bevy_ecs::resource::Resource;
use bevy_ecs::system::{Res, SystemParamItem};
use sim_core::{
    Action, ActionQueue, AgentComponent, AgentId, AgentsMut, DecisionId, EngineBuilder, Event,
    EventKindId, InventionId, PlaceId, QuestionId, Saved,
};

use crate::compile::Compiler;
use crate::expr::{Verb, VerbArguments};

/// The most actions that an agent knows. The one that it learned or did longest ago goes first.
const MAX_KNOWN: usize = 12;

/// An action that a referee has accepted.
#[derive(Clone)]
pub(super) struct Invention {
    pub(super) id: InventionId,
    pub(super) story: QuestionId,
    pub(super) verb: usize,
    pub(super) text: Arc<str>,
    pub(super) inventor: AgentId,
    /// The person and the place that the text names.
    pub(super) person: Option<AgentId>,
    pub(super) place: Option<PlaceId>,
    /// The size that the referee gave it, from 0 to 1.
    pub(super) size: f64,
    pub(super) vector: Arc<[i16]>,
    pub(super) last_done: u32,
}

impl Invention {
    /// Returns the cosine of two actions' vectors, which is 1 for the same words and else 0 without
    /// an encoder.
    fn similarity(&self, other: &Self) -> f64 {
        let dot = |a: &[i16], b: &[i16]| {
            a.iter().zip(b).map(|(&a, &b)| i64::from(a) * i64::from(b)).sum::<i64>() as f64
        };
        let lengths = (dot(&self.vector, &self.vector) * dot(&other.vector, &other.vector)).sqrt();
        match self.text.eq_ignore_ascii_case(&other.text) {
            true => 1.0,
            false => dot(&self.vector, &other.vector) / lengths.max(1.0),
        }
    }
}

/// Every story's inventions, in order of id.
#[derive(Resource, Default)]
pub(super) struct Repertoire {
    inventions: Vec<Invention>,
    /// The number of inventions that there have ever been.
    count: u32,
}

impl Repertoire {
    pub(super) fn get(&self, id: InventionId) -> Option<&Invention> {
        self.position(id).map(|index| &self.inventions[index])
    }

    fn position(&self, id: InventionId) -> Option<usize> {
        self.inventions.binary_search_by_key(&id, |invention| invention.id).ok()
    }

    pub(super) fn of(&self, story: QuestionId) -> impl Iterator<Item = &Invention> {
        self.inventions.iter().filter(move |invention| invention.story == story)
    }

    /// Returns the invention of the same verb that is most like `new`, if any is at least `similar`.
    pub(super) fn duplicate_of(&self, new: &Invention, similar: f64) -> Option<InventionId> {
        let rivals = self.of(new.story).filter(|known| known.verb == new.verb);
        let scored = rivals.map(|known| (known.similarity(new), known.id));
        let (_, id) =
            scored.filter(|&(cosine, _)| cosine >= similar).max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(id)
    }

    /// Adds an invention, and keeps its story to `capacity`. Returns its id, and that of the one
    /// that it replaces.
    pub(super) fn add(
        &mut self,
        new: Invention,
        capacity: usize,
    ) -> (InventionId, Option<InventionId>) {
        let mut replaced = None;
        while self.of(new.story).count() >= capacity {
            replaced = self.of(new.story).min_by_key(|known| known.last_done).map(|known| known.id);
            self.inventions.retain(|known| Some(known.id) != replaced);
        }
        let id = InventionId(self.count);
        self.count += 1;
        self.inventions.push(Invention { id, ..new });
        (id, replaced)
    }

    pub(super) fn mark_done(&mut self, id: InventionId, tick: u32) {
        self.position(id).into_iter().for_each(|index| self.inventions[index].last_done = tick);
    }
}

/// The actions that an agent knows.
#[derive(Component, Default, PartialEq)]
pub(super) struct KnownActions {
    /// The latest that it learned or did is last. Some may have left the repertoire since.
    pub(super) inventions: Vec<InventionId>,
    /// The number of actions that it has put into words.
    pub(super) ideas: u32,
}

/// How an agent came to know an action. Each is a kind of event.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LearningWay {
    /// It thought of the action, first or not, or it did the action again.
    Inventing,
    TakingPart,
    Seeing,
    Hearing,
}

const WAY_NAMES: [&str; 4] =
    ["invented", "learned_taking_part", "learned_seeing", "learned_hearing"];

/// The kind of event of each [`LearningWay`].
#[derive(Resource, Clone, Copy)]
pub(super) struct LearningEvents([EventKindId; 4]);

impl LearningEvents {
    pub(super) fn compile(compiler: &mut Compiler<'_>) -> Self {
        let kinds = WAY_NAMES.map(|name| compiler.event_kind(name));
        compiler.events_with_targets.extend(&kinds[1..]);
        Self(kinds)
    }

    /// Adds the repertoire and what agents know of it, unless another story has.
    pub(super) fn build(self, engine: &mut EngineBuilder) {
        if engine.add_component::<KnownActions>() {
            engine.add_saved_resource(Repertoire::default());
            engine.add_resource(self);
        }
    }
}

/// An agent's learning of an action. It is logged unless the agent knew the action already.
#[derive(Clone, Copy)]
pub(super) struct Learning {
    pub(super) agent: AgentId,
    pub(super) teacher: AgentId,
    /// `None` stands for the teacher's latest that the agent does not know.
    pub(super) invention: Option<InventionId>,
    pub(super) way: LearningWay,
    pub(super) decision: Option<DecisionId>,
}

impl Action for Learning {
    type State = (
        AgentsMut<'static, 'static, KnownActions>,
        Res<'static, Repertoire>,
        Res<'static, LearningEvents>,
    );

    fn apply(
        (mut known, repertoire, events): SystemParamItem<Self::State>,
        queue: ActionQueue<'_, Self>,
    ) {
        let mut known = known.column();
        let is_kept = |id: &InventionId| repertoire.get(*id).is_some();
        queue.run(|Self { agent, teacher, invention, way, decision }, log| {
            if known.roster.is_gone(agent) || known.roster.is_gone(teacher) {
                return;
            }
            let is_news = |id: &InventionId| is_kept(id) && !known[agent].inventions.contains(id);
            let news = || known[teacher].inventions.iter().copied().rfind(is_news);
            let Some(id) = invention.or_else(news).filter(is_kept) else { return };
            if is_news(&id) {
                let target = (way != LearningWay::Inventing).then_some(teacher);
                let kind = events.0[way as usize];
                log.events.push(Event {
                    kind,
                    actor: agent,
                    target,
                    amount: Some(id.0.into()),
                    decision,
                });
            }
            let own = &mut known[agent].inventions;
            own.retain(|other| *other != id && is_kept(other));
            own.drain(..own.len().saturating_sub(MAX_KNOWN - 1));
            own.push(id);
        });
    }
}

pub(super) const VERBS: &[Verb] = &[Verb {
    name: "teach",
    needs_other: true,
    arguments: VerbArguments::None,
    act: |call, out| {
        out.act(Learning {
            agent: call.other,
            teacher: call.actor,
            invention: None,
            way: LearningWay::Hearing,
            decision: call.cause.decision,
        });
    },
}];

impl AgentComponent for KnownActions {}

impl Saved for KnownActions {
    const SECTION: &str = "known_actions";
    type Stored = (Vec<u32>, u32);

    fn store(&self) -> Self::Stored {
        (self.inventions.iter().map(|id| id.0).collect(), self.ideas)
    }

    fn load((inventions, ideas): Self::Stored) -> Self {
        Self { inventions: inventions.into_iter().map(InventionId).collect(), ideas }
    }
}

impl Saved for Repertoire {
    const SECTION: &str = "repertoire";
    type Stored =
        (Vec<(u32, u16, u16, String, u32, Option<u32>, Option<u32>, f64, Vec<i16>, u32)>, u32);

    fn store(&self) -> Self::Stored {
        let stored = |known: &Invention| {
            let Invention { id, story, verb, inventor, size, last_done, .. } = *known;
            let person = known.person.map(|person| person.0);
            let place = known.place.map(|place| place.0);
            let text = known.text.to_string();
            (
                id.0,
                story.0,
                verb as u16,
                text,
                inventor.0,
                person,
                place,
                size,
                known.vector.to_vec(),
                last_done,
            )
        };
        (self.inventions.iter().map(stored).collect(), self.count)
    }

    fn load((stored, count): Self::Stored) -> Self {
        let inventions = stored.into_iter().map(
            |(id, story, verb, text, inventor, person, place, size, vector, last_done)| Invention {
                id: InventionId(id),
                story: QuestionId(story),
                verb: verb.into(),
                text: text.into(),
                inventor: AgentId(inventor),
                person: person.map(AgentId),
                place: place.map(PlaceId),
                size,
                vector: vector.into(),
                last_done,
            },
        );
        Self { inventions: inventions.collect(), count }
    }
}
