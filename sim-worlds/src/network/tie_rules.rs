//! The rules by which ties drift, change kind and end.

use std::borrow::Cow;
use std::sync::Arc;

use sim_core::{Change, Mechanism, RngDomain, Tick, TickError, Tie};

use crate::compile::Compiler;
use crate::config::NetworkConfig;
use crate::expr::{EvalError, Expr, ExprContext, Scope, push};
use crate::runtime::{EvalContext, Schedule};

const DEFAULT_MAX_TIES: u32 = 32;

/// Returns the names of the kinds of tie.
pub(crate) fn kind_names(network: &NetworkConfig) -> Vec<String> {
    match &network.kinds {
        Some(kinds) => kinds.get_ref().keys().map(|name| name.get_ref().clone()).collect(),
        None => vec!["acquaintance".into()],
    }
}

pub(crate) struct TieRules {
    schedule: Schedule,
    /// The drift of affection, and then of respect.
    drift: [Expr; 2],
    ends_when: Expr,
    /// The condition of each kind but the last, which takes all the remaining ties.
    kinds: Vec<Expr>,
    /// Whether time alone can change a tie.
    pub(crate) needs_upkeep: bool,
}

impl TieRules {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &NetworkConfig) -> Arc<Self> {
        compiler.catalog.max_ties =
            compiler.count_or(&config.max_ties, DEFAULT_MAX_TIES, 1..=1000) as usize;
        let pair = ExprContext::STATE | ExprContext::OTHER;
        let mut kinds = Vec::new();
        if let Some(table) = &config.kinds {
            let entries = compiler.entries(table.get_ref());
            let catches_all =
                entries.last().is_some_and(|(_, code)| code.get_ref().text.trim() == "true");
            let span = entries.last().map_or(table.span(), |(_, code)| code.span());
            compiler.diagnostics.require(
                catches_all,
                span,
                "the last kind must be `true`, so that every tie has one",
            );
            for (name, _) in entries.iter().filter(|(name, _)| name.get_ref() == "clustering") {
                compiler.diagnostics.error(name.span(), "`clustering` is a reserved word");
            }
            kinds.extend(entries.iter().map(|(_, code)| compiler.condition(code, pair)));
            kinds.pop();
        }
        let context = pair | ExprContext::RANDOM;

        let changes_over_time = [&config.affection_drift, &config.respect_drift, &config.ends_when];
        let needs_upkeep = !kinds.is_empty() || changes_over_time.iter().any(|code| code.is_some());
        if let Some(every) = config.every.as_ref().filter(|_| !needs_upkeep) {
            compiler.diagnostics.error(
                every.span(),
                "this key has no effect without a drift, `ends_when` or `kinds`",
            );
        }
        Arc::new(Self {
            needs_upkeep,
            schedule: Schedule::compile(compiler, &config.every, &None),
            drift: [&config.affection_drift, &config.respect_drift]
                .map(|code| compiler.number_or(code, 0.0, context)),
            ends_when: compiler.condition_or_false(&config.ends_when, context),
            kinds,
        })
    }

    /// Gives each tie the kind that it should have.
    pub(crate) fn classify(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        self.update(tick, &[0.0; 2].map(Expr::constant), &Expr::constant(0.0))
    }

    /// Adds `drift` to every tie's feelings, updates its kind, and ends it if `ends_when` holds.
    fn update(
        &self,
        tick: &mut Tick<'_>,
        drift: &[Expr; 2],
        ends_when: &Expr,
    ) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, RngDomain::new("ties"));
        let changes = context.for_everyone(|holder, out| {
            let agent = holder.me;
            for (other, old) in context.society.network.ties_of(agent) {
                let scope = &mut context.scope(agent).with_tie(other, Some(old));
                let tie = self.drifted(*old, drift, scope)?;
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

    /// Returns the tie with `drift` added to its feelings, and with the kind that it then has.
    pub(crate) fn drifted(
        &self,
        mut tie: Tie,
        drift: &[Expr; 2],
        scope: &mut Scope<'_>,
    ) -> Result<Tie, EvalError> {
        for (feeling, drift) in [&mut tie.affection, &mut tie.respect].into_iter().zip(drift) {
            *feeling = (*feeling + drift.value(scope)? as f32).clamp(-Tie::LIMIT, Tie::LIMIT);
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

/// The mechanism that updates all ties when that is due.
pub(crate) struct TieUpkeep(pub(crate) Arc<TieRules>);

impl Mechanism for TieUpkeep {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let Self(rules) = self;
        if !rules.schedule.is_due(tick.now()) {
            return Ok(());
        }
        Ok(rules.update(tick, &rules.drift, &rules.ends_when)?)
    }
}
