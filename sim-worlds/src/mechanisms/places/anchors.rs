//! `[places.anchors]`: gives agents their homes and other places, and keeps those in step with their
//! households, their jobs and each anchor's condition.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sim_core::{
    AgentId, AttributeId, AttributeKind, Cause, Draws, EventKindId, PlaceId, RngDomain,
    SocietyView, Tick, TickError, parallel,
};
use sim_import::wording::{counted, find, quoted, unknown};

use super::building::{PlaceBuilder, PlaceOrder};
use crate::compile::Compiler;
use crate::config::{AnchorConfig, Text, WorldConfig};
use crate::expr::{Expr, ExprContext};
use crate::mechanisms::life::family::Family;
use crate::mechanisms::work::careers::{Career, employer_name};
use crate::network::groups::TieGroup;
use crate::runtime::EvalContext;
use crate::space::{
    Anchor, AnchorRule, Destination, Map, MoveRules, Movement, Occupancy, PlaceFinder, Sharers,
    Whereabouts,
};

/// How much of the starting state has been made. An anchor waits for what it follows.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum StartStage {
    Stats,
    Families,
    Jobs,
}

/// The people who share one place.
enum Sharing {
    Nobody,
    Following(Sharers),
    Group(Arc<TieGroup>),
}

pub(super) struct AnchorAssigner {
    pub(super) name: String,
    anchor: Anchor,
    domain: RngDomain,
    kind: Option<u32>,
    is_on_demand: bool,
    when: Expr,
    column: Option<AttributeId>,
    sharing: Sharing,
    /// The anchor that the place is near, and the number of the nearest that it is drawn from.
    near: Option<(Anchor, usize)>,
    follows: bool,
    is_optional: bool,
    moved: EventKindId,
    /// The place where the anchor is written, for errors during a run.
    written_at: Arc<str>,
}

/// People who need one place. Those who share it with a group have that group's number.
#[derive(Clone, Copy)]
struct MovingParty<'a> {
    members: &'a [AgentId],
    group: Option<u64>,
}

/// What a party gets.
enum Placement {
    Place(PlaceId),
    New(PlaceOrder),
    NoRoom,
}

/// Returns the number of an agent's household, or of any employer.
pub(super) fn group_reader<'a>(
    society: &SocietyView<'a>,
    sharers: Sharers,
) -> impl Fn(AgentId) -> Option<u32> + use<'a> {
    let families = society.try_agents::<Family>();
    let careers = society.try_agents::<Career>();
    move |agent| match sharers {
        Sharers::Household => Some(families?.get(agent).household),
        Sharers::Employer => Some(careers?.get(agent).employer()?.0.into()),
    }
}

impl AnchorAssigner {
    pub(super) fn compile(
        compiler: &mut Compiler<'_>,
        world: &WorldConfig,
        builder: &PlaceBuilder,
        groups: &[Arc<TieGroup>],
        (anchor, (name, config)): (Anchor, (&Text, &AnchorConfig)),
    ) -> Self {
        let kind = builder.declared.anchor_kinds[anchor.index()];
        let is_assigned = config.kind.is_some() || config.column.is_some();
        let is_home = anchor == Anchor::HOME;
        compiler.diagnostics.require(
            is_assigned || !is_home,
            name.span(),
            "agents start at the first anchor, so it needs a `kind` or a `column`",
        );
        compiler.refuse_unused(&config.when, !is_assigned, "a `kind` or a `column`");
        compiler.refuse_unused(&config.optional, !is_assigned, "a `kind` or a `column`");
        compiler.refuse_unused(&config.shared_by, config.kind.is_none(), "a `kind`");
        compiler.refuse_unused(&config.near, config.kind.is_none(), "a `kind`");
        compiler.refuse_unused(&config.pool, config.near.is_none(), "`near`");
        let near = config.near.as_ref().and_then(|near| {
            let anchors = compiler
                .catalog
                .places
                .iter()
                .flat_map(|catalog| &catalog.anchors[..=anchor.index()]);
            let found = find("earlier anchor", near.get_ref(), anchors.map(String::as_str));
            found.map_err(|problem| compiler.diagnostics.error(near.span(), problem)).ok()
        });
        let is_near_another =
            config.near.is_some() && near.is_none_or(|near| (1..anchor.index()).contains(&near));
        compiler.refuse_unused(
            &config.follows,
            !is_near_another,
            "an earlier anchor that this one is `near`",
        );
        let sharing = config.shared_by.as_ref().map_or(Ok(Sharing::Nobody), |by| {
            let group = groups.iter().find(|group| group.name == *by.get_ref());
            let sharing = match (group, by.get_ref().as_str()) {
                (Some(group), _) => Ok(Sharing::Group(group.clone())),
                (_, "household") if world.life.is_some() => {
                    Ok(Sharing::Following(Sharers::Household))
                }
                (_, "employer") if world.work.is_some() => {
                    Ok(Sharing::Following(Sharers::Employer))
                }
                (_, "household") => {
                    Err("this needs a [life] block, or a group of this name in [network.groups]"
                        .into())
                }
                (_, "employer") => Err("this needs a [work] block".into()),
                (_, other) => Err(unknown(
                    "group",
                    other,
                    groups.iter().map(|group| &*group.name).chain(["household", "employer"]),
                )),
            };
            sharing.map_err(|problem| compiler.diagnostics.error(by.span(), problem))
        });
        Self {
            name: name.to_string(),
            anchor,
            domain: RngDomain::new("anchor").and(name.get_ref()),
            kind,
            is_on_demand: kind.is_some_and(|kind| builder.is_on_demand(kind)),
            when: compiler.condition_or_true(&config.when, ExprContext::STATE),
            column: config.column.as_ref().and_then(|column| compiler.attribute(column)),
            sharing: sharing.unwrap_or(Sharing::Nobody),
            near: near.map(|index| {
                (Anchor(index as u8), compiler.count_or(&config.pool, 1, 1..=1000) as usize)
            }),
            follows: config.follows.as_ref().is_some_and(|follows| *follows.get_ref()),
            is_optional: config.optional.as_ref().is_some_and(|optional| *optional.get_ref()),
            moved: compiler.event_kind(&format!("moved_{name}")),
            written_at: compiler.diagnostics.place(&name.span()),
        }
    }

    pub(super) fn sharers(&self) -> Option<Sharers> {
        if let Sharing::Following(sharers) = self.sharing { Some(sharers) } else { None }
    }

    pub(super) fn rule(&self) -> AnchorRule {
        let follows = self.near.map(|(near, _)| near).filter(|_| self.follows);
        AnchorRule {
            follows,
            sharers: self.sharers(),
            is_exclusive: self.is_on_demand,
            moved: self.moved,
        }
    }

    pub(super) fn first_stage(&self) -> StartStage {
        match self.sharing {
            Sharing::Nobody => StartStage::Stats,
            Sharing::Following(Sharers::Household) => StartStage::Families,
            Sharing::Following(Sharers::Employer) | Sharing::Group(_) => StartStage::Jobs,
        }
    }

    /// Takes the anchor from those who no longer qualify, and gives a place to those who lack one or
    /// have changed their group. A trial with more founders than the world has may `overfill` places.
    pub(super) fn settle(
        &self,
        tick: &mut Tick<'_>,
        builder: &PlaceBuilder,
        overfills: bool,
    ) -> Result<(), TickError> {
        if self.kind.is_none() && self.column.is_none() {
            return Ok(());
        }
        let context = EvalContext::new(tick, self.domain);
        let society = &context.society;
        let whereabouts = society.agents::<Whereabouts>();
        let current = self.sharers().map(|sharers| (sharers, group_reader(society, sharers)));
        let evaluated = (self.when.as_constant() != Some(1.0))
            .then(|| context.agents_where(&self.when))
            .transpose()?;
        let mut qualified = evaluated.as_deref().unwrap_or(society.living()).iter().peekable();
        let mut losing = Vec::new();
        let mut needing = Vec::new();
        for &agent in society.living() {
            let own = whereabouts.get(agent);
            let groups = current.as_ref().map(|(sharers, read)| [read(agent), own.group(*sharers)]);
            let qualifies = qualified.next_if_eq(&&agent).is_some()
                && groups.is_none_or(|[now, _]| now.is_some());
            match own.get(self.anchor) {
                Some(_) if !qualifies => losing.push(agent),
                Some(_) if groups.is_none_or(|[now, before]| now == before) => {}
                _ => needing.extend(qualifies.then_some(agent)),
            }
        }
        let mut moves: Vec<_> = losing.iter().map(|&agent| (agent, None)).collect();
        let group_of = self.groups(tick)?;
        // Only the founders are in the network's groups. Those who are in none have only a home.
        if matches!(self.sharing, Sharing::Group(_)) && self.anchor != Anchor::HOME {
            needing.retain(|&agent| {
                group_of(agent).is_some() || self.column_value(society, agent).is_some()
            });
        }
        let mut to_build = Vec::new();
        let mut sorted = needing.clone();
        if !needing.is_empty() {
            if !matches!(self.sharing, Sharing::Nobody) || self.column.is_some() {
                sorted.sort_by_cached_key(|&agent| group_of(agent));
            }
            let parties =
                sorted.chunk_by(|&a, &b| group_of(a).is_some() && group_of(a) == group_of(b));
            let mut parties: Vec<_> = parties
                .map(|members| MovingParty { members, group: group_of(members[0]) })
                .collect();
            parties.sort_unstable_by_key(|party| party.members[0]);
            let is_contested = builder.declared.has_capacities && !self.is_on_demand;
            context.sort_fairly(is_contested, &mut parties, |party| party.members[0]);
            let stayers = || {
                society.living().iter().copied().filter(|agent| {
                    needing.binary_search(agent).is_err() && losing.binary_search(agent).is_err()
                })
            };
            let assignments = self.assign(
                &context,
                builder,
                &parties,
                &stayers().collect::<Vec<_>>(),
                &group_of,
                overfills,
            )?;
            let mut unplaced = 0;
            for (party, assignment) in parties.iter().zip(assignments) {
                let place = match assignment {
                    Placement::Place(place) => Some(place),
                    Placement::NoRoom => None,
                    Placement::New(order) => {
                        to_build.push((party.members, order));
                        continue;
                    }
                };
                unplaced += party.members.len() * usize::from(place.is_none());
                let changing = party
                    .members
                    .iter()
                    .filter(|&&agent| whereabouts.get(agent).get(self.anchor) != place);
                moves.extend(changing.map(|&agent| (agent, place)));
            }
            if unplaced > 0
                && context.tick == 0
                && !self.is_optional
                && (self.kind.is_some() || self.anchor == Anchor::HOME)
            {
                let Self { written_at, name, .. } = self;
                let remedy = if self.kind.is_some() {
                    "add places or capacity"
                } else {
                    "give the anchor a `kind` for those whose `column` is empty"
                };
                return Err(TickError::Rule(format!(
                    "{written_at}: no place is left to be the `{name}` of {}; {remedy}, or set `optional = true`",
                    counted(unplaced, "founder")
                )));
            }
        }
        drop(group_of);
        drop(current);
        let orders: Vec<_> = to_build.iter().map(|&(_, order)| order).collect();
        let built = builder.generate(tick, self.kind.unwrap_or(1), &orders)?;
        for ((members, _), place) in to_build.into_iter().zip(built) {
            moves.extend(members.iter().map(|&agent| (agent, Some(place.into()))));
        }
        moves.sort_unstable();
        let cause = Cause::of(self.moved);
        if !moves.is_empty() {
            tick.act(moves.into_iter().map(|(agent, place)| Movement {
                agent,
                anchor: self.anchor,
                to: Destination::Given(place),
                cause,
            }));
        }
        Ok(())
    }

    fn column_value(&self, society: &SocietyView<'_>, agent: AgentId) -> Option<f64> {
        society.persona(agent).attribute(self.column?.index())
    }

    /// Returns a function that gives the number of the group that an agent shares the place with.
    fn groups<'t>(
        &'t self,
        tick: &'t Tick<'_>,
    ) -> Result<impl Fn(AgentId) -> Option<u64> + 't, TickError> {
        let society = tick.society();
        let mut numbers = Vec::new();
        if let Sharing::Group(group) = &self.sharing
            && tick.now() == 0
        {
            numbers.resize(society.roster.count(), None);
            for (members, number) in group.members(tick)?.iter().zip(0..) {
                members.iter().for_each(|member| numbers[member.index()] = Some(number));
            }
        }
        let following = self.sharers().map(|sharers| group_reader(&society, sharers));
        let is_start = tick.now() == 0;
        Ok(move |agent: AgentId| {
            // After the start, a household or an employer says more than a column does.
            let value =
                self.column_value(&society, agent).filter(|_| is_start || following.is_none());
            let number =
                following.as_ref().map_or_else(|| *numbers.get(agent.index())?, |read| read(agent));
            // The bits of a number of 32 bits are those of no value but the tiniest.
            value.map(|value| (value + 0.0).to_bits() ^ 1 << 63).or(number.map(u64::from))
        })
    }

    /// Finds each party's place. `stayers` are those whose place does not change.
    fn assign(
        &self,
        context: &EvalContext<'_>,
        builder: &PlaceBuilder,
        parties: &[MovingParty<'_>],
        stayers: &[AgentId],
        group_of: &impl Fn(AgentId) -> Option<u64>,
        overfills: bool,
    ) -> Result<Vec<Placement>, TickError> {
        let society = &context.society;
        let map = Map::new(society);
        let place_of = |agent| map.place_of(agent, self.anchor);
        let kinds = society.resource::<MoveRules>().kinds;
        let mut occupancy = Occupancy::new(
            map.places,
            kinds,
            stayers.iter().filter_map(|&agent| place_of(agent)),
            self.is_on_demand,
        );
        let mut shared: FxHashMap<u64, Option<PlaceId>> = parties
            .iter()
            .filter(|_| !stayers.is_empty())
            .filter_map(|party| Some((party.group?, None)))
            .collect();
        for &agent in stayers.iter().filter(|_| self.column.is_some() || self.sharers().is_some()) {
            if let Some(place) = group_of(agent).and_then(|group| shared.get_mut(&group)) {
                *place = place.or(place_of(agent));
            }
        }
        // The places that are settled already are counted first, so that no draw takes their room.
        let mut assignments = Vec::with_capacity(parties.len());
        for party in parties {
            let of_group = party.group.and_then(|group| *shared.get(&group)?);
            let assignment = match of_group {
                Some(place) => Placement::Place(place),
                None => self.without_drawing(context, builder, party.members, &occupancy)?,
            };
            if let Placement::Place(place) = assignment {
                party.members.iter().for_each(|_| occupancy.shift(None, Some(place)));
            }
            assignments.push(assignment);
        }
        let Some(kind) = self.kind else { return Ok(assignments) };
        let of_kind: Vec<_> = map.places.ids().filter(|&id| map.places[id].kind == kind).collect();
        let keys = parties.iter().map(|party| context.rng_key.agent(society.key(party.members[0])));
        let draws = Draws::first_of::<f64>(keys);
        let origin = |party: &MovingParty<'_>| map.place_of(party.members[0], self.near?.0);
        let nearest = |finder: &PlaceFinder<'_>, index: usize, occupancy: &Occupancy<'_>| {
            let party @ MovingParty { members, .. } = &parties[index];
            let stream = &mut context.round(1).stream(members[0]);
            let nearest = finder.nearest(
                origin(party)?,
                self.near?.1,
                |id| occupancy.has_room(id, members.len()),
                stream,
            );
            nearest.get((draws[index] * nearest.len() as f64) as usize).copied()
        };
        let new_finder = |occupancy: &Occupancy<'_>| {
            let open: Vec<_> =
                of_kind.iter().copied().filter(|&id| occupancy.has_room(id, 1)).collect();
            (PlaceFinder::new(map, &open), open.len())
        };
        // Where no place can fill up, no party's search depends on another's.
        let is_unlimited =
            !self.is_on_demand && of_kind.iter().all(|&id| map.places[id].capacity.is_none());
        let found_ahead = (is_unlimited && self.near.is_some()).then(|| {
            let (finder, _) = new_finder(&occupancy);
            parallel::collect(parties.len(), 256, |index| nearest(&finder, index, &occupancy))
        });
        // The finder, with its number of places. It is made again once half of those have filled up.
        let mut finder: Option<(PlaceFinder<'_>, usize)> = None;
        let mut filled = 0;
        for (index, (party, assignment)) in parties.iter().zip(&mut assignments).enumerate() {
            let Placement::NoRoom = assignment else { continue };
            let draw = draws[index];
            let drawn = match (origin(party), &found_ahead) {
                (None, _) => occupancy.draw(kind, party.members.len(), None, draw),
                (_, Some(found)) => found[index],
                (_, None) => {
                    if finder.take_if(|(_, count)| 2 * filled > *count).is_some() {
                        filled = 0;
                    }
                    nearest(
                        &finder.get_or_insert_with(|| new_finder(&occupancy)).0,
                        index,
                        &occupancy,
                    )
                }
            };
            let any = || of_kind.get((draw * of_kind.len() as f64) as usize).copied();
            if let Some(place) = drawn
                .or_else(|| any().filter(|_| overfills && !self.is_on_demand && !self.is_optional))
            {
                party.members.iter().for_each(|_| occupancy.shift(None, Some(place)));
                filled += usize::from(!occupancy.has_room(place, 1));
                *assignment = Placement::Place(place);
            } else if self.is_on_demand {
                let area = origin(party).and_then(|origin| map.places[origin].area);
                *assignment = Placement::New(PlaceOrder { name: None, area });
            }
        }
        Ok(assignments)
    }

    /// Returns the place that a party has by its column, its employer's name, a parent, or because
    /// nobody is left at its old one. It is `NoRoom` if the place has yet to be drawn.
    fn without_drawing(
        &self,
        context: &EvalContext<'_>,
        builder: &PlaceBuilder,
        members: &[AgentId],
        occupancy: &Occupancy<'_>,
    ) -> Result<Placement, TickError> {
        let society = &context.society;
        let map = Map::new(society);
        let first = members[0];
        let value = self
            .column_value(society, first)
            .filter(|_| !self.is_on_demand && (context.tick == 0 || self.sharers().is_none()));
        if let Some((value, id)) = value.zip(self.column) {
            let attribute = &society.catalog.attributes[id.index()];
            let key = match &attribute.kind {
                AttributeKind::Category(values) => values[value as usize].clone(),
                _ => value.to_string(),
            };
            let found = builder.declared.listed.find(&key).map_err(|problem| {
                let problem = format!("the column {} has {problem}", quoted(&attribute.name));
                context.scope(first).error_at(&self.written_at, &problem)
            });
            return Ok(Placement::Place(found?));
        }
        if self.sharers() == Some(Sharers::Employer) {
            let name = employer_name(society, first)
                .and_then(|name| builder.declared.names.get_index_of(name));
            let name = name.map(|index| index as u32);
            return Ok(
                match map.places.ids().find(|&id| {
                    Some(map.places[id].name) == name && Some(map.places[id].kind) == self.kind
                }) {
                    Some(place) => Placement::Place(place),
                    None if self.is_on_demand => Placement::New(PlaceOrder { name, area: None }),
                    None => Placement::NoRoom,
                },
            );
        }
        let old = members.iter().filter_map(|&agent| map.place_of(agent, self.anchor));
        let mut vacated = old
            .filter(|&place| occupancy.is_empty(place) && occupancy.has_room(place, members.len()));
        let is_newborn =
            self.anchor == Anchor::HOME && self.sharers().is_none() && context.tick > 0;
        let families = society
            .try_agents::<Family>()
            .filter(|_| is_newborn && society.arrival_ticks()(first) == context.tick);
        let of_parent = || map.place_of(*families?.get(first).parents.first()?, self.anchor);
        Ok(vacated.next().or_else(of_parent).map_or(Placement::NoRoom, Placement::Place))
    }
}
