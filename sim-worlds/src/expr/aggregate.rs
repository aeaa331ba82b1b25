//! Evaluates summaries over several people, such as `share(ties.friend, other.vaccinated)`, and ranks.

use std::sync::Arc;

use sim_core::{AgentId, SlotOwner};
use smallvec::SmallVec;

use super::functions::Summary;
use super::lanes::{BATCH, Lanes};
use super::place_reading::OWN_GAP;
use super::program::{Aggregate, Members};
use super::scope::Scope;
use super::tally::{PopulationTable, PopulationTables, Tally};
use super::variable::Variable;

/// Returns the key of the group that has this value. A gap is in no group.
fn group_key(value: f64) -> Option<u64> {
    // Adding zero turns -0 into 0, so that the two are one group.
    (!value.is_nan()).then(|| (value + 0.0).to_bits())
}

impl<const N: usize> Scope<'_, N> {
    #[inline(never)]
    pub(super) fn aggregate(
        &mut self,
        aggregate: &Arc<Aggregate>,
        lanes: Lanes,
        out: &mut [f64; N],
    ) {
        let society = self.society;
        let mut pairs = SmallVec::<[(usize, AgentId); 32]>::new();
        match aggregate.members {
            Members::Ties(kind) => {
                for lane in lanes.iter() {
                    let ties = society.network.ties_of(self.agents[lane]);
                    let ties = ties.filter(|(_, tie)| kind.is_none_or(|kind| tie.kind == kind));
                    pairs.extend(ties.map(|(other, _)| (lane, other)));
                }
            }
            Members::Circle(list) => {
                let agents: SmallVec<[_; BATCH]> =
                    lanes.iter().map(|lane| self.agents[lane]).collect();
                let mut lanes = lanes.iter();
                list(society, &agents, &mut |members| {
                    let lane = lanes.next().unwrap_or_default();
                    let living = members.iter().filter(|&&member| !society.is_gone(member));
                    pairs.extend(living.map(|&member| (lane, member)));
                });
            }
            Members::Crowd(ref crowd) if aggregate.classes.is_some() => {
                return self.look_up_crowd(aggregate, crowd, lanes, out);
            }
            Members::Crowd(ref crowd) => self.crowd_pairs(crowd, lanes, &mut pairs),
            Members::Group(_) | Members::Everyone => return self.look_up(aggregate, lanes, out),
        }
        let mut tallies = [Tally::default(); N];
        let mut inner = self.inner::<N>();
        for pairs in pairs.chunks(N) {
            inner.load(&mut pairs.iter().map(|&(lane, member)| (self.agents[lane], Some(member))));
            pairs
                .iter()
                .enumerate()
                .for_each(|(at, &(lane, _))| inner.places[at] = self.places[lane]);
            let (counted, values) = inner.members(aggregate);
            counted.iter().for_each(|at| tallies[pairs[at].0].add(aggregate.summary, values[at]));
            for at in inner.gaps.iter().filter(|_| self.notes_gaps) {
                let (lane, _) = pairs[at];
                let persona = society.persona(self.agents[lane]);
                let is_own_gap = |variable| matches!(variable, Variable::Attribute(SlotOwner::Me, id) if persona.attribute(id.index()).is_none());
                if [&aggregate.value.node, &aggregate.filter.node]
                    .iter()
                    .any(|node| node.reads(&is_own_gap))
                {
                    self.gaps |= Lanes::only(lane);
                }
            }
            for lane in inner.own_gaps.iter().map(|at| Lanes::only(pairs[at].0)) {
                self.gaps |= lane.filter(|_| self.notes_gaps);
                self.fail(lane, OWN_GAP);
            }
            for &(failed, problem) in &inner.problems {
                failed.iter().for_each(|at| self.fail(Lanes::only(pairs[at].0), problem));
            }
        }
        self.has_read_unmeasured |= inner.has_read_unmeasured;
        lanes.iter().for_each(|lane| out[lane] = tallies[lane].result(aggregate.summary));
    }

    /// Returns the lanes whose member counts, and their values. One does not count if it fails the
    /// filter, or if a gap is read for it.
    pub(super) fn members(&mut self, aggregate: &Aggregate) -> (Lanes, [f64; N]) {
        let catalog = self.society.catalog;
        self.notes_gaps = catalog.places.is_some()
            || catalog.attributes.iter().any(|attribute| attribute.has_gaps);
        self.gaps = Lanes::NONE;
        self.own_gaps = Lanes::NONE;
        let passing = self.test(&aggregate.filter.code, self.lanes);
        let values =
            if passing.is_empty() { [0.0; N] } else { self.number(&aggregate.value.code, passing) };
        self.problems.iter_mut().for_each(|(failed, _)| *failed = *failed - self.gaps);
        (passing - self.gaps, values)
    }

    /// Reads an aggregate over the population from its table.
    fn look_up(&mut self, aggregate: &Arc<Aggregate>, lanes: Lanes, out: &mut [f64; N]) {
        let table = PopulationTables::table(self.society, aggregate, 0);
        // Other threads wait for this, so it must not hand work to the thread pool.
        let table = table.get_or_init(|| self.inner::<BATCH>().tabulate(aggregate));
        self.has_read_unmeasured |= table.has_read_unmeasured;
        table.problem.into_iter().for_each(|problem| self.fail(lanes, problem));
        if aggregate.summary == Summary::Rank {
            let ranked = self.test(&aggregate.filter.code, lanes);
            out.fill(0.0);
            if !ranked.is_empty() {
                let own = self.number(&aggregate.value.code, ranked);
                let above = |lane: usize| table.values.partition_point(|&value| value > own[lane]);
                ranked.iter().for_each(|lane| out[lane] = above(lane) as f64 + 1.0);
            }
            return;
        }
        let keys = self.group_values(aggregate, lanes);
        for lane in lanes.iter() {
            let tally = group_key(keys[lane]).and_then(|key| table.groups.get(&key));
            out[lane] = tally.map_or(0.0, |tally| tally.result(aggregate.summary));
        }
    }

    fn group_values(&mut self, aggregate: &Aggregate, lanes: Lanes) -> [f64; N] {
        match &aggregate.members {
            Members::Group(by) => self.number(&by.code, lanes),
            _ => [0.0; N],
        }
    }

    /// Goes through the living in order of id, with each as both the agent and the other.
    fn tabulate(mut self, aggregate: &Aggregate) -> PopulationTable {
        let mut table = PopulationTable::default();
        let living = &mut self.society.living().iter().map(|&agent| (agent, Some(agent)));
        while self.load(living) {
            let (counted, values) = self.members(aggregate);
            if !counted.is_empty() {
                let keys = self.group_values(aggregate, counted);
                for lane in counted.iter() {
                    if aggregate.summary == Summary::Rank {
                        table.values.push(values[lane]);
                    } else if let Some(key) = group_key(keys[lane]) {
                        table.groups.entry(key).or_default().add(aggregate.summary, values[lane]);
                    }
                }
            }
            table.problem = table.problem.or(self.problem().map(|(_, problem)| problem));
        }
        table.values.sort_unstable_by(|a, b| b.total_cmp(a));
        PopulationTable { has_read_unmeasured: self.has_read_unmeasured, ..table }
    }
}
