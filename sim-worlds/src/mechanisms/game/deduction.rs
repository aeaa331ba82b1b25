//! What a player can work out about a hidden side, from what they see and from how teams have fared.
//! It is exact: every line-up of the hidden side is tried. Sets of seats are bit masks.

use smallvec::SmallVec;

use super::AT_TABLE;
use super::table::GameTable;
use crate::compile::Compiler;
use crate::config::{GameConfig, Text};
use crate::expr::{EvalError, Expr, ExprContext, ExprType};
use crate::runtime::EvalContext;

const MAX_SEATS: usize = 10;
const NAMES: [&str; 3] = ["deduced.suspicion", "deduced.teams", "deduced.teams_with_other"];

/// A value for each of [`NAMES`].
pub(super) type DeducedValues = [f64; NAMES.len()];

pub(super) fn declare(c: &mut Compiler<'_>) {
    for (at, name) in NAMES.into_iter().enumerate() {
        c.names.add_local(name, at, ExprType::Number, ExprContext::DEDUCED);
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

impl Deduction {
    pub(super) fn compile(c: &mut Compiler<'_>, game: &Text, file: &GameConfig) -> Option<Self> {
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
    pub(super) fn observe(
        &self,
        moment: &EvalContext<'_>,
        table: &mut GameTable,
    ) -> Result<(), EvalError> {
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
        moment: &EvalContext<'_>,
        table: &GameTable,
        seat: usize,
    ) -> Result<SmallVec<[DeducedValues; 5]>, EvalError> {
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

fn seats(moment: &EvalContext<'_>, table: &GameTable, condition: &Expr) -> Result<u32, EvalError> {
    let bit = |(seat, mut scope)| Ok(u32::from(condition.holds(&mut scope)?) << seat);
    table.scopes(moment).map(bit).sum()
}
