//! `[network]`: how ties fade, change kind and end.

use std::borrow::Cow;
use std::sync::Arc;

use sim_core::{Change, Mechanism, RngDomain, Tick, TickError, Tie};

use crate::compile::Compiler;
use crate::config::NetworkConfig;
use crate::expr::{EvalError, Expr, ExprContext, Scope, push};
use crate::runtime::{EvalContext, Schedule};

const DEFAULT_MAX_TIES: u32 = 32;

pub(crate) fn kind_names(network: &NetworkConfig) -> Vec<String> {
    match &network.kinds {
        Some(kinds) => kinds.get_ref().keys().map(|name| name.get_ref().clone()).collect(),
        None => vec!["acquaintance".into()],
    }
}

pub(crate) struct TieRules {
    schedule: Schedule,
    /// Affection, then respect.
    drift: [Expr; 2],
    ends_when: Expr,
    /// The conditions of all kinds but the last, which is what remains.
    kinds: Vec<Expr>,
    /// Whether time alone can change a tie.
    pub(crate) needs_upkeep: bool,
}

impl TieRules {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, file: &NetworkConfig) -> Arc<Self> {
        compiler.catalog.max_ties =
            compiler.count_or(&file.max_ties, DEFAULT_MAX_TIES, 1..=1000) as usize;
        let pair = ExprContext::STATE | ExprContext::OTHER;
        let mut kinds = Vec::new();
        if let Some(table) = &file.kinds {
            let entries = compiler.entries(table.get_ref());
            let catches_all =
                entries.last().is_some_and(|(_, code)| code.get_ref().text.trim() == "true");
            let span = entries.last().map_or(table.span(), |(_, code)| code.span());
            compiler.diagnostics.require(
                catches_all,
                span,
                "the last kind must be `true`, so that every tie has one",
            );
            for (name, _) in entries.iter().filter(|it| it.0.get_ref() == "clustering") {
                compiler.diagnostics.error(name.span(), "`clustering` is a reserved word");
            }
            kinds.extend(entries.iter().map(|(_, code)| compiler.condition(code, pair)));
            kinds.pop();
        }
        let context = pair | ExprContext::DICE;

        let in_time = [&file.affection_drift, &file.respect_drift, &file.ends_when];
        let needs_upkeep = !kinds.is_empty() || in_time.iter().any(|code| code.is_some());
        if let Some(every) = file.every.as_ref().filter(|_| !needs_upkeep) {
            compiler.diagnostics.error(
                every.span(),
                "this key has no effect without a drift, `ends_when` or `kinds`",
            );
        }
        Arc::new(Self {
            needs_upkeep,
            schedule: Schedule::compile(compiler, &file.every, &None),
            drift: [&file.affection_drift, &file.respect_drift]
                .map(|code| compiler.number_or(code, 0.0, context)),
            ends_when: compiler.only_when(&file.ends_when, context),
            kinds,
        })
    }

    /// Gives each tie the kind that it should have.
    pub(crate) fn classify(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        self.update(tick, &[0.0; 2].map(Expr::constant), &Expr::constant(0.0))
    }

    fn update(
        &self,
        tick: &mut Tick<'_>,
        by: &[Expr; 2],
        ends_when: &Expr,
    ) -> Result<(), EvalError> {
        let moment = EvalContext::of(tick, RngDomain::new("ties"));
        let changes = moment.for_everyone(|own, out| {
            let agent = own.me;
            for (other, old) in moment.society.network.ties_of(agent) {
                let scope = &mut moment.scope(agent).with_tie(other, Some(old));
                let tie = self.moved(*old, by, scope)?;
                if ends_when.holds(scope)? {
                    out.push(Change::EndTie { agent, other, cause: None });
                } else if tie != *old {
                    push(out, || Change::Tie { agent, other, tie });
                }
            }
            Ok(())
        })?;
        tick.apply(changes);
        Ok(())
    }

    /// The tie with `by` added to its feelings, and the kind that it then has.
    pub(crate) fn moved(
        &self,
        mut tie: Tie,
        by: &[Expr; 2],
        scope: &mut Scope<'_>,
    ) -> Result<Tie, EvalError> {
        for (feeling, by) in [&mut tie.affection, &mut tie.respect].into_iter().zip(by) {
            *feeling = (*feeling + by.value(scope)? as f32).clamp(-Tie::LIMIT, Tie::LIMIT);
        }
        scope.tie = Some(Cow::Owned(tie));
        for (kind, condition) in self.kinds.iter().enumerate() {
            if condition.holds(scope)? {
                return Ok(Tie { kind: kind.into(), ..tie });
            }
        }
        Ok(Tie { kind: self.kinds.len().into(), ..tie })
    }
}

pub(crate) struct TieUpkeep(pub(crate) Arc<TieRules>);

impl Mechanism for TieUpkeep {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let Self(network) = self;
        if !network.schedule.is_due(tick.now()) {
            return Ok(());
        }
        Ok(network.update(tick, &network.drift, &network.ends_when)?)
    }
}
