//! Divides a `hybrid` mind's budget among the opening, open actions, speech and audits.

use sim_core::{QuestionId, Readership};

use super::default_budget::{action_share, action_tokens};
use super::question_model::DistillContext;
use crate::budget::OPENING_SHARE;
use crate::budget::token_buckets::{BudgetShares, TokenBucket};

/// The share of the tokens for speech that goes to what many will read, in a world that has both.
const PUBLIC_SHARE: f64 = 0.8;
/// The tokens for a first batch of actions and their verdicts, and the largest share of the tokens for
/// open actions that it may have.
const FIRST_IDEAS_TOKENS: f64 = 3000.0;
const FIRST_IDEAS_SHARE: f64 = 0.4;

/// Returns the share of the budget that is set aside for open actions. An experiment's run teaches
/// nothing, so its budget is their tokens and those for its audits.
fn set_aside(context: &DistillContext) -> f64 {
    let DistillContext { catalog, settings, .. } = context;
    if settings.speech == 0.0 {
        0.0
    } else if context.is_shared {
        let tokens = settings.budget.map_or(0, |budget| budget.tokens);
        (action_tokens(catalog) as f64 / tokens.max(1) as f64).min(1.0)
    } else {
        action_share(catalog)
    }
}

/// Returns the tokens that each story with open actions gets at the start, so that a long run does not
/// begin with weeks in which nobody has an idea.
pub(crate) fn first_ideas(context: &DistillContext) -> impl Iterator<Item = (TokenBucket, f64)> {
    let tokens = context.settings.budget.map_or(0, |budget| budget.tokens) as f64;
    let kinds = context.catalog.questions.iter().enumerate();
    let stories: Vec<_> = kinds.filter(|(_, kind)| kind.repertoire() > 0).collect();
    let each = tokens * set_aside(context) * FIRST_IDEAS_SHARE / stories.len().max(1) as f64;
    let each = each.min(FIRST_IDEAS_TOKENS);
    stories.into_iter().map(move |(index, _)| (TokenBucket::Speech(index), each))
}

/// Returns the largest share of the pool that the first audits may have.
pub(crate) fn first_audits_share(context: &DistillContext) -> f64 {
    if context.is_shared { (1.0 - set_aside(context)) / 2.0 } else { 0.5 }
}

/// Returns the share of the budget that the opening may spend.
pub(crate) fn opening_share(context: &DistillContext) -> f64 {
    if context.is_shared { 0.0 } else { OPENING_SHARE * (1.0 - set_aside(context)) }
}

/// Works out how the allowance is divided, from the settings and the pilot run's rates. A root
/// of a rate gives a rare question some, and a common one the most.
pub(crate) fn budget_shares(context: &DistillContext) -> BudgetShares {
    let DistillContext { catalog, pilot, settings, .. } = context;
    let kinds = || (0..catalog.questions.len()).map(QuestionId::from);
    let size = |kind| catalog.question(kind).repertoire() as f64;
    let actions = kinds().filter(|&kind| size(kind) > 0.0);
    let actions = actions.map(|kind| (TokenBucket::Speech(kind.index()), size(kind))).collect();
    let [public, private]: [Vec<_>; 2] = [Readership::Many, Readership::Few].map(|readership| {
        let is_voiced = |&kind: &QuestionId| {
            let voice = catalog.question(kind).voice.as_ref();
            voice.is_some_and(|voice| voice.readership == readership) && size(kind) == 0.0
        };
        // A kind that never came up in the pilot run may still do so in the real one.
        let weight = |kind| pilot.speech_rate(kind).max(1e-4).sqrt();
        let voiced = kinds().filter(is_voiced);
        voiced.map(|kind| (TokenBucket::Speech(kind.index()), weight(kind))).collect()
    });
    let questions = kinds()
        .map(|kind| (TokenBucket::Question(kind.index()), libm::pow(pilot.rate(kind), 0.75)));

    let for_actions = set_aside(context) / (1.0 - opening_share(context));
    let rest = 1.0 - for_actions;
    let is_silent = context.is_shared || public.is_empty() && private.is_empty();
    let speech = if is_silent { 0.0 } else { settings.speech };
    let for_public = match (public.is_empty(), private.is_empty()) {
        (true, _) => 0.0,
        (_, true) => 1.0,
        _ => PUBLIC_SHARE,
    };
    let mut shares = Vec::new();
    for (weights, share) in [
        (actions, for_actions),
        (public, rest * speech * for_public),
        (private, rest * speech * (1.0 - for_public)),
        (questions.collect(), rest * (1.0 - speech)),
    ] {
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        let scale = share / total.max(f64::MIN_POSITIVE);
        shares.extend(weights.into_iter().map(|(bucket, weight)| (bucket, weight * scale)));
    }
    BudgetShares {
        budget: settings.budget.unwrap_or_default(),
        has_focal_agents: !settings.focal.is_empty(),
        shares,
    }
}
