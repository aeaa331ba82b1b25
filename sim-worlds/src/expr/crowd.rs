//! Evaluates aggregates over the people at or near a place, in time that does not grow with their
//! number. Each place's people are tallied once, and an agent then takes itself out of the tally.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sim_core::{AgentId, PlaceId};

use super::functions::Summary;
use super::lanes::{BATCH, Lanes};
use super::program::{Aggregate, Crowd};
use super::scope::Scope;
use super::tally::{PopulationTable, PopulationTables, Tally};
use crate::space::{Circles, Map};

/// The most people that an agent can be compared with one by one.
const MAX_COMPARED: usize = 1000;
const TOO_MANY: &str = "this compares the agent with each of over 1000 people, which is the limit; \
    compare only categories, or use the people's own values, as in `mean(at(here), other.age) - age`";

impl<const N: usize> Scope<'_, N> {
    /// Passes on each lane's crowd, in parts. It may have the agent itself.
    pub(super) fn each_in_crowd(
        &self,
        crowd: &Crowd,
        lanes: Lanes,
        mut receive: impl FnMut(usize, &[&[AgentId]]),
    ) {
        let map = Map::new(self.society);
        let circles = crowd.distance.map(|distance| map.circles(distance));
        for lane in lanes.iter() {
            if let Some(centre) = self.resolve(&map, crowd.centre, lane) {
                receive(lane, &map.people(crowd.by, centre, circles.as_deref()));
            }
        }
    }

    /// Lists each lane with each member of its crowd, for an aggregate that compares the two.
    pub(super) fn crowd_pairs(
        &mut self,
        crowd: &Crowd,
        lanes: Lanes,
        pairs: &mut impl Extend<(usize, AgentId)>,
    ) {
        let mut crowded = Lanes::NONE;
        self.each_in_crowd(crowd, lanes, |lane, parts| {
            if parts.iter().map(|part| part.len()).sum::<usize>() > MAX_COMPARED + 1 {
                crowded |= Lanes::only(lane);
            } else {
                let members = parts
                    .iter()
                    .copied()
                    .flatten()
                    .filter(|&&member| Some(member) != self.agent_in(lane));
                pairs.extend(members.map(|&member| (lane, member)));
            }
        });
        self.fail(crowded, TOO_MANY);
    }

    /// Reads an aggregate from the tallies of the places. Agents who agree on all that it reads of
    /// them are in one class, and share those tallies.
    pub(super) fn look_up_crowd(
        &mut self,
        aggregate: &Arc<Aggregate>,
        crowd: &Crowd,
        lanes: Lanes,
        out: &mut [f64; N],
    ) {
        let mut classes = [0; N];
        for (variable, count) in aggregate.classes.iter().flatten() {
            self.read(variable, lanes, out);
            let digit = |value: f64| if value.is_nan() { *count } else { value as usize };
            lanes
                .iter()
                .for_each(|lane| classes[lane] = classes[lane] * (count + 1) + digit(out[lane]));
        }
        let society = self.society;
        let map = Map::new(society);
        let circles = crowd.distance.map(|distance| map.circles(distance));
        let mut remaining = lanes;
        while let Some(first) = remaining.iter().next() {
            let alike = remaining.filter_all::<N>(|lane| classes[lane] == classes[first]);
            remaining = remaining - alike;
            let table = PopulationTables::table(society, aggregate, classes[first]);
            // Other threads wait for this, so it must not hand work to the thread pool.
            let table = table.get_or_init(|| {
                self.inner::<BATCH>().tally_places(aggregate, crowd, self.agents[first])
            });
            self.has_read_unmeasured |= table.has_read_unmeasured;
            let kept = |lane: usize| table.results.get(society.roster.row(self.agents[lane]));
            let unknown = alike.filter(|lane| {
                out[lane] = kept(lane).map_or(f64::NAN, |bits| f64::from_bits(bits.load(Relaxed)));
                out[lane].is_nan()
            });
            if !unknown.is_empty() {
                let failed = self.read_tallies(
                    aggregate.summary,
                    crowd,
                    circles.as_deref(),
                    table,
                    unknown,
                    out,
                );
                (unknown - failed).iter().for_each(|lane| {
                    kept(lane).into_iter().for_each(|bits| bits.store(out[lane].to_bits(), Relaxed))
                });
                table.problem.into_iter().for_each(|problem| self.fail(failed, problem));
            }
        }
    }

    /// Writes each lane's result, and returns the lanes whose crowd has a member that failed.
    fn read_tallies(
        &self,
        summary: Summary,
        crowd: &Crowd,
        circles: Option<&Circles>,
        table: &PopulationTable,
        lanes: Lanes,
        out: &mut [f64; N],
    ) -> Lanes {
        let map = Map::new(self.society);
        // Each step has a loop of its own, so that the processor waits for many lanes' memory at once.
        let mut centres = [PlaceId(0); N];
        let placed = lanes.filter(|lane| {
            self.resolve(&map, crowd.centre, lane).map(|centre| centres[lane] = centre).is_some()
        });
        let mut tallies = [Tally::default(); N];
        match circles {
            None => {
                placed.iter().for_each(|lane| tallies[lane] = table.places[centres[lane].index()])
            }
            Some(circles) => placed.iter().for_each(|lane| {
                let nodes = map.cover(circles, centres[lane]);
                tallies[lane] =
                    Tally::of_all(summary, nodes.iter().map(|&node| table.places[node as usize]));
            }),
        }
        for lane in placed.iter() {
            if let Some(agent) = self.agent_in(lane)
                && let Some(&value) = table.values.get(self.society.roster.row(agent))
                && map
                    .place_of(agent, crowd.by)
                    .is_some_and(|own| map.includes(centres[lane], circles, own))
            {
                if !value.is_nan() {
                    tallies[lane].remove(summary, value);
                }
                tallies[lane].failures -= u32::from(table.failed.binary_search(&agent).is_ok());
            }
        }
        lanes.iter().for_each(|lane| out[lane] = tallies[lane].result(summary));
        placed.filter(|lane| tallies[lane].failures > 0)
    }

    /// Tallies the people of each place, in order of id. `agent` stands for its whole class.
    fn tally_places(
        mut self,
        aggregate: &Aggregate,
        crowd: &Crowd,
        agent: AgentId,
    ) -> PopulationTable {
        let society = self.society;
        let map = Map::new(society);
        let summary = aggregate.summary;
        let mut table = PopulationTable::default();
        table.values.resize(society.roster.by_row().len(), f64::NAN);
        let mut tallies = vec![Tally::default(); map.places.list.len()];
        if crowd.distance.is_some() && crowd.centre.is_agents_own() {
            table.results.resize_with(table.values.len(), || f64::NAN.to_bits().into());
        }
        for batch in society.living().chunks(N) {
            self.load(&mut batch.iter().map(|&member| (agent, Some(member))));
            let mut places = [PlaceId(0); N];
            self.lanes = self.lanes.filter(|lane| {
                map.place_of(batch[lane], crowd.by).map(|place| places[lane] = place).is_some()
            });
            let (counted, values) = self.members(aggregate);
            let failed = self.problems.iter().fold(Lanes::NONE, |all, &(lanes, _)| all | lanes);
            let counted = counted - failed;
            for lane in failed.iter() {
                tallies[places[lane].index()].failures += 1;
                table.failed.push(batch[lane]);
            }
            counted
                .iter()
                .for_each(|lane| tallies[places[lane].index()].add(summary, values[lane]));
            counted
                .iter()
                .for_each(|lane| table.values[society.roster.row(batch[lane])] = values[lane]);
            table.problem = table.problem.or(self.problem().map(|(_, problem)| problem));
        }
        let merged = |a: Tally, b| a.merged(summary, b);
        if crowd.distance.is_some() {
            tallies = map.tree().fold(|place| tallies[place.index()], merged);
        } else {
            // An area is never part of another, so its own tally is not used here.
            for (index, place) in map.places.list.iter().enumerate() {
                place.area.into_iter().for_each(|area| {
                    tallies[area.index()] = merged(tallies[area.index()], tallies[index])
                });
            }
        }
        PopulationTable { places: tallies, has_read_unmeasured: self.has_read_unmeasured, ..table }
    }
}
