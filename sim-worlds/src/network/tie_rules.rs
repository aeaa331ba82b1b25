//! The rules by which ties drift, change kind and end.

use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{Change, EngineBuilder, Plugin, RngDomain, Tick, Tie, parallel, tick_system};

use crate::compile::Compiler;
use crate::config::NetworkConfig;
use crate::expr::{BATCH, BatchScope, EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, Phase, Recurrence};

const DEFAULT_MAX_TIES: u32 = 32;

/// Returns the names of the kinds of tie.
pub(crate) fn kind_names(network: &NetworkConfig) -> Vec<String> {
    match &network.kinds {
        Some(kinds) => kinds.get_ref().keys().map(|name| name.get_ref().clone()).collect(),
        None => vec!["acquaintance".into()],
    }
}

pub(crate) struct TieRules {
    schedule: Recurrence,
    /// The drift of affection, and then of respect.
    drift: [Expr; 2],
    ends_when: Expr,
    /// The condition of each kind but the last, which takes all the remaining ties.
    kinds: Vec<Expr>,
    /// Whether time alone can change a tie.
    needs_upkeep: bool,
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
            schedule: Recurrence::compile(compiler, &config.every, &None),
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
        let network = context.society.network;
        let holders = context.society.roster.by_row();
        let parts = parallel::map_ranges(holders.len(), BATCH, |rows| {
            let holders = &holders[rows];
            let mut ties: Vec<Tie> = holders
                .iter()
                .flat_map(|&agent| network.ties_of(agent))
                .map(|(_, tie)| *tie)
                .collect();
            let pairs = &mut holders.iter().flat_map(|&agent| {
                network.others(agent).iter().map(move |&other| (agent, Some(other)))
            });
            let mut ended = Vec::new();
            let scope = &mut context.batch();
            for batch in ties.chunks_mut(BATCH) {
                scope.load(pairs);
                batch.iter().enumerate().for_each(|(lane, &tie)| scope.set_tie(lane, Some(tie)));
                self.drift(batch, drift, scope)?;
                let ending = ends_when.holds_in(scope, scope.lanes)?;
                ended.extend(
                    ending
                        .iter()
                        .filter_map(|lane| Some((scope.agents[lane], scope.other_in(lane)?))),
                );
            }
            Ok((ties, ended))
        });
        let (ties, ended): (_, Vec<_>) = parts.into_iter().collect::<Result<_, EvalError>>()?;
        tick.replace_ties(BATCH, ties);
        let mut ended = ended.concat();
        ended.sort_unstable();
        tick.apply(ended.into_iter().map(|(agent, other)| Change::EndTie {
            agent,
            other,
            cause: None,
        }));
        Ok(())
    }

    /// Adds `drift` to the feelings of each lane's tie, and gives it the kind that it then has.
    pub(crate) fn drift(
        &self,
        ties: &mut [Tie],
        drift: &[Expr; 2],
        scope: &mut BatchScope<'_>,
    ) -> Result<(), EvalError> {
        let affection = drift[0].values_in(scope, scope.lanes)?;
        let respect = drift[1].values_in(scope, scope.lanes)?;
        let drifted =
            |feeling: f32, drift: f64| (feeling + drift as f32).clamp(-Tie::LIMIT, Tie::LIMIT);
        for (lane, tie) in ties.iter_mut().enumerate() {
            tie.affection = drifted(tie.affection, affection[lane]);
            tie.respect = drifted(tie.respect, respect[lane]);
            scope.set_tie(lane, Some(*tie));
            tie.kind = self.kinds.len().into();
        }
        let mut remaining = scope.lanes;
        for (kind, condition) in self.kinds.iter().enumerate() {
            let holding = condition.holds_in(scope, remaining)?;
            holding.iter().for_each(|lane| ties[lane].kind = kind.into());
            remaining = remaining - holding;
        }
        Ok(())
    }
}

impl Plugin for TieRules {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        if self.needs_upkeep {
            let system = tick_system("network", &self, |rules, tick| {
                Ok(rules.update(tick, &rules.drift, &rules.ends_when)?)
            });
            engine.add_system(Phase::Upkeep, system.run_if(self.schedule.is_due()));
        }
    }
}
