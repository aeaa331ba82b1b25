//! Computes what a player can work out about a hidden side, from what they see and from how teams
//! have fared. The result is exact, because every line-up of the hidden side is tried. Sets of
//! seats are bit masks.

use smallvec::SmallVec;

use super::TABLE_CONTEXT;
use super::table::GameTable;
use crate::compile::Compiler;
use crate::config::{GameConfig, Text};
use crate::expr::{EvalError, Expr, ExprContext, ExprType};
use crate::runtime::EvalContext;

const MAX_SEATS: usize = 10;
const NAMES: [&str; 3] = ["deduced.suspicion", "deduced.teams", "deduced.teams_with_other"];

/// The value of each of [`NAMES`].
pub(super) type DeducedValues = [f64; NAMES.len()];

/// Declares the `deduced.NAME` names.
pub(super) fn declare(compiler: &mut Compiler<'_>) {
    for (index, name) in NAMES.into_iter().enumerate() {
        compiler.names.add_local(name, index, ExprType::Number, ExprContext::DEDUCED);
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
    pub(super) fn compile(
        compiler: &mut Compiler<'_>,
        game: &Text,
        config: &GameConfig,
    ) -> Option<Self> {
        let deduction = config.deduction.as_ref()?;
        let message = format!("a game with a `deduction` may have at most {MAX_SEATS} roles");
        compiler.diagnostics.require(
            config.roles.get_ref().len() <= MAX_SEATS,
            game.span(),
            message,
        );
        let [hidden, sees, team, proven] =
            [&deduction.hidden, &deduction.sees, &deduction.team, &deduction.proven]
                .map(|code| compiler.condition(code, TABLE_CONTEXT));
        let [size, at_least] =
            [&deduction.size, &deduction.at_least].map(|code| compiler.number(code, TABLE_CONTEXT));
        let place = compiler.diagnostics.place(&deduction.at_least.span());
        Some(Self { hidden, sees, team, size, at_least, proven, place })
    }

    /// Adds what a step has revealed to the table's evidence.
    pub(super) fn observe(
        &self,
        context: &EvalContext<'_>,
        table: &mut GameTable,
    ) -> Result<(), EvalError> {
        let scope = &mut context.scope(table.players[0]).with(table.next(0));
        let at_least = self.at_least.value(scope)? as u32;
        let is_proven = self.proven.holds(scope)?;
        if at_least == 0 && !is_proven {
            return Ok(());
        }
        let team = seats_where(context, table, &self.team)?;
        if (seats_where(context, table, &self.hidden)? & team).count_ones() < at_least {
            return Err(scope.error_at(&self.place, "the team has fewer hidden players than this"));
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

    /// Returns what the player in `seat` deduces about each seat.
    pub(super) fn deduce(
        &self,
        context: &EvalContext<'_>,
        table: &GameTable,
        seat: usize,
    ) -> Result<SmallVec<[DeducedValues; 5]>, EvalError> {
        let me = table.players[seat];
        let count = table.players.len();
        let mut known = 1 << seat;
        for (index, &other) in table.players.iter().enumerate() {
            known |= u32::from(self.sees.holds(&mut context.scope(me).with(other))?) << index;
        }
        let hidden = seats_where(context, table, &self.hidden)?;
        let team = seats_where(context, table, &self.team)?;
        let size = self.size.value(&mut context.scope(me).with(table.next(seat)))? as u32;
        let line_ups = table.evidence.line_ups(count, hidden, known);
        let best_teams = table.evidence.best_teams(count, size, &line_ups);
        let count_containing = |sets: &[u32], subset: u32| {
            sets.iter().filter(|&set| set & subset == subset).count() as f64
        };
        let values_for = |index: usize| {
            let suspicion = count_containing(&line_ups, 1 << index) / line_ups.len().max(1) as f64;
            [
                suspicion,
                count_containing(&best_teams, team),
                count_containing(&best_teams, team | 1 << index),
            ]
        };
        Ok((0..count).map(values_for).collect())
    }
}

/// Returns the set of seats for which a condition holds.
fn seats_where(
    context: &EvalContext<'_>,
    table: &GameTable,
    condition: &Expr,
) -> Result<u32, EvalError> {
    let bit = |(seat, mut scope)| Ok(u32::from(condition.holds(&mut scope)?) << seat);
    table.scopes(context).map(bit).sum()
}
