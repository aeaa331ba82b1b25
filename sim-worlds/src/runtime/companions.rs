//! Draws the other person of an event or a choice, as its `with` key says.

use rand::RngExt;
use sim_core::{AgentId, RngKey};
use smallvec::SmallVec;

use super::eval_context::{EvalContext, Person};
use super::parallel::parallel_ranges;
use crate::compile::Compiler;
use crate::config::{CompanionKind, Spanned};
use crate::expr::{BATCH, BatchScope, CircleLister, EvalError, PeopleSet};
use crate::space::{Anchor, Map};

/// The people that `with` draws from.
#[derive(Clone, Copy)]
pub(crate) enum Companions {
    Circle(CircleLister),
    /// The others who are where the agent is.
    Occupants,
}

/// Returns the people that `with` draws from, and checks that the world has the block for it.
pub(crate) fn compile(
    compiler: &mut Compiler<'_>,
    with: &Option<Spanned<CompanionKind>>,
) -> Option<Companions> {
    const TIES: CircleLister = |society, agents, receive| {
        agents.iter().for_each(|&agent| receive(society.network.others(agent)));
    };
    let with = with.as_ref()?;
    let circle = match with.get_ref() {
        CompanionKind::Tie => return Some(Companions::Circle(TIES)),
        CompanionKind::Occupant => {
            let has_places = compiler.catalog.places.is_some();
            compiler.diagnostics.require(has_places, with.span(), "this needs a [places] block");
            return Some(Companions::Occupants);
        }
        CompanionKind::Partner => "partner",
        CompanionKind::Parent => "parents",
        CompanionKind::Child => "children",
        CompanionKind::Housemate => "housemates",
        CompanionKind::Lender => "lenders",
    };
    let report =
        |block| compiler.diagnostics.error(with.span(), format!("this needs a [{block}] block"));
    Some(Companions::Circle(compiler.names.circle(circle)?.map_err(report).unwrap_or(TIES)))
}

impl EvalContext<'_> {
    /// Runs `work` in parallel on batches of these agents. With `companions`, each has a living
    /// one of those as the other, which `rng_key` draws, and an agent who has none is skipped.
    pub(crate) fn for_batches_with<O: Default + Send>(
        &self,
        agents: &[AgentId],
        companions: Option<Companions>,
        rng_key: RngKey,
        work: impl Fn(&mut BatchScope<'_>, &mut O) -> Result<(), EvalError> + Sync,
    ) -> Result<Vec<O>, EvalError> {
        let Some(companions) = companions else { return self.for_batches(agents, work) };
        let society = &self.society;
        let founder_draws = rng_key.founder_draws(society.roster.founders());
        let draw = |agent: AgentId| {
            let own_draw = || rng_key.agent(society.key(agent)).stream().random();
            founder_draws.get(agent.index()).copied().unwrap_or_else(own_draw)
        };
        let has_anyone_gone = society.living().len() < society.roster.count();
        parallel_ranges(agents.len(), Self::task_size(agents.len()), |range, out| {
            let mut people = SmallVec::<[Person; 4 * BATCH]>::new();
            let mut owners = agents[range.clone()].iter();
            match companions {
                Companions::Circle(list) => list(society, &agents[range], &mut |members| {
                    let agent = owners.next().copied().unwrap_or_default();
                    let pick =
                        |count: usize| (draw(agent) * f64::from(count as u32)) as u32 as usize;
                    let mut living = members.iter().filter(|&&member| !society.is_gone(member));
                    let companion = match has_anyone_gone {
                        true => living.nth(pick(living.clone().count())),
                        false => members.get(pick(members.len())),
                    };
                    if let Some(&companion) = companion {
                        people.push((agent, Some(companion)));
                    }
                }),
                Companions::Occupants => {
                    let map = Map::new(society);
                    people.extend(owners.filter_map(|&agent| {
                        let parts =
                            map.people(Anchor::HERE, map.place_of(agent, Anchor::HERE)?, None);
                        Some((agent, Some(PeopleSet::pick(&parts, agent, draw(agent))?)))
                    }));
                }
            }
            let scope = &mut self.batch();
            let people = &mut people.iter().copied();
            while scope.load(people) {
                work(scope, out)?;
            }
            Ok(())
        })
    }
}
