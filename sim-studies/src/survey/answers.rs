//! Draws an agent's answer to an item from its probabilities.

use rand::RngExt;
use sim_core::{RngKey, normalised, weighted_index};
use sim_data::SurveyResponse;

use super::item::{ItemForm, SurveyItem};

/// Fills in the answer of a `response` whose `probs` are set. In an item with several answers, those are
/// each option's chance of being ticked.
pub(super) fn draw(item: &SurveyItem, response: &mut SurveyResponse, rng_key: RngKey) {
    let stream = &mut rng_key.stream();
    let probs = &response.probs;
    let picks: Vec<usize> = match item.form {
        ItemForm::Several => {
            (0..probs.len()).filter(|&option| stream.random::<f32>() < probs[option]).collect()
        }
        // Each place goes to one of the options that are left, in proportion to its probability.
        ItemForm::Ranking => {
            let mut left: Vec<usize> = (0..probs.len()).collect();
            let next = |_| {
                let weights =
                    left.iter().map(|&option| probs[option].max(f32::MIN_POSITIVE)).collect();
                left.remove(weighted_index(&normalised(weights), stream.random()).unwrap_or(0))
            };
            (0..probs.len()).map(next).collect()
        }
        _ => Vec::from_iter(weighted_index(probs, stream.random())),
    };
    let answers: Vec<_> = picks.iter().map(|&pick| item.options[pick].clone()).collect();
    let places: Vec<f64> = (1..=probs.len()).map(|place| place as f64).collect();
    let numbers = match &item.form {
        ItemForm::Scale => Some(&places),
        ItemForm::Number(numbers) => Some(numbers),
        _ => None,
    };
    if let Some((numbers, &pick)) = numbers.zip(picks.first()) {
        let expected =
            probs.iter().zip(numbers).map(|(&prob, number)| f64::from(prob) * number).sum();
        response.value = Some((pick as u32 + 1, expected));
        response.number = (item.form != ItemForm::Scale).then_some(numbers[pick]);
    }
    response.answer = Some(if answers.is_empty() { "none".into() } else { answers.join("; ") });
    response.answers =
        matches!(item.form, ItemForm::Several | ItemForm::Ranking).then_some(answers);
    response.options.clone_from(&item.options);
}
