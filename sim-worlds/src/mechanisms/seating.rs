//! How those who come to a gathering or a game fall into groups.

use rand::RngExt;
use sim_core::{AgentId, RngDomain, Tick, weighted_index};

use super::conversation::Speakers;
use crate::compile::Compiler;
use crate::config::{Code, Number};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;

pub(crate) struct GroupAssigner {
    purpose: RngDomain,
    when: Expr,
    place: Expr,
    mixing: Option<f64>,
}

struct SeatPosition {
    place: f64,
    position: f64,
    shift: f64,
    agent: AgentId,
}

impl GroupAssigner {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        purpose: RngDomain,
        [when, place]: [&Option<Code>; 2],
        mixing: &Option<Number>,
    ) -> Self {
        let alone = ExprContext::STATE | ExprContext::DICE;
        Self {
            purpose,
            when: compiler.when(when, alone),
            place: place
                .as_ref()
                .map_or(Expr::constant(0.0), |code| compiler.anything(code, alone)),
            mixing: mixing.as_ref().map(|mixing| compiler.bounded(mixing, 0.0..=1e6)),
        }
    }

    /// In the order of a lottery, each who has no seat yet hosts a full group of their ties, if
    /// enough of them are free. `weight` says how likely a tie is to be asked.
    pub(crate) fn along_ties(
        &self,
        tick: &Tick<'_>,
        size: usize,
        weight: &Expr,
    ) -> Result<Vec<Speakers>, EvalError> {
        let (moment, lots) =
            (EvalContext::of(tick, self.purpose), EvalContext::of(tick, self.purpose.and("seat")));
        let mut hosts = moment.those(&self.when)?;
        let mut is_free = vec![false; moment.society.everyone().len()];
        hosts.iter().for_each(|host| is_free[host.index()] = true);
        hosts.sort_by_cached_key(|&host| lots.round(1).stream(host).random::<u64>());
        let mut groups = Vec::new();
        for host in hosts {
            if !is_free[host.index()] {
                continue;
            }
            let (known, stream) = (moment.society.network.others(host), &mut lots.stream(host));
            let weigh = |&other: &AgentId| match is_free[other.index()] {
                true => weight.weight(&mut moment.scope(host).with(other)),
                false => Ok(0.0),
            };
            let mut weights: Vec<f64> = known.iter().map(weigh).collect::<Result<_, _>>()?;
            let mut guest = |_| {
                let at = weighted_index(&weights, stream.random())?;
                weights[at] = 0.0;
                Some(known[at])
            };
            if let Some(mut group) = (1..size).map(&mut guest).collect::<Option<Speakers>>() {
                group.insert(0, host);
                group.iter().for_each(|member| is_free[member.index()] = false);
                groups.push(group);
            }
        }
        Ok(groups)
    }

    /// Everyone has a usual position in a place's row, and is shifted from it by `mixing` seats, so
    /// regulars keep meeting. Without `mixing`, the positions are new each time.
    pub(crate) fn groups(&self, tick: &Tick<'_>, size: usize) -> Result<Vec<Speakers>, EvalError> {
        let (moment, today) =
            (EvalContext::of(tick, self.purpose), EvalContext::of(tick, self.purpose.and("seat")));
        let usual = EvalContext { rng_key: today.rng_key.timeless(), ..today };
        let seats = moment.for_everyone(|scope, out| {
            if self.when.holds(scope)? {
                let (agent, stream) = (scope.me, &mut today.stream(scope.me));
                let (position, shift) = match self.mixing {
                    Some(seats) => {
                        (usual.stream(agent).random(), seats * crate::normal::standard(stream))
                    }
                    None => (stream.random(), 0.0),
                };
                // Adding zero makes one place of 0 and -0.
                out.push(SeatPosition {
                    place: self.place.value(scope)? + 0.0,
                    position,
                    shift,
                    agent,
                });
            }
            Ok(())
        });
        let mut seats = seats?.joined();
        let order = |a: &SeatPosition, b: &SeatPosition| {
            a.place.total_cmp(&b.place).then(a.position.total_cmp(&b.position))
        };
        seats.sort_by(order);
        seats.iter_mut().zip(0..).for_each(|(seat, at)| seat.position = f64::from(at) + seat.shift);
        seats.sort_by(order);
        let groups = seats.chunk_by(|a, b| a.place == b.place).flat_map(|row| row.chunks(size));
        Ok(groups
            .filter(|group| group.len() > 1)
            .map(|group| group.iter().map(|seat| seat.agent).collect())
            .collect())
    }
}
