//! Chooses the cases that a tuned model is calibrated on.
//!
//! Calibrating it on its own scores would erase what it has learned, so the reference is its base
//! model's. That is right for DPO and GRPO, which learn a change from the base. SFT on a world's
//! choices learns the logged odds themselves, which include the base's correction, and that must
//! not be applied a second time.

use sim_core::{PerOption, QuestionKind};

use crate::calibration::{Calibration, ReferenceCase};
use crate::settings::ModelMindSettings;

/// SFT multiplies the options' total probability by at least this, unless it was high already.
const SFT_RATIO: f64 = 2.0;
/// Without a card that says SFT, the total must also rise by this much. In the town, DPO and GRPO
/// have added at most 0.11.
const SFT_GAIN: f64 = 1.0 / 3.0;
/// With such a card, this total is enough by itself.
const HIGH_TOTAL: f64 = 0.5;
/// This is added to both the total's rise and its room to rise, which may both be near 0.
const SMOOTHING: f64 = 0.05;

/// Returns whether SFT trained a model on a world's choices, given the `base` model's scores and its
/// `own` on a panel. Such training first teaches it to answer with one of the options at all.
pub(crate) fn is_sft(
    settings: &ModelMindSettings,
    base: &[ReferenceCase],
    own: &[PerOption],
) -> bool {
    let (base_total, own_total) = total_probabilities(base, own);
    let least = match settings.has_sft_tag {
        true => (SFT_RATIO * base_total).min(HIGH_TOTAL),
        false => (SFT_RATIO * base_total).max(base_total + SFT_GAIN),
    };
    settings.is_sft.unwrap_or(own_total > least)
}

/// Returns the reference for a model that SFT trained on a world's choices.
///
/// Where it seldom answers with an option, it has seen little of the question, and its levels are
/// mostly noise from other questions. The reference is then mostly its `own` scores.
pub(crate) fn sft_reference(
    kind: &QuestionKind,
    base: Vec<ReferenceCase>,
    own: &[PerOption],
) -> Vec<ReferenceCase> {
    // Comparing people cancels any offset.
    if kind.has_shortlist {
        return base;
    }
    let (base_total, own_total) = total_probabilities(&base, own);
    let progress = ((own_total - base_total + SMOOTHING) / (1.0 - base_total + SMOOTHING)).max(0.0);
    // A model learns to name an option sooner than it learns which, so the progress is squared.
    let trust = (progress * progress) as f32;
    let mut reference = imitated(kind, base, own);
    for (case, own) in reference.iter_mut().zip(own) {
        for (score, own) in case.scores.iter_mut().zip(own) {
            *score = trust * *score + (1.0 - trust) * own;
        }
    }
    reference
}

/// Returns each model's probability of answering with any of the options, as a mean over a panel.
fn total_probabilities(base: &[ReferenceCase], own: &[PerOption]) -> (f64, f64) {
    let part_of_mean = |scores: &[f32]| {
        let total: f64 = scores.iter().map(|&score| libm::exp(score.into())).sum();
        // One option's text may begin another's, and then the two overlap.
        total.min(1.0) / own.len() as f64
    };
    let base_total = base.iter().map(|case| part_of_mean(&case.scores)).sum();
    (base_total, own.iter().map(|scores| part_of_mean(scores)).sum())
}

/// Moves the `base` scores towards their calibrated values, as far as the model's `own` have gone.
///
/// That share is fitted by least squares, in which each option counts by its probability.
fn imitated(
    kind: &QuestionKind,
    mut base: Vec<ReferenceCase>,
    own: &[PerOption],
) -> Vec<ReferenceCase> {
    let calibration = Calibration::new(kind, &base);
    let correction = |scores: &[f32]| -> PerOption {
        (0..scores.len()).map(|option| calibration.logit(scores, option) - scores[option]).collect()
    };
    let mut covariance = 0.0;
    let mut variance = f32::MIN_POSITIVE;
    for (ReferenceCase { scores, legal }, own) in base.iter().zip(own) {
        let correction = correction(scores);
        let options = || legal.iter().zip(calibration.probs_among(*legal, scores));
        let mean: f32 = options().map(|(option, prob)| prob * correction[option]).sum();
        for (option, prob) in options() {
            let centred = correction[option] - mean;
            covariance += prob * centred * (own[option] - scores[option]);
            variance += prob * centred * centred;
        }
    }
    let share = (covariance / variance).clamp(0.0, 1.0);
    for ReferenceCase { scores, .. } in &mut base {
        let correction = correction(scores);
        scores.iter_mut().zip(correction).for_each(|(score, change)| *score += share * change);
    }
    base
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use sim_core::{RngDomain, RngKey};

    use super::*;
    use crate::calibration::tests::question_kind;
    use crate::calibration::{column_means, total_variation};

    const BASE_RATES: [f32; 3] = [0.6, 0.3, 0.1];

    /// A question, and a base model that dislikes its most common option and seldom names any.
    struct Example {
        kind: QuestionKind,
        base: Vec<ReferenceCase>,
    }

    impl Example {
        fn new(temperature: f64) -> Self {
            let stream = &mut RngKey::new(1, RngDomain::new("test"), 0).stream();
            let case = |_| {
                let scores = [-9.0, -6.0, -4.0].map(|score| score + stream.random_range(-1.0..1.0));
                ReferenceCase::with_all_legal(&scores)
            };
            let kind = question_kind(&BASE_RATES.map(f64::from), temperature);
            Self { kind, base: (0..24).map(case).collect() }
        }

        /// Returns the scores of a model that has learned a `share` of the logged odds, and that
        /// gives the options this `total` probability.
        fn imitator(&self, share: f32, total: f32) -> Vec<PerOption> {
            let calibration = Calibration::new(&self.kind, &self.base);
            let scores = |ReferenceCase { scores, .. }: &ReferenceCase| {
                let logged = calibration.probs_of_all_options(scores);
                let mix = |(score, prob): (&f32, f32)| score + share * (libm::logf(prob) - score);
                let logits: Vec<f32> = scores.iter().zip(logged).map(mix).collect();
                let sum: f32 = logits.iter().copied().map(libm::expf).sum();
                logits.iter().map(|logit| logit + libm::logf(total / sum)).collect()
            };
            self.base.iter().map(scores).collect()
        }

        fn shifted(&self, by: [f32; 3]) -> Vec<PerOption> {
            let shift = |case: &ReferenceCase| (0..3).map(|at| case.scores[at] + by[at]).collect();
            self.base.iter().map(shift).collect()
        }

        /// Returns each option's mean probability, once the model is calibrated.
        fn levels(&self, own: &[PerOption], is_sft: bool) -> Vec<f32> {
            let base = self.base.clone();
            let reference = if is_sft { sft_reference(&self.kind, base, own) } else { base };
            let calibration = Calibration::new(&self.kind, &reference);
            let probs: Vec<_> =
                own.iter().map(|scores| calibration.probs_of_all_options(scores)).collect();
            column_means(&probs).into_iter().map(|mean| mean as f32).collect()
        }
    }

    #[test]
    fn a_correction_that_sft_has_learned_is_not_applied_again() {
        for (temperature, share) in [(1.0, 1.0), (2.0, 1.0), (1.0, 0.5), (0.5, 0.7)] {
            let example = Example::new(temperature);
            let own = example.imitator(share, 0.9);
            let distance = |is_sft| total_variation(&example.levels(&own, is_sft), &BASE_RATES);
            assert!(distance(true) < 0.001, "{temperature}, {share}: {}", distance(true));
            assert!(distance(false) > 0.2, "{temperature}, {share}");
        }
    }

    #[test]
    fn a_habit_that_sft_has_taught_stays() {
        for option in 0..3 {
            let score = |at| libm::logf(if at == option { 0.998 } else { 0.001 });
            let own = vec![(0..3).map(score).collect(); 24];
            let levels = Example::new(1.0).levels(&own, true);
            assert!(levels[option] > 0.5 + BASE_RATES[option] / 2.0, "{option}: {levels:?}");
        }
    }

    #[test]
    fn a_question_that_sft_has_not_taught_keeps_its_base_rates() {
        let example = Example::new(1.0);
        let drifted = example.shifted([-2.0, 1.0, 0.0]);
        assert!(total_variation(&example.levels(&drifted, true), &BASE_RATES) < 0.01);
        assert!(total_variation(&example.levels(&drifted, false), &BASE_RATES) > 0.3);
    }
}
