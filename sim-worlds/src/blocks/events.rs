//! `[events]`: things that happen to people, by the calendar or by chance.

use sim_core::{Mechanism, Purpose, Tick, TickError};

use super::Moment;
use super::consequence::Consequence;
use crate::compile::Compiler;
use crate::expr::{Cause, Context, Expr};
use crate::file;

pub(crate) struct Happening {
    purpose: Purpose,
    has_company: bool,
    when: Expr,
    consequence: Consequence,
}

impl Happening {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, name: &str, event: &file::Event) -> Self {
        let has_company = matches!(event.with, Some(file::Company::Tie));
        let context = Context::STATE | if has_company { Context::OTHER } else { Context::NONE };
        Self {
            has_company,
            purpose: Purpose::new("event").and(name),
            when: compiler.condition(&event.when, context | Context::DICE),
            consequence: Consequence::compile(
                compiler,
                name,
                &event.amount,
                &event.effects,
                context,
            ),
        }
    }
}

impl Mechanism for Happening {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let changes = Moment::of(tick, self.purpose).for_everyone(|scope, out| {
            if (!self.has_company || scope.meet_a_tie()) && self.when.holds(scope)? {
                self.consequence.changes(scope, Cause::default(), out)?;
            }
            Ok(())
        })?;
        tick.apply(changes);
        Ok(())
    }
}
