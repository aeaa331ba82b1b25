//! `[rewards]` and `[metrics]`: logs an expression's value for each agent, or a summary of it over
//! the society.

use sim_core::{
    AgentId, Mechanism, Metric, MetricId, Reward, RewardId, RngDomain, Tick, TickError,
};

use crate::compile::Compiler;
use crate::config::{MeasureConfig, MetricStatistic, Text};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{Chunks, EvalContext};

enum MeasureOutput {
    Reward(RewardId),
    Metric(MetricId, MetricStatistic),
}

/// One entry of `[rewards]` or `[metrics]`.
pub(crate) struct Measure {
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
        Self::compile(compiler, output, RngDomain::new("reward").and(name), config)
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
        Self::compile(compiler, output, RngDomain::new("metric").and(name), config)
    }

    fn compile(
        compiler: &mut Compiler<'_>,
        output: MeasureOutput,
        domain: RngDomain,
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
            output,
            domain,
            value,
            when,
            every: compiler.count_or(&config.every, 1, 1..=u32::MAX),
        }
    }

    /// Returns each agent's value. A metric leaves out those for whom it would read a gap.
    fn values(&self, tick: &Tick<'_>) -> Result<Vec<(AgentId, f64)>, EvalError> {
        EvalContext::new(tick, self.domain)
            .for_everyone(|scope, out| {
                if self.when.holds(scope)? {
                    let lacks =
                        |&index: &usize| scope.society.persona(scope.me).attribute(index).is_none();
                    let value = match self.output {
                        MeasureOutput::Metric(..) if self.required.iter().any(lacks) => None,
                        MeasureOutput::Metric(..) => self.value.value_unless_gap(scope)?,
                        MeasureOutput::Reward(_) => Some(self.value.value(scope)?),
                    };
                    out.extend(value.map(|value| (scope.me, value)));
                }
                Ok(())
            })
            .map(Chunks::into_vec)
    }
}

impl Mechanism for Measure {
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
        if !tick.now().is_multiple_of(self.every) {
            return Ok(());
        }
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
                let is_of_minority = 2 * values.len() < tick.society().view().living().len();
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
                values.sort_by(f64::total_cmp);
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
    values.sort_by(f64::total_cmp);
    let position = share * values.len().saturating_sub(1) as f64;
    let [low, high] = [position.floor(), position.ceil()]
        .map(|index| values.get(index as usize).copied().unwrap_or(0.0));
    low + (high - low) * position.fract()
}
