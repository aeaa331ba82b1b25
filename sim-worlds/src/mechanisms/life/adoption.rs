//! Finds new parents for those who are left without any at home.

use rand::RngExt;
use sim_core::{AgentId, RngDomain, Tick};

use super::family::{Families, Kinship};
use crate::compile::Compiler;
use crate::config::LifeConfig;
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;

const RNG_DOMAIN: RngDomain = RngDomain::new("adoption");
/// The most strangers that are asked in one round, if no relative or tie will adopt.
const MAX_STRANGERS: usize = 200;

pub(super) struct Adoption {
    orphaned_when: Expr,
    adopts_when: Expr,
}

impl Adoption {
    pub(super) fn compile(compiler: &mut Compiler<'_>, config: &LifeConfig) -> Option<Self> {
        compiler.refuse_unused(
            &config.adopts_when,
            config.orphaned_when.is_none(),
            "`orphaned_when`",
        );
        let orphaned_when = config.orphaned_when.as_ref()?;
        compiler.diagnostics.require(
            config.adopts_when.is_some(),
            orphaned_when.span(),
            "this needs `adopts_when`, such as \"other.age >= 25\"",
        );
        Some(Self {
            orphaned_when: compiler.condition(orphaned_when, ExprContext::STATE),
            adopts_when: compiler
                .condition_or_false(&config.adopts_when, ExprContext::STATE | ExprContext::OTHER),
        })
    }

    /// Returns each orphan for whom someone was found, with that person. Orphans who live together
    /// stay together.
    pub(super) fn matches(&self, tick: &Tick<'_>) -> Result<Vec<[AgentId; 2]>, EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN);
        let society = &context.society;
        let families = Families::new(society);
        let orphans = context.agents_where(&self.orphaned_when)?;
        let mut matches: Vec<[AgentId; 2]> = Vec::new();
        for &orphan in &orphans {
            let is_free = |&other: &AgentId| {
                !society.is_gone(other)
                    && orphans.binary_search(&other).is_err()
                    && !families.are_housemates(orphan, other)
                    && !families.of(orphan).children.contains(&other)
            };
            let housemates = families.housemates(orphan).into_iter();
            let of_housemates = housemates.filter_map(|mate| {
                Some(matches[matches.binary_search_by_key(&mate, |pair| pair[0]).ok()?][1])
            });
            let parents = &families.of(orphan).parents;
            let grandparents = || parents.iter().flat_map(|&parent| &families.of(parent).parents);
            let their_children = parents
                .iter()
                .chain(grandparents())
                .flat_map(|&elder| &families.of(elder).children);
            let relatives = parents.iter().chain(grandparents()).chain(their_children);
            let stream = &mut context.stream(orphan);
            let living = society.living();
            let strangers = (0..MAX_STRANGERS)
                .map(|_| living[stream.random_range(0..living.len() as u32) as usize]);
            let known = relatives.chain(society.network.others(orphan)).copied();
            let candidates: Vec<_> =
                of_housemates.chain(known).chain(strangers).filter(is_free).collect();
            for other in candidates {
                if self.adopts_when.holds(&mut context.scope(orphan).with(other))? {
                    matches.push([orphan, other]);
                    break;
                }
            }
        }
        Ok(matches)
    }
}
