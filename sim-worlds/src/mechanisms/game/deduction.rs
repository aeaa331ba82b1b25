//! What a player can work out about a hidden side, from what they see and from how teams have fared.
//! It is exact: every line-up of the hidden side is tried. Sets of seats are bit masks.

use smallvec::SmallVec;

use super::AT_TABLE;
use super::table::Table;
use crate::compile::compiler::Compiler;
use crate::config;
use crate::config::values::Text;
use crate::expr::eval::Fault;
use crate::expr::names::Context;
use crate::expr::{Expr, Type};
use crate::runtime::eval_context::Moment;

const MAX_SEATS: usize = 10;
const NAMES: [&str; 3] = ["deduced.suspicion", "deduced.teams", "deduced.teams_with_other"];

/// A value for each of [`NAMES`].
pub(super) type Deduced = [f64; NAMES.len()];

pub(super) fn declare(c: &mut Compiler<'_>) {
    for (at, name) in NAMES.into_iter().enumerate() {
        c.names.add_local(name, at, Type::Number, Context::DEDUCED);
    }
}

pub(super) struct Deduction {
    hidden: Expr,
    sees: Expr,
    team: Expr,
    size: Expr,
    at_least: Expr,
    proven: Expr,
    place: std::sync::Arc<str>,
}

/// What a whole table has seen.
#[derive(Default)]
pub(super) struct Evidence {
    /// Teams, each with the fewest hidden players that it had.
    failures: Vec<(u32, u32)>,
    /// The largest team that has proved itself, and the earliest of equals.
    proven: u32,
}

impl Deduction {
    pub(super) fn compile(c: &mut Compiler<'_>, game: &Text, file: &file::Game) -> Option<Self> {
        let its = file.deduction.as_ref()?;
        let message = format!("a game with a `deduction` may have at most {MAX_SEATS} roles");
        c.diagnostics.require(file.roles.get_ref().len() <= MAX_SEATS, game.span(), message);
        let [hidden, sees, team, proven] =
            [&its.hidden, &its.sees, &its.team, &its.proven].map(|it| c.condition(it, AT_TABLE));
        let [size, at_least] = [&its.size, &its.at_least].map(|it| c.number(it, AT_TABLE));
        let place = c.diagnostics.place(&its.at_least.span());
        Some(Self { hidden, sees, team, size, at_least, proven, place })
    }

    /// Takes in what a step has shown.
    pub(super) fn observe(&self, moment: &Moment<'_>, table: &mut Table) -> Result<(), Fault> {
        let scope = &mut moment.scope(table.players[0]).with(table.next(0));
        let (at_least, is_proven) = (self.at_least.value(scope)? as u32, self.proven.holds(scope)?);
        if at_least == 0 && !is_proven {
            return Ok(());
        }
        let team = seats(moment, table, &self.team)?;
        if (seats(moment, table, &self.hidden)? & team).count_ones() < at_least {
            return Err(scope.fault(&self.place, "the team has fewer hidden players than this"));
        }
        let evidence = &mut table.evidence;
        if at_least > 0 && !evidence.failures.contains(&(team, at_least)) {
            evidence.failures.push((team, at_least));
        }
        if is_proven && team.count_ones() > evidence.proven.count_ones() {
            evidence.proven = team;
        }
        Ok(())
    }

    /// What the player in `seat` makes of each seat.
    pub(super) fn of(
        &self,
        moment: &Moment<'_>,
        table: &Table,
        seat: usize,
    ) -> Result<SmallVec<[Deduced; 5]>, Fault> {
        let (me, count, mut known) = (table.players[seat], table.players.len(), 1 << seat);
        for (at, &other) in table.players.iter().enumerate() {
            known |= u32::from(self.sees.holds(&mut moment.scope(me).with(other))?) << at;
        }
        let (hidden, team) =
            (seats(moment, table, &self.hidden)?, seats(moment, table, &self.team)?);
        let size = self.size.value(&mut moment.scope(me).with(table.next(seat)))? as u32;
        let line_ups = table.evidence.line_ups(count, hidden, known);
        let kept = table.evidence.kept(count, size, &line_ups);
        let holding =
            |sets: &[u32], part: u32| sets.iter().filter(|&it| it & part == part).count() as f64;
        let of_seat = |at: usize| {
            let suspicion = holding(&line_ups, 1 << at) / line_ups.len().max(1) as f64;
            [suspicion, holding(&kept, team), holding(&kept, team | 1 << at)]
        };
        Ok((0..count).map(of_seat).collect())
    }
}

type Sets = SmallVec<[u32; 10]>;

fn seats(moment: &Moment<'_>, table: &Table, condition: &Expr) -> Result<u32, Fault> {
    let bit = |(seat, mut scope)| Ok(u32::from(condition.holds(&mut scope)?) << seat);
    table.scopes(moment).map(bit).sum()
}

fn sets(seats: usize, size: u32) -> impl Iterator<Item = u32> {
    (0..1u32 << seats).filter(move |set| set.count_ones() == size)
}

impl Evidence {
    /// Who the `hidden` may be, to one who knows the side of the `known`.
    fn line_ups(&self, seats: usize, hidden: u32, known: u32) -> Sets {
        let fits = |it: &u32| {
            it & known == hidden & known
                && self.failures.iter().all(|&(team, count)| (it & team).count_ones() >= count)
        };
        sets(seats, hidden.count_ones()).filter(fits).collect()
    }

    /// The teams that are clean under the most line-ups. Of those, any that are within the proven
    /// team, or else any that hold all of it.
    fn kept(&self, seats: usize, size: u32, line_ups: &[u32]) -> Sets {
        let clean = |team: u32| line_ups.iter().filter(|&it| it & team == 0).count();
        let most = sets(seats, size).map(clean).max();
        let best: Sets = sets(seats, size).filter(|&team| Some(clean(team)) == most).collect();
        let narrowed = |keep: &dyn Fn(u32) -> bool| {
            Some(best.iter().copied().filter(|&it| keep(it)).collect::<Sets>())
                .filter(|it| !it.is_empty())
        };
        let within = narrowed(&|team| team & self.proven == team);
        within.or_else(|| narrowed(&|team| team & self.proven == self.proven)).unwrap_or(best)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_team_is_shunned_and_a_proven_one_is_built_on() {
        let mut evidence = Evidence { failures: vec![(0b00110, 1)], proven: 0 };
        let line_ups = evidence.line_ups(5, 0b10010, 0b00001);
        assert_eq!(line_ups[..], [0b00110, 0b01010, 0b01100, 0b10010, 0b10100]);
        assert_eq!(evidence.kept(5, 2, &line_ups)[..], [0b01001, 0b10001]);
        evidence.proven = 0b01001;
        assert_eq!(evidence.kept(5, 2, &line_ups)[..], [0b01001]);
        assert_eq!(evidence.kept(5, 3, &line_ups)[..], [0b01011, 0b01101, 0b11001]);
    }
}
