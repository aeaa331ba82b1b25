//! A story's verbs: the kinds of open action, with their targets, places, conditions and effects.

use std::sync::Arc;

use sim_core::{AgentId, PlaceId, SocietyView};

use crate::compile::Compiler;
use crate::config::{Text, VerbConfig};
use crate::expr::{EvalError, Expr, ExprContext, PeopleSet, Scope};
use crate::mechanisms::claim::Claim;
use crate::mechanisms::claim::announcements::place_context;
use crate::mechanisms::repertoire::Invention;
use crate::runtime::{Consequence, EvalContext};
use crate::space::{Anchor, Map};
use sim_import::wording::find;

const MAX_SIZE: f64 = 1e12;

pub(super) struct ActionVerb {
    target: Option<PeopleSet>,
    pub(super) needs_consent: bool,
    /// The anchor that is the action's place, in a world with places.
    at: Option<Anchor>,
    when: Expr,
    /// The amounts of the smallest action and of the largest, if the referee picks one.
    pub(super) size: Option<[f64; 2]>,
    pub(super) consequence: Consequence,
    pub(super) starts: Option<Arc<Claim>>,
}

/// The person and the place that one agent's action would involve.
#[derive(Clone, Copy)]
pub(super) struct ActionPlan {
    pub(super) agent: AgentId,
    pub(super) target: Option<AgentId>,
    pub(super) place: Option<PlaceId>,
}

impl ActionPlan {
    pub(super) fn scope<'a>(&self, context: &'a EvalContext<'_>) -> Scope<'a> {
        self.target.into_iter().fold(context.scope(self.agent), Scope::with).at(self.place)
    }
}

impl ActionVerb {
    pub(super) fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &VerbConfig,
        claims: &[Arc<Claim>],
    ) -> Self {
        let has_target = config.target.is_some();
        let other = if has_target { ExprContext::OTHER } else { ExprContext::NONE };
        let context = ExprContext::STATE | other | place_context(compiler);
        compiler.refuse_unused(&config.consent, !has_target, "`target`");
        compiler.refuse_unused(&config.at, compiler.catalog.places.is_none(), "a [places] block");
        let anchors = compiler.catalog.places.as_ref().map(|places| places.anchors.clone());
        let at = anchors.map(|anchors| {
            let Some(name) = &config.at else { return Anchor::HERE };
            let found = find("anchor", name.get_ref(), anchors.iter().map(String::as_str));
            Anchor(
                found
                    .map_err(|problem| compiler.diagnostics.error(name.span(), problem))
                    .unwrap_or(0) as u8,
            )
        });
        let starts = config.starts.as_ref().and_then(|name| {
            let found = find("claim", name.get_ref(), claims.iter().map(|claim| claim.name()));
            let index = found.map_err(|problem| compiler.diagnostics.error(name.span(), problem));
            Some(claims[index.ok()?].clone())
        });
        let when = compiler.condition_or_true(&config.when, context | ExprContext::RANDOM);
        let consequence = compiler.guarded(&when, |compiler| {
            let sized = if config.size.is_some() { ExprContext::AMOUNT } else { ExprContext::NONE };
            Consequence::compile(
                compiler,
                name.get_ref(),
                &config.amount,
                &config.effects,
                context | sized,
            )
        });
        let size = config.size.as_ref().map(|size| {
            compiler.refuse_misplaced(config.amount.as_ref(), "in a verb that has no `size`");
            let min = compiler.bounded(&size.min, 0.0..=MAX_SIZE);
            [min, compiler.bounded(&size.max, min..=MAX_SIZE)]
        });
        Self {
            target: config
                .target
                .as_ref()
                .and_then(|text| compiler.people(text, ExprContext::STATE)),
            needs_consent: has_target
                && config.consent.as_ref().is_none_or(|consent| *consent.get_ref()),
            at,
            when,
            size,
            consequence,
            starts,
        }
    }

    /// Returns the person whom a text names, if the verb has a target. A full name comes before a first
    /// name, and a possible target before anyone else.
    pub(super) fn named_person(&self, scope: &Scope<'_>, text: &str) -> Option<AgentId> {
        let society = scope.society;
        let words = spaced_words(text);
        let has = |name: &str| text.contains(name) && words.contains(&spaced_words(name));
        let mut candidates = Vec::new();
        self.target.as_ref()?.with_parts(scope, |parts| candidates = parts.concat());
        let others = candidates.iter().chain(society.living()).copied();
        let mut others = others.filter(|&other| other != scope.me() && !society.is_gone(other));
        let in_full = others.clone().find(|&other| has(&society.persona(other).name));
        in_full.or_else(|| others.find(|&other| has(society.persona(other).first_name())))
    }

    /// Finds the target and the place of an agent's action. Returns `None` if it cannot be done.
    pub(super) fn plan(
        &self,
        context: &EvalContext<'_>,
        agent: AgentId,
        action: &Invention,
    ) -> Result<Option<ActionPlan>, EvalError> {
        let society = &context.society;
        let mut target = None;
        if let Some(people) = &self.target {
            people.with_parts(&context.scope(agent), |parts| {
                target = match action.person {
                    // The words would be false of anyone else.
                    Some(person) => {
                        parts.iter().any(|part| part.contains(&person)).then_some(person)
                    }
                    None => PeopleSet::pick(
                        parts,
                        agent,
                        rand::RngExt::random(&mut context.stream(agent)),
                    ),
                };
            });
        }
        let target = target.filter(|&other| other != agent && !society.is_gone(other));
        let place = self
            .at
            .and_then(|anchor| action.place.or_else(|| Map::new(society).place_of(agent, anchor)));
        let plan = ActionPlan { agent, target, place };
        let is_possible = target.is_some() == self.target.is_some()
            && place.is_some() == self.at.is_some()
            && self.starts.as_ref().is_none_or(|claim| claim.can_start(society, agent))
            && self.when.holds(&mut plan.scope(context))?;
        Ok(is_possible.then_some(plan))
    }
}

/// Returns the place that a text names, by a name or a kind that no other place has.
pub(super) fn named_place(society: &SocietyView<'_>, text: &str) -> Option<PlaceId> {
    let (places, catalog) = society.places()?;
    let words = spaced_words(&text.to_lowercase());
    let is_in_text =
        |name: &str| words.contains(&spaced_words(name.to_lowercase().trim_start_matches("the ")));
    let names = (1..catalog.names.len() as u32).rev();
    names.filter(|&name| is_in_text(&catalog.names[name as usize])).find_map(|name| {
        let mut called =
            places.ids().filter(|&id| places[id].name == name || places[id].kind == name);
        called.next().filter(|_| called.next().is_none())
    })
}

/// Returns a text's words, with one space before and after each.
fn spaced_words(text: &str) -> String {
    let words =
        text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    format!(" {} ", words.collect::<Vec<_>>().join(" "))
}
