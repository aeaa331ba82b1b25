//! Adds people to a society, and removes them. Those who go keep their rows until the tick ends, and
//! then move to the archive, since others still remember them.

use bevy_ecs::prelude::*;

use super::access::{AgentsMut, with_param};
use super::apply::TiesEnded;
use super::{Revision, SocietyView};
use crate::components::memory::Memories;
use crate::components::persona::{ArrivalTick, Persona};
use crate::components::ties::Ties;
use crate::ids::{AgentId, EventKindId};
use crate::log::{Event, TickLog};
use crate::parallel;
use crate::resources::archive::{Archive, DepartedAgent};
use crate::resources::numbers::AgentNumbers;
use crate::resources::roster::Roster;

/// Tells plugins that these agents have just been added, with every component at its default.
#[derive(bevy_ecs::event::Event)]
pub struct AgentsArrived(pub Vec<AgentId>);

/// Tells plugins that agents have just gone, so that they end all that those had a part in.
#[derive(bevy_ecs::event::Event)]
pub struct AgentsDeparted {
    /// The agents, sorted by id.
    pub leavers: Vec<AgentId>,
    /// The events that plugins log, each with the agent whose state it changed.
    pub events: Vec<(AgentId, Event)>,
}

/// For each of the plugins' components, its section's name and the reader of its remains.
#[derive(Resource, Default)]
pub(crate) struct RemainsReaders(pub(crate) Vec<(&'static str, RemainsReader)>);

pub(crate) type RemainsReader = fn(&SocietyView<'_>, AgentId) -> Vec<u32>;

/// Gives an agent the next row, but no stats yet.
pub(crate) fn spawn(world: &mut World, agent: AgentId, persona: Persona, arrived: u32) {
    let entity = world.spawn((ArrivalTick(arrived), persona));
    let row = entity.location().table_row.index();
    let entity = entity.id();
    let mut roster = world.resource_mut::<Roster>();
    assert_eq!(row, roster.by_row().len(), "the roster's rows are the table's");
    roster.add(agent, entity, arrived);
}

/// Adds new agents, whose stats are all zero.
pub(crate) fn admit(world: &mut World, personas: Vec<Persona>, tick: u32) -> Vec<AgentId> {
    let first = world.resource::<Roster>().count();
    let agents: Vec<_> = (first..first + personas.len()).map(AgentId::from).collect();
    for (index, column) in world.resource_mut::<AgentNumbers>().copied_attributes() {
        column.extend(personas.iter().map(|persona| persona.attributes[index]));
    }
    for (&agent, persona) in agents.iter().zip(personas) {
        spawn(world, agent, persona, tick);
    }
    with_param::<(Res<Roster>, Res<super::SharedCatalog>, ResMut<AgentNumbers>), _>(
        world,
        |(roster, catalog, mut numbers)| {
            let rows = roster.by_row().len();
            numbers.grow_to(rows);
            for (column, stat) in numbers.stats.iter_mut().zip(&catalog.0.stats) {
                column[rows - agents.len()..].fill(stat.nearest(0.0));
            }
        },
    );
    let mut arrived = AgentsArrived(agents);
    world.trigger_ref(&mut arrived);
    arrived.0
}

/// Marks the `leavers` as gone, ends every tie that they have a part in, and erases their memories
/// and picks.
pub(crate) fn remove(world: &mut World, leavers: &[AgentId], log: &mut TickLog) {
    world.resource_mut::<Roster>().mark_gone(leavers);
    let SocietyView { roster, network, .. } = SocietyView::of(world);
    let holders = roster.by_row();
    let ended = parallel::map_ranges(holders.len(), 1024, |rows| {
        let ties =
            |&agent: &AgentId| network.others(agent).iter().map(move |&other| [agent, other]);
        let has_gone = |pair: &[AgentId; 2]| pair.iter().any(|&end| roster.is_gone(end));
        holders[rows].iter().flat_map(ties).filter(has_gone).collect::<Vec<_>>()
    });
    let ended = ended.concat();
    type State = (
        AgentsMut<'static, 'static, Ties>,
        AgentsMut<'static, 'static, Memories>,
        ResMut<'static, AgentNumbers>,
    );
    with_param::<State, _>(world, |(mut ties, mut memories, mut numbers)| {
        let mut ties = ties.column();
        let mut memories = memories.column();
        ended.iter().for_each(|&[agent, other]| _ = ties[agent].remove(other));
        for &agent in leavers {
            memories[agent] = Memories::default();
            numbers.picks_in_use().for_each(|column| column[ties.roster.row(agent)] = 0);
        }
    });
    let mut departed = AgentsDeparted { leavers: leavers.to_vec(), events: Vec::new() };
    world.trigger_ref(&mut departed);
    let tie_events = ended
        .iter()
        .map(|&[agent, other]| (agent, Event::between(EventKindId::TIE_ENDED, agent, other, None)));
    // Each leaver's ties end before the rest of its affairs do, and each stayer's end after them.
    let roster = world.resource::<Roster>();
    let mut events = departed.events;
    events.extend(tie_events);
    events.sort_by_key(|&(owner, event)| {
        let stays = !roster.is_gone(owner);
        (stays, owner, (event.kind == EventKindId::TIE_ENDED) == stays)
    });
    log.events.extend(events.into_iter().map(|(_, event)| event));
    world.trigger(TiesEnded(ended));
}

/// Moves those who are gone from the table to the archive. Changes to them are then ignored.
pub(crate) fn archive_departed(world: &mut World) {
    world.resource_mut::<Archive>().forget_unpacked();
    let roster = world.resource::<Roster>();
    if roster.by_row().len() == roster.living().len() {
        return;
    }
    let mut gone: Vec<_> =
        roster.by_row().iter().copied().filter(|&agent| roster.is_gone(agent)).collect();
    gone.sort_unstable();
    world.resource_mut::<Revision>().count_change_of_state();
    let readers = world.resource::<RemainsReaders>().0.clone();
    let mut archive = world.resource_mut::<Archive>();
    let readers: Vec<_> =
        readers.into_iter().map(|(name, read)| (archive.kind(name), read)).collect();
    let society = SocietyView::of(world);
    let arrived = society.arrival_ticks();
    let departed = |id: AgentId| {
        let remains = readers.iter().map(|&(kind, read)| (kind, read(&society, id)));
        DepartedAgent {
            id,
            arrived: arrived(id),
            persona: society.persona(id).clone(),
            stats: (0..society.catalog.stats.len())
                .map(|stat| society.stat(id, stat.into()))
                .collect(),
            remains: remains.filter(|(_, numbers)| !numbers.is_empty()).collect(),
        }
    };
    let departed: Vec<_> = gone.into_iter().map(departed).collect();
    for agent in departed {
        let record = world.resource_mut::<Archive>().push(&agent);
        let mut roster = world.resource_mut::<Roster>();
        let row = roster.row(agent.id);
        let entity = roster.archive(agent.id, record);
        world.resource_mut::<AgentNumbers>().swap_remove(row);
        world.despawn(entity);
    }
    // The world keeps a note of each removed component until this is called.
    world.clear_trackers();
}
