//! `[life_reward]`: measures how well each life went over a year, in three parts and their total.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use sim_core::{
    AgentId, Change, Edit, EngineBuilder, Plugin, Reward, RewardId, RngDomain, Saved, Stat, StatId,
    Tick, Tie, tick_system,
};

use super::measures::quantile;
use super::standing;
use crate::compile::Compiler;
use crate::config::{LifeRewardConfig, LifeRewardPreset};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, Phase, Recurrence};

/// The names of the three parts, and then of their total.
pub(crate) const NAMES: [&str; 4] = ["social", "subjective", "economy", "life"];
const RNG_DOMAIN: RngDomain = RngDomain::new("life reward");

/// Each reading below the threshold takes this off the sum of the needs.
const PENALTY: f64 = 5.0;
/// The threshold for a low need. It is a percentile of the population in the Agentopia preset, and
/// a fixed level in the default one.
const LOW_THRESHOLD: f64 = 25.0;
/// In the default preset, each part is clipped to this many standard deviations, so that none can
/// outweigh the rest.
const CLIP: f64 = 3.0;

/// The mean and spread that each part of the life reward is measured against, once known.
#[derive(Resource, Default)]
struct RewardNormalizers(Vec<(f64, f64)>);

impl Saved for RewardNormalizers {
    const SECTION: &str = "life_reward";
    type Stored = Vec<(f64, f64)>;

    fn store(&self) -> Self::Stored {
        self.0.clone()
    }

    fn load(normalizers: Self::Stored) -> Self {
        Self(normalizers)
    }
}

pub(crate) struct LifeReward {
    preset: LifeRewardPreset,
    every: u32,
    read_every: u32,
    /// The number of years in which the default preset still updates its means and standard
    /// deviations.
    settling: u32,
    when: Expr,
    needs: Vec<Expr>,
    vitality: Option<Expr>,
    wealth: Expr,
    enough: f64,
    attention: f64,
    weights: [f64; 3],
    /// The id of the first of the rewards in [`NAMES`].
    first_reward: RewardId,
    /// The hidden stats for the year's number of readings, its sum of needs, and its record of
    /// wealth.
    notes: [StatId; 3],
}

impl LifeReward {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &LifeRewardConfig) -> Self {
        let catalog = &mut compiler.catalog;
        let context = ExprContext::STATE;
        let first_reward = catalog.rewards.len().into();
        catalog.rewards.extend(NAMES.map(String::from));
        let notes = ["readings", "needs", "wealth"].map(|name| {
            let name = format!("life reward {name}");
            catalog.stats.push(Stat::for_mechanism(name, true));
            StatId::from(catalog.stats.len() - 1)
        });
        let needs = config.needs.get_ref();
        compiler.diagnostics.require(
            (1..=16).contains(&needs.len()),
            config.needs.span(),
            "there must be from 1 to 16",
        );
        let is_set = config.enough.is_some() || config.preset == LifeRewardPreset::Agentopia;
        compiler.diagnostics.require(
            is_set,
            config.wealth.span(),
            "this needs `enough`: the wealth past which more counts for nothing",
        );
        let every = compiler.count(&config.every, 1..=u32::MAX);
        Self {
            preset: config.preset,
            every,
            read_every: compiler.count_or(&config.read_every, every.min(7), 1..=every),
            settling: compiler.count_or(&config.settling, 1, 1..=u32::MAX),
            when: compiler.condition_or_true(&config.when, context),
            needs: needs.iter().map(|code| compiler.number(code, context)).collect(),
            vitality: config.vitality.as_ref().map(|code| compiler.number(code, context)),
            wealth: compiler.number(&config.wealth, context),
            enough: compiler.bounded_or(&config.enough, 1.0, 0.000001..=1e15),
            attention: compiler.bounded_or(&config.attention, 600.0, 1.0..=1e6),
            weights: match &config.weights {
                Some(weights) => {
                    weights.each_ref().map(|weight| compiler.bounded(weight, 0.0..=1.0))
                }
                None => [0.4, 0.4, 0.2],
            },
            first_reward,
            notes,
        }
    }

    fn readings_note(&self) -> StatId {
        let [readings, ..] = self.notes;
        readings
    }

    fn wealth_note(&self) -> StatId {
        let [.., wealth] = self.notes;
        wealth
    }

    /// Records the agents' wealth at the start of a year, or on arrival. Agentopia's economy part
    /// is the change from that value.
    fn note_wealth(&self, tick: &mut Tick<'_>, agents: &[AgentId]) -> Result<(), EvalError> {
        if self.preset == LifeRewardPreset::Agentopia {
            let wealth = EvalContext::new(tick, RNG_DOMAIN).values(agents, &self.wealth)?;
            let stat = self.wealth_note();
            tick.apply(agents.iter().zip(wealth).map(|(&agent, value)| Change::Stat {
                agent,
                stat,
                edit: Edit::Set(value),
            }));
        }
        Ok(())
    }

    /// Takes one reading of the needs and the wealth, and adds it to the year's sums.
    fn take_reading(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN);
        let agents = context.agents_where(&self.when)?;
        let mut sums = vec![0.0; agents.len()];
        for (index, need) in self.needs.iter().chain(&self.vitality).enumerate() {
            let values = context.values(&agents, need)?;
            let threshold = if self.preset == LifeRewardPreset::Agentopia {
                quantile(values.clone(), LOW_THRESHOLD / 100.0)
            } else {
                LOW_THRESHOLD
            };
            for (sum, value) in sums.iter_mut().zip(values) {
                *sum += if index < self.needs.len() { value } else { 0.0 }
                    - PENALTY * f64::from(value < threshold);
            }
        }
        let security = |wealth: f64| match self.preset {
            LifeRewardPreset::Default => (wealth / self.enough).clamp(-1.0, 1.0),
            LifeRewardPreset::Agentopia => 0.0,
        };
        let wealth = context.values(&agents, &self.wealth)?;
        tick.apply(agents.iter().zip(sums).zip(wealth).flat_map(|((&agent, sum), wealth)| {
            let additions =
                self.notes.into_iter().zip([1.0, sum / self.needs.len() as f64, security(wealth)]);
            additions.map(move |(stat, value)| Change::Stat { agent, stat, edit: Edit::Add(value) })
        }));
        Ok(())
    }

    /// Returns each part's raw value for each of the agents.
    fn parts(
        &self,
        context: &EvalContext<'_>,
        agents: &[AgentId],
    ) -> Result<[Vec<f64>; 3], EvalError> {
        let feelings: [fn(&Tie) -> f32; 2] = [|tie| tie.affection, |tie| tie.respect];
        let [liked, respected] = feelings.map(|feeling| {
            let graph = standing::graph(&context.society, agents, feeling);
            match self.preset {
                LifeRewardPreset::Default => standing::by_feelings(&graph, self.attention),
                LifeRewardPreset::Agentopia => standing::by_ranks(&graph),
            }
        });
        let notes =
            agents.iter().map(|&agent| self.notes.map(|stat| context.society.stat(agent, stat)));
        let economy = |([readings, _, noted], wealth): ([f64; 3], f64)| match self.preset {
            LifeRewardPreset::Default => noted / readings,
            LifeRewardPreset::Agentopia => wealth - noted,
        };
        Ok([
            liked.into_iter().zip(respected).map(|(a, b)| a.midpoint(b)).collect(),
            notes.clone().map(|[readings, sum, _]| sum / readings).collect(),
            notes.zip(context.values(agents, &self.wealth)?).map(economy).collect(),
        ])
    }

    /// Standardizes and logs the year's rewards, and resets the sums.
    fn close_year(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN);
        let living = context.society.living().to_vec();
        let mut agents = context.agents_where(&self.when)?;
        agents.retain(|&agent| context.society.stat(agent, self.readings_note()) > 0.0);
        let parts = self.parts(&context, &agents)?;
        let is_settling = context.tick / self.every <= self.settling;
        // After settling, the default preset keeps its normalizers, so that a gain which everyone
        // shares still shows.
        let mut reward_normalizers = context.society.resource::<RewardNormalizers>().0.clone();
        let is_default = self.preset == LifeRewardPreset::Default;
        if !agents.is_empty() && (reward_normalizers.is_empty() || is_settling || !is_default) {
            reward_normalizers = parts.iter().map(|values| mean_and_sd(values)).collect();
        }
        for (index, &agent) in agents.iter().enumerate() {
            let z_scores = [0, 1, 2].map(|part| {
                let (mean, sd) = reward_normalizers[part];
                // If all agents were alike, differences stay in the part's own units.
                let value = (parts[part][index] - mean) / if sd > 1e-9 { sd } else { 1.0 };
                if is_default { value.clamp(-CLIP, CLIP) } else { value }
            });
            let total =
                z_scores.iter().zip(self.weights).map(|(value, weight)| value * weight).sum();
            tick.log_rewards(z_scores.into_iter().chain([total]).enumerate().map(
                |(part, value)| {
                    let name = (self.first_reward.index() + part).into();
                    let raw = parts.get(part).map(|values| values[index]);
                    Reward { agent, name, value: Ok(value), raw, seat: None }
                },
            ));
        }
        tick.resource_mut::<RewardNormalizers>().0 = reward_normalizers;
        tick.want_sample();
        tick.apply(living.iter().flat_map(|&agent| {
            self.notes.map(|stat| Change::Stat { agent, stat, edit: Edit::Set(0.0) })
        }));
        self.note_wealth(tick, &living)
    }
}

impl Plugin for LifeReward {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        const NAME: &str = "life_reward";
        engine.add_saved_resource(RewardNormalizers::default());
        let note_founders = tick_system(NAME, &self, |reward, tick| {
            let founders = tick.society().living().to_vec();
            Ok(reward.note_wealth(tick, &founders)?)
        });
        engine.add_opening_system(Phase::Rewards, note_founders);
        let note_arrivals = tick_system(NAME, &self, |reward, tick| {
            let arrivals = tick.arrivals().to_vec();
            Ok(reward.note_wealth(tick, &arrivals)?)
        });
        engine.add_system(Phase::Rewards, note_arrivals);
        let take_reading = tick_system(NAME, &self, |reward, tick| Ok(reward.take_reading(tick)?));
        engine.add_system(
            Phase::Rewards,
            take_reading.run_if(Recurrence::multiples_of(self.read_every).is_due()),
        );
        let close_year = tick_system(NAME, &self, |reward, tick| Ok(reward.close_year(tick)?));
        engine.add_system(
            Phase::Rewards,
            close_year.run_if(Recurrence::multiples_of(self.every).is_due()),
        );
    }
}

/// Returns the mean and the population standard deviation.
fn mean_and_sd(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let sum = values.iter().sum::<f64>();
    let squares = values.iter().map(|value| (value - sum / count) * (value - sum / count));
    (sum / count, (squares.sum::<f64>() / count).sqrt())
}
