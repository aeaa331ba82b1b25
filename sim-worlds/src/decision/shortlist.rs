//! Draws the few people that a seeker chooses among.

use rand::RngExt;
use rand::seq::IndexedRandom;
use sim_core::{AgentId, RngStream, weighted_index};
use smallvec::SmallVec;

use crate::compile::Compiler;
use crate::config::{SeekConfig, Spanned};
use crate::expr::{EvalError, Expr, ExprContext, PeopleSet};
use crate::runtime::EvalContext;

/// The number of people whose salience is evaluated at a time. Few agents have many more ties.
const WEIGHED_AT_ONCE: usize = 16;

/// A seeker gives up on a stranger after drawing this many people whom it knows already.
const TRIES_FOR_A_STRANGER: u32 = 8;

type ShortlistedAgents = SmallVec<[AgentId; 8]>;

pub(crate) struct Shortlist {
    known: u32,
    strangers: u32,
    /// The weight with which a person is shortlisted, and the number of candidates from which each
    /// stranger is drawn.
    salience: Option<(Expr, u32)>,
    strangers_from: Option<PeopleSet>,
}

impl Shortlist {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, seek: &SeekConfig) -> Self {
        let known = compiler.count_or(&seek.known, 2, 0..=16);
        let strangers = compiler.count_or(&seek.strangers, 1, 0..=16);
        let span = seek.known.as_ref().map(Spanned::span).unwrap_or_default();
        compiler.diagnostics.require(
            known + strangers > 0,
            span,
            "`known` and `strangers` cannot both be 0",
        );
        let longest = &mut compiler.catalog.longest_shortlist;
        *longest = (known as usize + strangers as usize).max(*longest);
        if seek.salience.is_none() {
            compiler.refuse_misplaced(seek.pool.as_ref(), "beside `salience`");
        }
        let salience = seek.salience.as_ref().map(|code| {
            (
                compiler.number(code, ExprContext::STATE | ExprContext::OTHER),
                compiler.count_or(&seek.pool, 4, 1..=64),
            )
        });
        compiler.refuse_unused(&seek.strangers_from, strangers == 0, "`strangers`");
        let strangers_from =
            seek.strangers_from.as_ref().and_then(|text| compiler.people(text, ExprContext::STATE));
        Self { known, strangers, salience, strangers_from }
    }

    /// Draws some of the agent's ties, and some people that it has no tie to.
    pub(crate) fn draw(
        &self,
        context: &EvalContext<'_>,
        agent: AgentId,
    ) -> Result<ShortlistedAgents, EvalError> {
        let network = context.society.network;
        let stream = &mut context.stream(agent);
        let scope = &mut context.batch::<WEIGHED_AT_ONCE>();
        let mut weigh = |salience: &Expr, people: &[AgentId]| {
            let mut weights = SmallVec::<[f32; 32]>::new();
            let pairs = &mut people.iter().map(|&other| (agent, Some(other)));
            while scope.load(pairs) {
                let values = salience.weights_in(scope, scope.lanes)?;
                weights.extend(scope.lanes.iter().map(|lane| values[lane] as f32));
            }
            Ok::<_, EvalError>(weights)
        };
        let known = network.others(agent);
        let mut weights = match &self.salience {
            Some((salience, _)) => weigh(salience, known)?,
            None => network.ties_of(agent).map(|(_, tie)| 5.0 + tie.affection.abs()).collect(),
        };
        let mut shortlist = ShortlistedAgents::new();
        for _ in 0..self.known {
            if let Some(index) = weighted_index(&weights, stream.random()) {
                weights[index] = 0.0;
                shortlist.push(known[index]);
            }
        }
        for _ in 0..self.strangers {
            let stranger = match &self.salience {
                Some((salience, pool)) => {
                    let pool = self.draw_strangers(context, agent, *pool, &shortlist, stream);
                    weighted_index(&weigh(salience, &pool)?, stream.random())
                        .map(|index| pool[index])
                }
                None => self.draw_strangers(context, agent, 1, &shortlist, stream).pop(),
            };
            shortlist.extend(stranger);
        }
        Ok(shortlist)
    }

    /// Draws up to `count` people who are new to the agent and to the shortlist. They may repeat.
    fn draw_strangers(
        &self,
        context: &EvalContext<'_>,
        agent: AgentId,
        count: u32,
        shortlist: &[AgentId],
        stream: &mut RngStream,
    ) -> ShortlistedAgents {
        let Some(people) = &self.strangers_from else {
            return (0..count)
                .filter_map(|_| draw_stranger(context, agent, shortlist, stream))
                .collect();
        };
        let society = &context.society;
        let known = society.network.others(agent);
        let is_new = |other: &AgentId| {
            !shortlist.contains(other) && !known.contains(other) && !society.is_gone(*other)
        };
        let mut found = ShortlistedAgents::new();
        people.with_parts(&context.scope(agent), |parts| {
            let tries = (0..TRIES_FOR_A_STRANGER * count)
                .filter_map(|_| PeopleSet::pick(parts, agent, stream.random()));
            found.extend(tries.filter(is_new).take(count as usize));
        });
        found
    }
}

/// Draws a friend of a friend, or else anyone. Returns `None` if neither is new to the agent and to
/// the shortlist.
fn draw_stranger(
    context: &EvalContext<'_>,
    agent: AgentId,
    shortlist: &[AgentId],
    stream: &mut RngStream,
) -> Option<AgentId> {
    let network = context.society.network;
    let living = context.society.living();
    let known = network.others(agent);
    let introduced =
        known.choose(stream).and_then(|friend| network.others(*friend).choose(stream).copied());
    let anyone = living[stream.random_range(0..living.len() as u32) as usize];
    let is_new =
        |other: &AgentId| *other != agent && !shortlist.contains(other) && !known.contains(other);
    introduced.into_iter().chain([anyone]).find(is_new)
}
