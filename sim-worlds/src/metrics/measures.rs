//! `[rewards]` and `[metrics]`: logs an expression's value for each agent, or a summary of it over
//! the society.

use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{
    AgentId, EngineBuilder, Metric, MetricId, Plugin, Reward, RewardId, RngDomain, Tick, TickError,
    tick_system,
};

use crate::compile::Compiler;
use crate::config::{MeasureConfig, MetricStatistic, Text};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, Phase, Recurrence, concat};

enum MeasureOutput {
    Reward(RewardId),
    Metric(MetricId, MetricStatistic),
}

/// One entry of `[rewards]` or `[metrics]`.
pub(crate) struct Measure {
    name: String,
    output: MeasureOutput,
    domain: RngDomain,
    value: Expr,
    /// A metric leaves out those who lack any of these attributes, whichever its value reads first.
    required: Vec<usize>,
    when: Expr,
    every: u32,
}

impl Measure {
    pub(crate) fn reward(compiler: &mut Compiler<'_>, name: &Text, config: &MeasureConfig) -> Self {
        if let Some(statistic) = &config.statistic {
            compiler
                .diagnostics
                .error(statistic.span(), "this key has no effect here; it belongs in a metric");
        }
        let is_new = !compiler.catalog.rewards.contains(name.get_ref());
        compiler.diagnostics.require(
            is_new,
            name.span(),
            "a game, [judge] or [life_reward] has a reward of this name",
        );
        let name = name.get_ref();
        let output = MeasureOutput::Reward(compiler.catalog.rewards.len().into());
        compiler.catalog.rewards.push(name.into());
        Self::compile(compiler, output, "reward", name, config)
    }

    pub(crate) fn metric(compiler: &mut Compiler<'_>, name: &Text, config: &MeasureConfig) -> Self {
        let is_new = !compiler.catalog.metrics.contains(name.get_ref());
        compiler.diagnostics.require(is_new, name.span(), "[ledger] has a metric of this name");
        let name = name.get_ref();
        let statistic = config
            .statistic
            .as_ref()
            .map_or(MetricStatistic::Mean, |statistic| *statistic.get_ref());
        let output = MeasureOutput::Metric(compiler.catalog.metrics.len().into(), statistic);
        compiler.catalog.metrics.push(name.into());
        Self::compile(compiler, output, "metric", name, config)
    }

    fn compile(
        compiler: &mut Compiler<'_>,
        output: MeasureOutput,
        kind: &str,
        name: &str,
        config: &MeasureConfig,
    ) -> Self {
        let context = ExprContext::STATE | ExprContext::RANDOM;
        let when = compiler.condition_or_true(&config.when, context);
        let value = match output {
            MeasureOutput::Metric(..) => compiler.number_or_gap(&config.value, context),
            MeasureOutput::Reward(_) => {
                compiler.guarded(&when, |compiler| compiler.number(&config.value, context))
            }
        };
        let attributes = &compiler.catalog.attributes;
        let is_required =
            |&index: &usize| attributes[index].has_gaps && value.takes_as_known(index.into());
        Self {
            required: (0..attributes.len()).filter(is_required).collect(),
            name: format!("{kind}s.{name}"),
            output,
            domain: RngDomain::new(kind).and(name),
            value,
            when,
            every: compiler.count_or(&config.every, 1, 1..=u32::MAX),
        }
    }

    /// Returns each agent's value. A metric leaves out those for whom it would read a gap.
    fn values(&self, tick: &Tick<'_>) -> Result<Vec<(AgentId, f64)>, EvalError> {
        let context = EvalContext::new(tick, self.domain);
        let values = context.for_batches(context.society.living(), |scope, out: &mut Vec<_>| {
            let lanes = self.when.holds_in(scope, scope.lanes)?;
            let (values, lanes) = match self.output {
                MeasureOutput::Metric(..) => {
                    let has = |lane: usize, index| {
                        scope.society.persona(scope.agents[lane]).attribute(index).is_some()
                    };
                    let lanes =
                        lanes.filter(|lane| self.required.iter().all(|&index| has(lane, index)));
                    self.value.values_unless_gap(scope, lanes)?
                }
                MeasureOutput::Reward(_) => (self.value.values_in(scope, lanes)?, lanes),
            };
            out.extend(lanes.iter().map(|lane| (scope.agents[lane], values[lane])));
            Ok(())
        });
        values.map(concat)
    }
}

impl Plugin for Measure {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        let phase = match self.output {
            MeasureOutput::Reward(_) => Phase::Rewards,
            MeasureOutput::Metric(..) => Phase::Metrics,
        };
        engine.add_opening_system(phase, tick_system(&self.name, &self, Self::open));
        let system = tick_system(&self.name, &self, Self::run);
        engine.add_system(phase, system.run_if(Recurrence::multiples_of(self.every).is_due()));
    }
}

impl Measure {
    fn open(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        match self.output {
            // Nobody has chosen yet, so the value is missing rather than zero.
            MeasureOutput::Metric(name, _) if self.value.reads_a_choice() => {
                tick.log_metric(Metric::new(name, None));
                Ok(())
            }
            MeasureOutput::Metric(..) => self.run(tick),
            MeasureOutput::Reward(_) => Ok(()),
        }
    }

    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let values = self.values(tick)?;
        match self.output {
            MeasureOutput::Reward(name) => {
                tick.log_rewards(values.into_iter().map(|(agent, value)| Reward {
                    agent,
                    name,
                    value: Ok(value),
                    raw: None,
                    seat: None,
                }));
            }
            MeasureOutput::Metric(name, statistic) => {
                let is_of_minority = 2 * values.len() < tick.society().living().len();
                let value =
                    statistic.summarize(values.into_iter().map(|(_, value)| value).collect());
                let value = value.filter(|value| value.is_finite());
                tick.log_metric(Metric { name, value, is_of_minority });
            }
        }
        Ok(())
    }
}

impl MetricStatistic {
    /// Returns the statistic of the values, or `None` if it is undefined for them.
    fn summarize(self, mut values: Vec<f64>) -> Option<f64> {
        // The sum is taken in order of id, so that the result does not depend on the threads.
        let sum = values.iter().fold(0.0, |sum, value| sum + value);
        let count = values.len() as f64;
        match self {
            Self::Sum => Some(sum),
            _ if values.is_empty() => None,
            Self::Mean => Some(sum / count),
            Self::Min => values.into_iter().reduce(f64::min),
            Self::Max => values.into_iter().reduce(f64::max),
            Self::Sd => {
                let squares = values.iter().map(|value| (value - sum / count).powi(2));
                Some((squares.sum::<f64>() / count).sqrt())
            }
            Self::Median => Some(quantile(values, 0.5)),
            Self::Gini => {
                values.sort_unstable_by(f64::total_cmp);
                let ranked = values
                    .iter()
                    .zip(1..)
                    .map(|(value, rank)| (2.0 * f64::from(rank) - count - 1.0) * value);
                (sum > 0.0).then(|| ranked.sum::<f64>() / (count * sum))
            }
        }
    }
}

/// Returns a quantile, by linear interpolation between the two nearest values. It is 0 if there are
/// no values.
pub(crate) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    let position = share * values.len().saturating_sub(1) as f64;
    let [low, high] = [position.floor(), position.ceil()]
        .map(|index| values.get(index as usize).copied().unwrap_or(0.0));
    low + (high - low) * position.fract()
}
