//! Divides the agents who attend a gathering or a game into groups.

use rand::RngExt;
use sim_core::{AgentId, RngDomain, Tick, weighted_index};

use super::conversation::Speakers;
use crate::compile::Compiler;
use crate::config::{Code, Number};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;

pub(crate) struct GroupAssigner {
    domain: RngDomain,
    when: Expr,
    place: Expr,
    mixing: Option<f64>,
}

/// An agent's position in the row of seats at one place.
struct SeatPosition {
    place: f64,
    position: f64,
    shift: f64,
    agent: AgentId,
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
        let seats = context.for_everyone(|scope, out| {
            if self.when.holds(scope)? {
                let agent = scope.me;
                let stream = &mut this_tick.stream(scope.me);
                let (position, shift) = match self.mixing {
                    Some(seats) => {
                        (usual.stream(agent).random(), seats * crate::normal::standard(stream))
                    }
                    None => (stream.random(), 0.0),
                };
                // Adding zero turns -0 into 0, so that the two are one place.
                out.push(SeatPosition {
                    place: self.place.value(scope)? + 0.0,
                    position,
                    shift,
                    agent,
                });
            }
            Ok(())
        });
        let mut seats = seats?.into_vec();
        let order = |a: &SeatPosition, b: &SeatPosition| {
            a.place.total_cmp(&b.place).then(a.position.total_cmp(&b.position))
        };
        seats.sort_by(order);
        seats
            .iter_mut()
            .zip(0..)
            .for_each(|(seat, index)| seat.position = f64::from(index) + seat.shift);
        seats.sort_by(order);
        let groups = seats.chunk_by(|a, b| a.place == b.place).flat_map(|row| row.chunks(size));
        Ok(groups
            .filter(|group| group.len() > 1)
            .map(|group| group.iter().map(|seat| seat.agent).collect())
            .collect())
    }
}
