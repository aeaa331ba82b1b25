//! `[life_reward]`: how well each life went over a year, in three parts and their total.

use sim_core::{
    AgentId, Change, Edit, Mechanism, Reward, RewardId, RngDomain, Stat, StatId, Tick, TickError,
    Tie,
};

use super::measures::quantile;
use super::pagerank;
use crate::compile::Compiler;
use crate::config::{LifeRewardConfig, LifeRewardPreset};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;

pub(crate) const NAMES: [&str; 4] = ["social", "subjective", "economy", "life"];
const PURPOSE: RngDomain = RngDomain::new("life reward");

/// Each reading under the line takes this off the sum of the needs.
const PENALTY: f64 = 5.0;
/// The line: a percentile of the population for Agentopia, and otherwise a level.
const LOW: f64 = 25.0;
/// No part of the default counts for more than this many spreads, so none can outweigh the rest.
const CLIP: f64 = 3.0;

pub(crate) struct LifeReward {
    preset: LifeRewardPreset,
    every: u32,
    read_every: u32,
    /// The years in which the default still takes new yardsticks.
    settling: u32,
    when: Expr,
    needs: Vec<Expr>,
    vitality: Option<Expr>,
    wealth: Expr,
    enough: f64,
    attention: f64,
    weights: [f64; 3],
    first: RewardId,
    /// Hidden stats: the year's number of readings, its sum of needs, and its note of wealth.
    notes: [StatId; 3],
}

impl LifeReward {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, file: &LifeRewardConfig) -> Self {
        let (catalog, context) = (&mut compiler.catalog, ExprContext::STATE);
        let first = catalog.rewards.len().into();
        catalog.rewards.extend(NAMES.map(String::from));
        let notes = ["readings", "needs", "wealth"].map(|name| {
            let name = format!("life reward {name}");
            catalog.stats.push(Stat::for_mechanism(name, true));
            StatId::from(catalog.stats.len() - 1)
        });
        let needs = file.needs.get_ref();
        compiler.diagnostics.require(
            (1..=16).contains(&needs.len()),
            file.needs.span(),
            "there must be from 1 to 16",
        );
        let is_set = file.enough.is_some() || file.preset == LifeRewardPreset::Agentopia;
        compiler.diagnostics.require(
            is_set,
            file.wealth.span(),
            "this needs `enough`: the wealth past which more counts for nothing",
        );
        let every = compiler.count(&file.every, 1..=u32::MAX);
        Self {
            preset: file.preset,
            every,
            read_every: compiler.count_or(&file.read_every, every.min(7), 1..=every),
            settling: compiler.count_or(&file.settling, 1, 1..=u32::MAX),
            when: compiler.when(&file.when, context),
            needs: needs.iter().map(|code| compiler.number(code, context)).collect(),
            vitality: file.vitality.as_ref().map(|code| compiler.number(code, context)),
            wealth: compiler.number(&file.wealth, context),
            enough: compiler.bounded_or(&file.enough, 1.0, 0.000001..=1e15),
            attention: compiler.bounded_or(&file.attention, 600.0, 1.0..=1e6),
            weights: match &file.weights {
                Some(weights) => {
                    weights.each_ref().map(|weight| compiler.bounded(weight, 0.0..=1.0))
                }
                None => [0.4, 0.4, 0.2],
            },
            first,
            notes,
        }
    }

    /// Agentopia's economy is the change from the wealth noted at the year's start, or on arrival.
    fn note_wealth(&self, tick: &mut Tick<'_>, agents: &[AgentId]) -> Result<(), EvalError> {
        if self.preset == LifeRewardPreset::Agentopia {
            let (wealth, stat) =
                (EvalContext::of(tick, PURPOSE).values(agents, &self.wealth)?, self.notes[2]);
            tick.apply(agents.iter().zip(wealth).map(|(&agent, it)| Change::Stat {
                agent,
                stat,
                edit: Edit::Set(it),
            }));
        }
        Ok(())
    }

    fn read(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let moment = EvalContext::of(tick, PURPOSE);
        let agents = moment.those(&self.when)?;
        let mut sums = vec![0.0; agents.len()];
        for (at, need) in self.needs.iter().chain(&self.vitality).enumerate() {
            let values = moment.values(&agents, need)?;
            let line = if self.preset == LifeRewardPreset::Agentopia {
                quantile(values.clone(), LOW / 100.0)
            } else {
                LOW
            };
            for (sum, value) in sums.iter_mut().zip(values) {
                *sum += if at < self.needs.len() { value } else { 0.0 }
                    - PENALTY * f64::from(value < line);
            }
        }
        let security = |wealth: f64| match self.preset {
            LifeRewardPreset::Default => (wealth / self.enough).clamp(-1.0, 1.0),
            LifeRewardPreset::Agentopia => 0.0,
        };
        let wealth = moment.values(&agents, &self.wealth)?;
        tick.apply(agents.iter().zip(sums).zip(wealth).flat_map(|((&agent, sum), wealth)| {
            let additions =
                self.notes.into_iter().zip([1.0, sum / self.needs.len() as f64, security(wealth)]);
            additions.map(move |(stat, it)| Change::Stat { agent, stat, edit: Edit::Add(it) })
        }));
        Ok(())
    }

    /// Each part's raw value for each of the agents.
    fn parts(
        &self,
        moment: &EvalContext<'_>,
        agents: &[AgentId],
    ) -> Result<[Vec<f64>; 3], EvalError> {
        let feelings: [fn(&Tie) -> f32; 2] = [|tie| tie.affection, |tie| tie.respect];
        let [liked, respected] = feelings.map(|feeling| {
            let graph = pagerank::graph(&moment.society, agents, feeling);
            match self.preset {
                LifeRewardPreset::Default => pagerank::by_feelings(&graph, self.attention),
                LifeRewardPreset::Agentopia => pagerank::by_ranks(graph),
            }
        });
        let notes = agents
            .iter()
            .map(|&agent| self.notes.map(|stat| moment.society.stats(agent)[stat.index()]));
        let economy = |([readings, _, noted], wealth): ([f64; 3], f64)| match self.preset {
            LifeRewardPreset::Default => noted / readings,
            LifeRewardPreset::Agentopia => wealth - noted,
        };
        Ok([
            liked.into_iter().zip(respected).map(|(a, b)| a.midpoint(b)).collect(),
            notes.clone().map(|[readings, sum, _]| sum / readings).collect(),
            notes.zip(moment.values(agents, &self.wealth)?).map(economy).collect(),
        ])
    }

    fn close_year(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let moment = EvalContext::of(tick, PURPOSE);
        let (living, mut agents) = (moment.society.living().to_vec(), moment.those(&self.when)?);
        agents.retain(|&agent| moment.society.stats(agent)[self.notes[0].index()] > 0.0);
        let parts = self.parts(&moment, &agents)?;
        let is_settling = moment.tick / self.every <= self.settling;
        // The default then keeps its yardsticks, so a gain that everyone shares still shows.
        let (mut reward_normalizers, is_default) = (
            moment.society.registry.reward_normalizers.clone(),
            self.preset == LifeRewardPreset::Default,
        );
        if !agents.is_empty() && (reward_normalizers.is_empty() || is_settling || !is_default) {
            reward_normalizers = parts.iter().map(|values| mean_and_spread(values)).collect();
        }
        for (at, &agent) in agents.iter().enumerate() {
            let standard = [0, 1, 2].map(|part| {
                let (mean, spread) = reward_normalizers[part];
                // Where all were alike, differences stay in the part's own units.
                let value = (parts[part][at] - mean) / if spread > 1e-9 { spread } else { 1.0 };
                if is_default { value.clamp(-CLIP, CLIP) } else { value }
            });
            let total =
                standard.iter().zip(self.weights).map(|(value, weight)| value * weight).sum();
            tick.log_rewards(standard.into_iter().chain([total]).enumerate().map(
                |(part, value)| {
                    let (name, raw) = (
                        (self.first.index() + part).into(),
                        parts.get(part).map(|values| values[at]),
                    );
                    Reward { agent, name, value: Ok(value), raw, seat: None }
                },
            ));
        }
        tick.set_reward_normalizers(reward_normalizers);
        tick.want_sample();
        tick.apply(living.iter().flat_map(|&agent| {
            self.notes.map(|stat| Change::Stat { agent, stat, edit: Edit::Set(0.0) })
        }));
        self.note_wealth(tick, &living)
    }
}

impl Mechanism for LifeReward {
    fn open(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let founders = tick.society().view().living().to_vec();
        Ok(self.note_wealth(tick, &founders)?)
    }

    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let arrivals = tick.arrivals().to_vec();
        self.note_wealth(tick, &arrivals)?;
        if tick.now().is_multiple_of(self.read_every) {
            self.read(tick)?;
        }
        if tick.now().is_multiple_of(self.every) {
            self.close_year(tick)?;
        }
        Ok(())
    }
}

fn mean_and_spread(values: &[f64]) -> (f64, f64) {
    let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
    let squares = values.iter().map(|value| (value - sum / count) * (value - sum / count));
    (sum / count, (squares.sum::<f64>() / count).sqrt())
}
