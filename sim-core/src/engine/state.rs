//! Saves the engine's state between two ticks as a snapshot's sections, and restores it from them.
//!
//! Each component and each saved resource has a section of its own. One that is missing leaves the
//! state as it is in a new run, so a new plugin needs no migration.

use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use serde::{Deserialize, Serialize};

use crate::components::AgentComponent;
use crate::components::memory::Memories;
use crate::components::persona::Persona;
use crate::ids::AgentId;
use crate::parallel;
use crate::resources::archive::Archive;
use crate::resources::numbers::AgentNumbers;
use crate::resources::roster::Roster;
use crate::rng::AgentKey;
use crate::sections::{Saved, SectionError, Sections};
use crate::society::SocietyView;
use crate::society::access::{AgentsMut, column, with_param};
use crate::society::membership::spawn;

/// The section that lists every agent who is not archived, in order of id. The components' sections
/// are lists in the same order.
const AGENTS: &str = "agents";

/// What every agent has in every world.
#[derive(Serialize, Deserialize)]
struct StoredAgent<Name, Attributes> {
    name: Name,
    key: u64,
    arrived: u32,
    is_gone: bool,
    attributes: Attributes,
    stats: Vec<f64>,
    picks: Vec<Option<u8>>,
}

/// The functions that save and restore one section.
#[derive(Clone, Copy)]
pub(super) struct SectionCodec {
    name: &'static str,
    is_component: bool,
    /// Saves the section, given the rows in order of id.
    save: fn(&World, &[usize], &mut Sections),
    restore: fn(&mut World, &mut Sections) -> Result<(), SectionError>,
}

impl SectionCodec {
    pub(super) fn of_component<T: AgentComponent>() -> Self {
        Self {
            name: T::SECTION,
            is_component: true,
            save: |world, rows, sections| {
                let values = column::<T>(world);
                if values.iter().any(|value| *value != T::default()) {
                    sections.put_list(
                        T::SECTION,
                        T::VERSION,
                        rows.iter().map(|&row| values[row].store()),
                    );
                }
            },
            restore: |world, sections| {
                with_param::<AgentsMut<T>, _>(world, |mut agents| {
                    let mut values = agents.column().values.iter_mut();
                    sections.take_list(T::SECTION, T::VERSION, |stored| {
                        if let Some(value) = values.next() {
                            *value = T::load(stored);
                        }
                    })
                })
            },
        }
    }

    pub(super) fn of_resource<R: Resource<Mutability = Mutable> + Saved>() -> Self {
        Self {
            name: R::SECTION,
            is_component: false,
            save: |world, _, sections| {
                sections.put_value(R::SECTION, R::VERSION, &world.resource::<R>().store());
            },
            restore: |world, sections| {
                if let Some(stored) = sections.take_value(R::SECTION, R::VERSION)? {
                    *world.resource_mut::<R>() = R::load(stored);
                }
                Ok(())
            },
        }
    }
}

#[derive(Resource, Default)]
pub(super) struct SectionCodecs(Vec<SectionCodec>);

impl SectionCodecs {
    /// Adds a section, and returns whether it is new.
    pub(super) fn add(&mut self, codec: SectionCodec) -> bool {
        let is_new = self.0.iter().all(|known| known.name != codec.name);
        self.0.extend(is_new.then_some(codec));
        is_new
    }
}

pub(super) fn save(world: &World, sections: &mut Sections) {
    let rows = world.resource::<Roster>().rows_by_id();
    let savers = world.resource::<SectionCodecs>().0.iter().map(|codec| codec.save);
    let saved = parallel::map(savers.chain([save_agents as _]).collect(), |save| {
        let mut part = Sections::default();
        save(world, &rows, &mut part);
        part
    });
    saved.into_iter().for_each(|part| sections.append(part));
}

fn save_agents(world: &World, rows: &[usize], sections: &mut Sections) {
    let society = SocietyView::of(world);
    let numbers = world.resource::<AgentNumbers>();
    let arrived = society.arrival_ticks();
    let stored = |&row: &usize| {
        let agent = society.roster.by_row()[row];
        let Persona { name, key, attributes } = society.persona(agent);
        StoredAgent {
            name,
            key: key.0,
            arrived: arrived(agent),
            is_gone: society.is_gone(agent),
            attributes,
            stats: numbers.stats.iter().map(|column| column[row]).collect(),
            picks: numbers.picks.iter().map(|column| column.get(row)?.checked_sub(1)).collect(),
        }
    };
    sections.put_list(AGENTS, 1, rows.iter().map(&stored));
}

/// Fills a world that has no agents from the sections that its plugins know.
pub(super) fn restore(world: &mut World, sections: &mut Sections) -> Result<(), SectionError> {
    let codecs = world.resource::<SectionCodecs>().0.clone();
    let (components, resources): (Vec<_>, Vec<_>) =
        codecs.into_iter().partition(|codec| codec.is_component);
    resources.iter().try_for_each(|codec| (codec.restore)(world, sections))?;
    restore_agents(world, sections)?;
    components.iter().try_for_each(|codec| (codec.restore)(world, sections))?;
    let catalog = SocietyView::of(world).catalog.clone();
    with_param::<AgentsMut<Memories>, _>(world, |mut agents| {
        agents.column().values.iter_mut().for_each(|memories| memories.trim_history(&catalog));
    });
    Ok(())
}

/// Restores the agents, who have the ids that the archive leaves. Their stats are clamped to the
/// world's bounds, which may have changed.
fn restore_agents(world: &mut World, sections: &mut Sections) -> Result<(), SectionError> {
    let mut archived = Vec::new();
    with_param::<(Res<Archive>, ResMut<Roster>), _>(world, |(archive, mut roster)| {
        for (record, agent) in archive.iter().enumerate() {
            roster.add_archived(agent.id, record, agent.arrived);
            archived.push(agent.id);
        }
    });
    archived.sort_unstable();
    let mut ids = (0..).map(AgentId).filter(|id| archived.binary_search(id).is_err());
    let catalog = SocietyView::of(world).catalog.clone();
    let mut stat_columns = vec![Vec::new(); catalog.stats.len()];
    let mut pick_columns = vec![Vec::new(); catalog.questions.len()];
    let mut gone = Vec::new();
    sections.take_list(AGENTS, 1, |agent| {
        let StoredAgent { name, key, arrived, is_gone, attributes, stats, picks } = agent;
        let id = ids.next().unwrap_or_default();
        spawn(world, id, Persona { name, key: AgentKey(key), attributes }, arrived);
        gone.extend(is_gone.then_some(id));
        for (index, column) in stat_columns.iter_mut().enumerate() {
            column.push(catalog.stats[index].nearest(stats.get(index).copied().unwrap_or(0.0)));
        }
        for (index, column) in pick_columns.iter_mut().enumerate() {
            column.push(picks.get(index).copied().flatten().map_or(0, |option| option + 1));
        }
    })?;
    world.resource_mut::<Roster>().mark_gone(&gone);
    *world.resource_mut() =
        AgentNumbers { stats: stat_columns, picks: pick_columns, ..AgentNumbers::new(&catalog) };
    Ok(())
}
