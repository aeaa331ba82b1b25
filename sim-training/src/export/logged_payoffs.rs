//! Takes a decision's payoffs from the option model, with no rollouts.

use rand::RngExt;
use sim_core::{Decision, RngDomain, RngKey};

use super::omissions::Omission;
use crate::credit::option_model::OptionModel;
use crate::dataset::example::{DecisionState, OptionPayoffs};

/// Returns each option's advantage over the mind's own mix of them.
///
/// The pair is the option that was taken and another drawn at random. The best and the worst would
/// mostly be the same two, whatever the situation, and would teach nothing about the rest.
pub(super) fn logged_payoffs(
    model: Option<&OptionModel>,
    state: &DecisionState,
    Decision { id, answer, pick, .. }: Decision<'_>,
    seed: u64,
) -> Result<OptionPayoffs, Omission> {
    let count = state.choices.len();
    let values = model.and_then(|model| model.values(&state.question, &state.cues, &state.choices));
    let values = values.ok_or(Omission::Unexplored)?;
    let advantage = |option| values.advantage(option, |other| answer.probs[other].into());
    let (means, errors): (Vec<f64>, _) = (0..count).map(advantage).unzip();
    let domain = RngDomain::new("pairs").and(&id.0.to_string());
    let rival = (pick + RngKey::new(seed, domain, 0).stream().random_range(1..count)) % count;
    let [chosen, rejected] = if means[pick] < means[rival] { [rival, pick] } else { [pick, rival] };
    let (_, gap_error) = values.advantage(chosen, |other| (other == rejected).into());
    Ok(OptionPayoffs { means, errors, rollouts: 0, chosen, rejected, gap_error })
}
