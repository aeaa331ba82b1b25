//! Chooses the cases that a tuned model is calibrated on.
//!
//! Calibrating it on its own scores would erase what it has learned, so the reference is its base
//! model's. That is right for DPO and GRPO, which learn a change from the base. SFT on a world's
//! choices learns the logged odds themselves, which include the base's correction, and that must
//! not be applied a second time.

use sim_core::{PerOption, QuestionKind};

use crate::calibration::{Calibration, ReferenceCase};

/// Scores show SFT if they give the options this many times the base's total probability, and also
/// [`SFT_GAIN`] more. In the town, SFT raises the common questions' from 0.03 to over 0.5, and DPO
/// and GRPO add at most 0.11.
const SFT_RATIO: f64 = 2.0;
const SFT_GAIN: f64 = 1.0 / 3.0;

/// Returns the reference for a tuned model, from the `base` model's scores and its `own` on a panel.
///
/// `is_sft` says whether SFT trained it on a world's choices. If that is unknown and these scores
/// show it, it becomes true. It then holds for later questions, which may be too rare to show it.
pub fn tuned_reference(
    kind: &QuestionKind,
    base: Vec<ReferenceCase>,
    own: &[PerOption],
    is_sft: &mut Option<bool>,
) -> Vec<ReferenceCase> {
    let base_total = mean_total_probability(base.iter().map(|case| &case.scores[..]));
    let own_total = mean_total_probability(own.iter().map(|scores| &scores[..]));
    if own_total > (SFT_RATIO * base_total).max(base_total + SFT_GAIN) {
        is_sft.get_or_insert(true);
    }
    // Comparing people cancels any offset.
    if *is_sft != Some(true) || kind.among_people {
        return base;
    }
    // SFT first learns to answer with an option at all. As far as it has not, it has seen too
    // little of this question, and what moved its levels is noise from other questions.
    let learned = own_total as f32;
    let mut reference = imitated(kind, base, own);
    for (case, own) in reference.iter_mut().zip(own) {
        for (score, own) in case.scores.iter_mut().zip(own) {
            *score = learned * *score + (1.0 - learned) * own;
        }
    }
    reference
}

/// Returns the probability that a model answers with any of the options, as a mean over a panel.
fn mean_total_probability<'a>(panel: impl ExactSizeIterator<Item = &'a [f32]>) -> f64 {
    let count = panel.len() as f64;
    let total = |scores: &[f32]| scores.iter().map(|&score| libm::exp(score.into())).sum::<f64>();
    // One option's text may begin another's, and then the two overlap.
    panel.map(|scores| total(scores).min(1.0)).sum::<f64>() / count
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
        fn levels(&self, own: &[PerOption], mut is_sft: Option<bool>) -> Vec<f32> {
            let reference = tuned_reference(&self.kind, self.base.clone(), own, &mut is_sft);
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
            assert!(distance(None) < 0.001, "{temperature}, {share}: {}", distance(None));
            assert!(distance(Some(false)) > 0.2, "{temperature}, {share}");
        }
    }

    #[test]
    fn a_habit_that_sft_has_taught_stays() {
        for option in 0..3 {
            let score = |at| libm::logf(if at == option { 0.998 } else { 0.001 });
            let own = vec![(0..3).map(score).collect(); 24];
            let levels = Example::new(1.0).levels(&own, None);
            assert!(levels[option] > 0.5 + BASE_RATES[option] / 2.0, "{option}: {levels:?}");
        }
    }

    #[test]
    fn a_change_that_shows_no_sft_is_kept_whole_even_if_it_resembles_the_correction() {
        let example = Example::new(1.0);
        let mut is_sft = None;
        let own = example.shifted([3.0, 1.0, 0.0]);
        let reference = tuned_reference(&example.kind, example.base.clone(), &own, &mut is_sft);
        assert_eq!((reference, is_sft), (example.base, None));
    }

    #[test]
    fn after_sft_a_question_that_it_did_not_learn_keeps_its_base_rates() {
        let example = Example::new(1.0);
        let mut is_sft = None;
        let own = example.imitator(1.0, 0.9);
        tuned_reference(&example.kind, example.base.clone(), &own, &mut is_sft);
        let drifted = example.shifted([-2.0, 1.0, 0.0]);
        assert!(total_variation(&example.levels(&drifted, is_sft), &BASE_RATES) < 0.03);
        assert!(total_variation(&example.levels(&drifted, None), &BASE_RATES) > 0.3);
    }
}
