//! Divides the agents who attend a gathering or a game into groups.

use rand::RngExt;
use sim_core::{AgentId, Draws, RngDomain, Tick, parallel, weighted_index};
use smallvec::SmallVec;

use super::conversation::Speakers;
use crate::compile::Compiler;
use crate::config::{Code, Number};
use crate::expr::{BATCH, EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, concat, sort_key};

pub(crate) struct GroupAssigner {
    domain: RngDomain,
    when: Expr,
    place: Expr,
    mixing: Option<f64>,
}

/// An agent's seat in the row at one place. The fields are in the order that seats sort by.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SeatPosition {
    place: i64,
    position: i64,
    /// The seat's rank before this sort, which orders equal positions.
    rank: u32,
    agent: AgentId,
    /// The bits of the number of seats that the agent moves.
    shift: u64,
}

impl GroupAssigner {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        domain: RngDomain,
        [when, place]: [&Option<Code>; 2],
        mixing: &Option<Number>,
    ) -> Self {
        let agent_context = ExprContext::STATE | ExprContext::RANDOM;
        Self {
            domain,
            when: compiler.condition_or_true(when, agent_context),
            place: place
                .as_ref()
                .map_or(Expr::constant(0.0), |code| compiler.any_value(code, agent_context)),
            mixing: mixing.as_ref().map(|mixing| compiler.bounded(mixing, 0.0..=1e6)),
        }
    }

    /// Forms groups of hosts and their ties. In a random order, each agent who has no seat yet
    /// hosts a full group, if enough of its ties are free. `weight` says how likely a tie is to be
    /// invited.
    pub(crate) fn along_ties(
        &self,
        tick: &Tick<'_>,
        size: usize,
        weight: &Expr,
    ) -> Result<Vec<Speakers>, EvalError> {
        let context = EvalContext::new(tick, self.domain);
        let draws = EvalContext::new(tick, self.domain.and("seat"));
        let mut hosts = context.agents_where(&self.when)?;
        let mut is_free = vec![false; context.society.everyone().len()];
        hosts.iter().for_each(|host| is_free[host.index()] = true);
        hosts.sort_by_cached_key(|&host| draws.round(1).stream(host).random::<u64>());
        let mut groups = Vec::new();
        for host in hosts {
            if !is_free[host.index()] {
                continue;
            }
            let known = context.society.network.others(host);
            let stream = &mut draws.stream(host);
            let weigh = |&other: &AgentId| match is_free[other.index()] {
                true => weight.weight(&mut context.scope(host).with(other)),
                false => Ok(0.0),
            };
            let mut weights: Vec<f64> = known.iter().map(weigh).collect::<Result<_, _>>()?;
            let mut guest = |_| {
                let index = weighted_index(&weights, stream.random())?;
                weights[index] = 0.0;
                Some(known[index])
            };
            if let Some(mut group) = (1..size).map(&mut guest).collect::<Option<Speakers>>() {
                group.insert(0, host);
                group.iter().for_each(|member| is_free[member.index()] = false);
                groups.push(group);
            }
        }
        Ok(groups)
    }

    /// Forms groups of neighbours in each place's row of seats. Every agent has a usual position in
    /// the row, and moves about `mixing` seats from it, so the same people keep meeting. Without
    /// `mixing`, the positions are new each time.
    pub(crate) fn groups(&self, tick: &Tick<'_>, size: usize) -> Result<Vec<Speakers>, EvalError> {
        let context = EvalContext::new(tick, self.domain);
        let this_tick = EvalContext::new(tick, self.domain.and("seat"));
        let usual = EvalContext { rng_key: this_tick.rng_key.timeless(), ..this_tick };
        let mut seats =
            concat(context.for_batches(context.society.living(), |scope, out: &mut Vec<_>| {
                let attending = self.when.holds_in(scope, scope.lanes)?;
                let places = self.place.values_in(scope, attending)?;
                let keys = |context: EvalContext<'_>| -> SmallVec<[_; BATCH]> {
                    attending
                        .iter()
                        .map(|lane| context.rng_key.agent(context.society.key(scope.agents[lane])))
                        .collect()
                };
                let positions: Vec<f64> =
                    Draws::first_of(keys(if self.mixing.is_some() { usual } else { this_tick }));
                let start = out.len();
                out.extend(attending.iter().zip(positions).map(|(lane, position)| SeatPosition {
                    place: sort_key(places[lane]),
                    position: sort_key(position),
                    rank: scope.agents[lane].0,
                    agent: scope.agents[lane],
                    shift: 0,
                }));
                if let Some(mixing) = self.mixing {
                    let mut seats = out[start..].iter_mut();
                    Draws::for_each(keys(this_tick), |mut draws| {
                        let shift = mixing * crate::normal::standard(&mut draws);
                        seats.next().into_iter().for_each(|seat| seat.shift = shift.to_bits());
                    });
                }
                Ok(())
            })?);
        parallel::sort_distinct(&mut seats);
        for (seat, rank) in seats.iter_mut().zip(0..) {
            seat.position = sort_key(f64::from(rank) + f64::from_bits(seat.shift));
            seat.rank = rank;
        }
        parallel::sort_distinct(&mut seats);
        // Those whose place is a gap meet nobody. NaN sorts outside the infinities.
        let gap = sort_key(f64::INFINITY);
        seats.retain(|seat| (!gap..=gap).contains(&seat.place));
        let groups = seats.chunk_by(|a, b| a.place == b.place).flat_map(|row| row.chunks(size));
        Ok(groups
            .filter(|group| group.len() > 1)
            .map(|group| group.iter().map(|seat| seat.agent).collect())
            .collect())
    }
}
