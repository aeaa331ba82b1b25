//! Carries out changes. Each agent's stats, attributes, ties and memories are its own, so the rows
//! are cut into shards that threads change at once. Stocks and plugins' actions are shared, so those
//! are changed in order. The log gets the rows that one thread would have given it.

use std::any::Any;
use std::ops::Range;

use bevy_ecs::prelude::*;
use rand::RngExt;

use super::SharedCatalog;
use super::access::{AgentsMut, with_param};
use super::action::{ActionList, ChangePosition, Placed};
use super::change::{Change, Changes, Edit, Feeling, NumberEdit};
use crate::catalog::Catalog;
use crate::components::memory::{Memories, Memory, MemoryDetail};
use crate::components::persona::Persona;
use crate::components::ties::{Tie, Ties};
use crate::ids::{AgentId, DecisionId, EventKindId, TieKindId};
use crate::log::{Event, FormedMemory, TickLog};
use crate::parallel;
use crate::resources::numbers::{AgentNumbers, StockLevels};
use crate::resources::roster::Roster;
use crate::rng::{RngDomain, RngKey};

/// Changes are sharded if they take about as long as this many edits to stats, or longer.
const MIN_SHARDED_EFFORT: usize = 4096;
/// A change to a tie or a memory takes about as long as this many edits to stats.
const OWNED_EFFORT: usize = 16;

/// Tells plugins that changes have ended these ties, each given as its holder and its target.
#[derive(bevy_ecs::event::Event)]
pub struct TiesEnded(pub Vec<[AgentId; 2]>);

type CoreState = (
    Res<'static, SharedCatalog>,
    ResMut<'static, AgentNumbers>,
    ResMut<'static, StockLevels>,
    AgentsMut<'static, 'static, Persona>,
    AgentsMut<'static, 'static, Ties>,
    AgentsMut<'static, 'static, Memories>,
);

/// Applies the `lists` of changes as if one after another, and logs what they do.
pub(crate) fn apply(world: &mut World, lists: &[Changes], log: &mut TickLog) {
    let effort =
        |list: &Changes| list.stats.len() + list.stocks.len() + OWNED_EFFORT * list.owned.len();
    let effort: usize = lists.iter().map(|list| effort(list) + list.attributes.len()).sum();
    let mut rows = ShardRows::default();
    if effort > 0 {
        with_param::<CoreState, _>(
            world,
            |(catalog, mut numbers, mut stocks, mut personas, mut ties, mut memories)| {
                let catalog = &*catalog.0;
                let personas = personas.column();
                let roster = personas.roster;
                set_attributes(catalog, roster, personas.values, &mut numbers, lists);
                let mut whole = Shard {
                    catalog,
                    roster,
                    personas: personas.values,
                    tick: log.tick,
                    first_row: 0,
                    stats: numbers.stats.iter_mut().map(Vec::as_mut_slice).collect(),
                    ties: ties.column().values,
                    memories: memories.column().values,
                    rows: ShardRows::default(),
                };
                if lists.iter().any(|list| !list.stocks.is_empty()) {
                    lists.iter().for_each(|list| whole.edit_stats_and_stocks(list, &mut stocks.0));
                    whole.stats.clear();
                }
                rows = whole.apply(lists, effort >= MIN_SHARDED_EFFORT);
            },
        );
    }
    let ShardRows { mut events, memories } = rows;
    let ended = events.iter().filter(|(.., event)| event.kind == EventKindId::TIE_ENDED);
    let ended: Vec<_> =
        ended.filter_map(|(.., event)| Some([event.actor, event.target?])).collect();
    if !ended.is_empty() {
        world.trigger(TiesEnded(ended));
    }
    apply_actions(world, lists, log, &mut events);
    log_events(lists, events, log);
    log.memories.extend(memories.into_iter().map(|(.., memory)| memory));
}

/// Edits attributes. Such edits are few, and every shard may read any agent's persona.
fn set_attributes(
    catalog: &Catalog,
    roster: &Roster,
    personas: &mut [Persona],
    numbers: &mut AgentNumbers,
    lists: &[Changes],
) {
    for edit in lists.iter().flat_map(|list| &list.attributes) {
        if let Some(persona) = personas.get_mut(roster.row(edit.agent)) {
            let index = usize::from(edit.index);
            let value = &mut persona.attributes[index];
            *value = catalog.attributes[index].kind.nearest(edit.applied_to(*value));
            if let Some(column) = numbers.attributes[index].get_mut() {
                column[roster.row(edit.agent)] = *value;
            }
        }
    }
}

fn apply_actions(
    world: &mut World,
    lists: &[Changes],
    log: &mut TickLog,
    events: &mut Vec<Placed<Event>>,
) {
    let numbered = lists.iter().enumerate();
    let actions: Vec<(usize, &dyn ActionList)> = numbered
        .flat_map(|(index, list)| list.actions.iter().map(move |actions| (index, &**actions)))
        .collect();
    let mut done = Vec::new();
    for &(_, list) in &actions {
        let kind = (list as &dyn Any).type_id();
        if !done.contains(&kind) {
            done.push(kind);
            list.apply_all(&actions, world, log, events);
        }
    }
}

/// Logs the events in the `lists`, and among them those that other changes `caused`.
fn log_events(lists: &[Changes], mut caused: Vec<Placed<Event>>, log: &mut TickLog) {
    caused.sort_by_key(|&(list, position, _)| (list, position));
    log.events.reserve(caused.len() + lists.iter().map(|list| list.events.len()).sum::<usize>());
    let mut caused = caused.into_iter().peekable();
    for (index, list) in lists.iter().enumerate() {
        let mut logged = 0;
        while let Some((_, position, event)) = caused.next_if(|&(list, ..)| list == index) {
            log.events.extend_from_slice(&list.events[logged..position.events_before as usize]);
            log.events.push(event);
            logged = position.events_before as usize;
        }
        log.events.extend_from_slice(&list.events[logged..]);
    }
}

/// The rows for the log that a shard's changes cause.
#[derive(Default)]
struct ShardRows {
    events: Vec<Placed<Event>>,
    memories: Vec<Placed<FormedMemory>>,
}

/// The state of the agents in a range of rows.
struct Shard<'a> {
    catalog: &'a Catalog,
    roster: &'a Roster,
    /// Every agent's persona, and not only the shard's.
    personas: &'a [Persona],
    tick: u32,
    first_row: usize,
    /// The columns of stats, or none if those have been edited already.
    stats: Vec<&'a mut [f64]>,
    ties: &'a mut [Ties],
    memories: &'a mut [Memories],
    rows: ShardRows,
}

impl<'a> Shard<'a> {
    /// Applies the changes to stats, ties and memories, in one shard for each thread if it `splits`.
    fn apply(mut self, lists: &[Changes], splits: bool) -> ShardRows {
        if !splits {
            lists.iter().enumerate().for_each(|(index, list)| self.apply_list(index, list));
            return self.rows;
        }
        let threads = rayon::current_num_threads();
        // Most lists change only the agents that they were worked out for, who have adjacent rows.
        // Finding that out is a pass of its own, which pays once several shards would each read all.
        let spans =
            (threads > 2).then(|| parallel::collect(lists.len(), 4, |at| self.span(&lists[at])));
        let size = self.ties.len().div_ceil(threads).max(1);
        let mut shards = Vec::new();
        while !self.ties.is_empty() {
            shards.push(self.split_off(size.min(self.ties.len())));
        }
        // The rest has no rows, so the work counts as parallel on one thread too.
        shards.push(self);
        let parts = parallel::map(shards, |mut shard| {
            let rows = shard.first_row..shard.first_row + shard.ties.len();
            for (index, list) in lists.iter().enumerate().filter(|_| !rows.is_empty()) {
                let span = spans.as_ref().map_or(&rows, |spans| &spans[index]);
                if span.start < rows.end && rows.start < span.end {
                    shard.apply_list(index, list);
                }
            }
            shard.rows
        });
        let mut all = ShardRows::default();
        for ShardRows { mut events, mut memories } in parts {
            all.events.append(&mut events);
            all.memories.append(&mut memories);
        }
        all.memories.sort_by_key(|&(list, position, _)| (list, position));
        all
    }

    /// Returns a range that has the row of each agent whom a list changes.
    fn span(&self, list: &Changes) -> Range<usize> {
        let owners = list.owned.iter().map(|&(agent, ..)| agent);
        let rows = list.stats.iter().map(|edit| edit.agent).chain(owners);
        let rows = rows.map(|agent| self.roster.row(agent));
        let (start, end) =
            rows.fold((usize::MAX, 0), |(start, end), row| (start.min(row), end.max(row + 1)));
        start..end
    }

    /// Takes the first `count` rows out, as a shard of their own.
    fn split_off(&mut self, count: usize) -> Self {
        fn front<'a, T>(column: &mut &'a mut [T], count: usize) -> &'a mut [T] {
            column.split_off_mut(..count).unwrap_or_default()
        }
        self.first_row += count;
        Self {
            first_row: self.first_row - count,
            stats: self.stats.iter_mut().map(|column| front(column, count)).collect(),
            ties: front(&mut self.ties, count),
            memories: front(&mut self.memories, count),
            rows: ShardRows::default(),
            ..*self
        }
    }

    /// Returns an agent's position in the shard's columns. Any other agent's is past their end.
    #[inline]
    fn position(&self, agent: AgentId) -> usize {
        self.roster.row(agent).wrapping_sub(self.first_row)
    }

    fn apply_list(&mut self, index: usize, list: &Changes) {
        if !self.stats.is_empty() {
            self.edit_stats(&list.stats);
        }
        for (agent, position, change) in &list.owned {
            let at = self.position(*agent);
            if at < self.ties.len() {
                self.change(at, change, (index, *position));
            }
        }
    }

    fn edit_stats(&mut self, edits: &[NumberEdit]) {
        for edit in edits {
            let at = self.position(edit.agent);
            let stat = usize::from(edit.index);
            if let Some(value) = self.stats[stat].get_mut(at) {
                *value = self.catalog.stats[stat].nearest(edit.applied_to(*value));
            }
        }
    }

    /// Edits stats and stocks in one order, since what is taken from a stock depends on both.
    fn edit_stats_and_stocks(&mut self, list: &Changes, levels: &mut [f64]) {
        let mut edited = 0;
        for (edits_before, change) in &list.stocks {
            self.edit_stats(&list.stats[edited..*edits_before]);
            edited = *edits_before;
            if let Change::Stock { stock, edit } = *change {
                let level = &mut levels[stock.index()];
                *level = self.catalog.stocks[stock.index()].nearest(edit.applied_to(*level));
            } else if let Change::Take { agent, stat, stock, amount } = *change
                && let at = self.position(agent)
                && let Some(held) = self.stats[stat.index()].get_mut(at)
            {
                let from = &self.catalog.stocks[stock.index()];
                let to = &self.catalog.stats[stat.index()];
                let level = &mut levels[stock.index()];
                let moved = amount.min(*level - from.min).min(to.max - *held);
                *level = from.nearest(*level - moved);
                *held = to.nearest(*held + moved);
            }
        }
        self.edit_stats(&list.stats[edited..]);
    }

    /// Changes the ties or the memories of the agent `at` a position in the shard.
    fn change(&mut self, at: usize, change: &Change, place: (usize, ChangePosition)) {
        match *change {
            Change::Feel { agent, other, feeling, edit, cause } => {
                self.feel(at, [agent, other], feeling, edit, (cause, place));
            }
            Change::Tie { other, tie, .. } => drop(self.ties[at].set(other, tie)),
            Change::EndTie { agent, other, cause } => {
                self.end_tie(at, [agent, other], (cause, place))
            }
            Change::Remember { agent, ref memory } => {
                self.remember(at, agent, memory.clone(), place)
            }
            Change::Persuade { agent, ref memory } => {
                self.remember(at, agent, persuaded(&self.memories[at], memory), place);
            }
            Change::Forget { kind, about, .. } => self.memories[at].forget(kind, about),
            _ => unreachable!("only changes to ties and memories have an owner"),
        }
    }

    fn remember(
        &mut self,
        at: usize,
        agent: AgentId,
        memory: Memory,
        place: (usize, ChangePosition),
    ) {
        let (list, position) = place;
        // An effect may concern someone who has just gone.
        if !self.roster.is_gone(agent)
            && let Some(memory) = self.memories[at].add(self.catalog, memory)
        {
            self.rows.memories.push((list, position, FormedMemory { agent, memory }));
        }
    }

    fn feel(
        &mut self,
        at: usize,
        pair: [AgentId; 2],
        feeling: Feeling,
        edit: Edit,
        cause: TieCause,
    ) {
        let [agent, other] = pair;
        let index = match self.ties[at].position(other) {
            Ok(index) => index,
            // A player may pick themselves, and then no tie results.
            Err(_) if agent == other || pair.iter().any(|&end| self.roster.is_gone(end)) => return,
            Err(_) => self.form_tie(at, pair, cause),
        };
        let tie = &mut self.ties[at].ties[index];
        let value = match feeling {
            Feeling::Affection => &mut tie.affection,
            Feeling::Respect => &mut tie.respect,
        };
        *value = (edit.applied_to((*value).into()) as f32).clamp(-Tie::LIMIT, Tie::LIMIT);
        tie.touched = self.tick;
    }

    /// Forms a neutral tie, and returns its position. An agent who is at the limit on ties first
    /// loses its weakest.
    fn form_tie(
        &mut self,
        at: usize,
        pair @ [agent, other]: [AgentId; 2],
        cause: TieCause,
    ) -> usize {
        let key = |id: AgentId| self.personas[self.roster.row(id)].key;
        // The society has no seed, so the tie-break depends only on the two people and the tick.
        let rng_key = RngKey::new(0, RngDomain::new("crowded out"), self.tick);
        let tie_break = |other| rng_key.agent(key(agent)).other(key(other)).stream().random();
        if self.ties[at].others.len() >= self.catalog.max_ties
            && let Some(weakest) = self.ties[at].weakest(tie_break)
        {
            self.end_tie(at, [agent, weakest], cause);
        }
        self.log(EventKindId::TIE_FORMED, pair, cause);
        let kind = TieKindId::from(self.catalog.tie_kinds.len().saturating_sub(1));
        self.ties[at].set(other, Tie { kind, affection: 0.0, respect: 0.0, touched: self.tick })
    }

    fn end_tie(&mut self, at: usize, pair @ [_, other]: [AgentId; 2], cause: TieCause) {
        if self.ties[at].remove(other).is_some() {
            self.log(EventKindId::TIE_ENDED, pair, cause);
        }
    }

    fn log(&mut self, kind: EventKindId, [agent, other]: [AgentId; 2], cause: TieCause) {
        let (decision, (list, position)) = cause;
        self.rows.events.push((list, position, Event::between(kind, agent, other, decision)));
    }
}

/// The decision, if any, that changes a tie, and the place of that change.
type TieCause = (Option<DecisionId>, (usize, ChangePosition));

/// Returns the belief that an agent with these `memories` forms on being told `told`.
fn persuaded(memories: &Memories, told: &Memory) -> Memory {
    let held = memories.iter().find(|held| held.is(told.kind, told.about));
    let old = held.map_or(0.0, Memory::certainty);
    let hearsay = told.source().map(|source| (source, old + (1.0 - old) * told.certainty()));
    let detail = MemoryDetail { quote: told.quote().cloned(), hearsay, ..MemoryDetail::default() };
    Memory::new(told.tick, told.kind, told.about, detail)
}
