//! `[life_reward]`: measures how well each life went over a year, in three parts and their total.
//! The total is also paid in increments, as the year goes.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use sim_core::{
    AgentId, Catalog, Change, Edit, EngineBuilder, Plugin, Reward, RewardId, RngDomain, Saved,
    Stat, StatId, Tick, tick_system,
};

use super::measures::quantile;
use super::standing;
use crate::compile::{Compiler, LifeIncrements};
use crate::config::{LifeRewardConfig, LifeRewardPreset};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, Phase, Recurrence};

/// The names of the three parts, and then of their total.
pub(crate) const NAMES: [&str; 4] = ["social", "subjective", "economy", "life"];
/// The name of the total's increments. No world can give a name with a dot to another reward.
pub const LIFE_INCREMENT: &str = "life.increment";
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
    /// The hidden stat for the sum of the year's increments so far, if any are paid.
    paid_note: Option<StatId>,
}

/// The life reward of each agent that counts, as it would be if the year ended now.
struct YearSoFar {
    agents: Vec<AgentId>,
    /// Each part's raw value for each agent.
    parts: [Vec<f64>; 3],
    reward_normalizers: Vec<(f64, f64)>,
    /// Each agent's standardized parts, and then their total.
    values: Vec<[f64; 4]>,
}

impl LifeReward {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &LifeRewardConfig) -> Self {
        let catalog = &mut compiler.catalog;
        let context = ExprContext::STATE;
        let first_reward = catalog.rewards.len().into();
        catalog.rewards.extend(NAMES.map(String::from));
        let notes = ["readings", "needs", "wealth"].map(|name| add_note(catalog, name));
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
        let read_every = compiler.count_or(&config.read_every, every.min(7), 1..=every);
        // A run keeps the rows that its format had.
        let has_increments = every / read_every > 1 && !compiler.is_first_format();
        let paid_note = has_increments.then(|| {
            compiler.life_increments =
                Some(LifeIncrements { every: read_every, a_year: every / read_every });
            compiler.catalog.rewards.push(LIFE_INCREMENT.into());
            add_note(&mut compiler.catalog, "paid")
        });
        Self {
            preset: config.preset,
            every,
            read_every,
            paid_note,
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
        let social = standing::of_agents(&context.society, agents, |ratings| match self.preset {
            LifeRewardPreset::Default => ratings.standing_by_feelings(self.attention),
            LifeRewardPreset::Agentopia => ratings.standing_by_ranks(),
        });
        let notes =
            agents.iter().map(|&agent| self.notes.map(|stat| context.society.stat(agent, stat)));
        let economy = |([readings, _, noted], wealth): ([f64; 3], f64)| match self.preset {
            LifeRewardPreset::Default => noted / readings,
            LifeRewardPreset::Agentopia => wealth - noted,
        };
        Ok([
            social,
            notes.clone().map(|[readings, sum, _]| sum / readings).collect(),
            notes.zip(context.values(agents, &self.wealth)?).map(economy).collect(),
        ])
    }

    fn year_so_far(&self, tick: &Tick<'_>) -> Result<YearSoFar, EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN);
        let mut agents = context.agents_where(&self.when)?;
        agents.retain(|&agent| context.society.stat(agent, self.readings_note()) > 0.0);
        let parts = self.parts(&context, &agents)?;
        let is_settling = context.tick.div_ceil(self.every) <= self.settling;
        // After settling, the default preset keeps its normalizers, so that a gain which everyone
        // shares still shows.
        let mut reward_normalizers = context.society.resource::<RewardNormalizers>().0.clone();
        let is_default = self.preset == LifeRewardPreset::Default;
        if !agents.is_empty() && (reward_normalizers.is_empty() || is_settling || !is_default) {
            reward_normalizers = parts.iter().map(|values| mean_and_sd(values)).collect();
        }
        let values_of = |index: usize| {
            let z_scores = [0, 1, 2].map(|part| {
                let (mean, sd) = reward_normalizers[part];
                // If all agents were alike, differences stay in the part's own units.
                let value = (parts[part][index] - mean) / if sd > 1e-9 { sd } else { 1.0 };
                if is_default { value.clamp(-CLIP, CLIP) } else { value }
            });
            let total =
                z_scores.iter().zip(self.weights).map(|(value, weight)| value * weight).sum();
            let [social, subjective, economy] = z_scores;
            [social, subjective, economy, total]
        };
        let values = (0..agents.len()).map(values_of).collect();
        Ok(YearSoFar { agents, parts, reward_normalizers, values })
    }

    /// Pays the increments of a reading. Those of the year's last reading wait for the year's end.
    fn pay_within_year(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let ticks_left = (self.every - tick.now() % self.every) % self.every;
        let readings_left = ticks_left / self.read_every;
        if readings_left > 0 {
            let year = self.year_so_far(tick)?;
            self.pay_increments(tick, &year, readings_left);
        }
        Ok(())
    }

    /// Brings the sum of each agent's increments up to its total so far, times the share of its
    /// year's readings that it has had. At the year's end that is the total itself.
    fn pay_increments(&self, tick: &mut Tick<'_>, year: &YearSoFar, readings_left: u32) {
        let Some(stat) = self.paid_note else { return };
        let name = (self.first_reward.index() + NAMES.len()).into();
        let society = tick.society();
        let (rewards, changes): (Vec<_>, Vec<_>) = (year.agents.iter().zip(&year.values))
            .map(|(&agent, &[.., total])| {
                let readings = society.stat(agent, self.readings_note());
                let earned = total * (readings / (readings + f64::from(readings_left)));
                let value = Ok(earned - society.stat(agent, stat));
                let reward = Reward { agent, name, value, raw: None, seat: None };
                (reward, Change::Stat { agent, stat, edit: Edit::Set(earned) })
            })
            .unzip();
        tick.log_rewards(rewards);
        tick.apply(changes);
    }

    /// Logs the year's rewards, and resets the sums.
    fn close_year(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let living = tick.society().living().to_vec();
        let year = self.year_so_far(tick)?;
        for (index, (&agent, values)) in year.agents.iter().zip(&year.values).enumerate() {
            tick.log_rewards(values.iter().enumerate().map(|(part, &value)| {
                let name = (self.first_reward.index() + part).into();
                let raw = year.parts.get(part).map(|values| values[index]);
                Reward { agent, name, value: Ok(value), raw, seat: None }
            }));
        }
        self.pay_increments(tick, &year, 0);
        tick.resource_mut::<RewardNormalizers>().0 = year.reward_normalizers;
        tick.want_sample();
        tick.apply(living.iter().flat_map(|&agent| {
            let notes = self.notes.into_iter().chain(self.paid_note);
            notes.map(move |stat| Change::Stat { agent, stat, edit: Edit::Set(0.0) })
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
        if self.paid_note.is_some() {
            let pay = tick_system(NAME, &self, |reward, tick| Ok(reward.pay_within_year(tick)?));
            engine.add_system(
                Phase::Rewards,
                pay.run_if(Recurrence::multiples_of(self.read_every).is_due()),
            );
        }
        let close_year = tick_system(NAME, &self, |reward, tick| Ok(reward.close_year(tick)?));
        engine.add_system(
            Phase::Rewards,
            close_year.run_if(Recurrence::multiples_of(self.every).is_due()),
        );
    }
}

/// Adds a hidden stat, in which the reward keeps a note about each agent.
fn add_note(catalog: &mut Catalog, name: &str) -> StatId {
    catalog.stats.push(Stat::for_mechanism(format!("life reward {name}"), true));
    StatId::from(catalog.stats.len() - 1)
}

/// Returns the mean and the population standard deviation.
fn mean_and_sd(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let sum = values.iter().sum::<f64>();
    let squares = values.iter().map(|value| (value - sum / count) * (value - sum / count));
    (sum / count, (squares.sum::<f64>() / count).sqrt())
}
