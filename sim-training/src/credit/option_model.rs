//! The option model, which estimates each option's advantage in a situation from the log alone.
//!
//! The engine draws each choice from known probabilities. So a choice's *surprise*, which is 1 for
//! the option taken less each option's probability, is independent of everything that came before.
//! Regressing a period's advantage on the sum of its surprises therefore gives what each option
//! causes, and not who tends to take it. An option has one effect in general, and one more for each
//! cue.
//!
//! The effects have a normal prior, whose spread is learned for each question and cue (empirical
//! Bayes). An effect for which the log has little evidence stays near zero, with a wide error.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use nalgebra::{DMatrix, DVector};

use super::least_squares::{RegressionSums, SparseRow};

/// Once the model has this many effects, no cue gets another. At twice as many, no option does.
const MAX_EFFECTS: usize = 1200;
/// With fewer periods than this, the noise is too poorly known for an error to be trusted.
const MIN_PERIODS: f64 = 100.0;
const PRIOR_UPDATES: usize = 6;

/// The sum of an agent's surprises in one period, by effect.
pub(super) type Surprises = BTreeMap<u32, f32>;

/// The effects of one question's options.
#[derive(Default)]
struct QuestionEffects {
    options: IndexSet<String>,
    /// For each cue, the index of its effect on each option. The empty name stands for no cue.
    cues: IndexMap<String, Vec<Option<u32>>>,
}

/// Gives each effect an index, as it first comes up in the log.
#[derive(Default)]
pub(super) struct EffectIndex {
    questions: IndexMap<String, QuestionEffects>,
    /// Each effect's question, and its cue's place in that question's list.
    owners: Vec<(usize, usize)>,
}

impl EffectIndex {
    /// Adds one decision to `surprises`. `options` has each legal option with its probability.
    pub(super) fn note_decision(
        &mut self,
        surprises: &mut Surprises,
        [question, choice]: [&str; 2],
        cues: &[&str],
        options: &[(&str, f64)],
    ) {
        if options.iter().filter(|&&(_, probability)| probability > 0.0).count() < 2 {
            return;
        }
        let question = index_or_insert(&mut self.questions, question);
        let effects = &mut self.questions[question];
        let cues: Vec<_> =
            [""].iter().chain(cues).map(|cue| index_or_insert(&mut effects.cues, cue)).collect();
        for &(name, probability) in options.iter().filter(|&&(_, probability)| probability > 0.0) {
            let known = effects.options.get_index_of(name);
            let option = known.unwrap_or_else(|| effects.options.insert_full(name.into()).0);
            for &cue in &cues {
                let indices = &mut effects.cues[cue];
                indices.resize(indices.len().max(option + 1), None);
                let limit = if cue == 0 { 2 * MAX_EFFECTS } else { MAX_EFFECTS };
                if indices[option].is_none() && self.owners.len() < limit {
                    indices[option] = Some(self.owners.len() as u32);
                    self.owners.push((question, cue));
                }
                if let Some(effect) = indices[option] {
                    let surprise = f64::from(name == choice) - probability;
                    *surprises.entry(effect).or_default() += surprise as f32;
                }
            }
        }
    }
}

fn index_or_insert<T: Default>(map: &mut IndexMap<String, T>, name: &str) -> usize {
    map.get_index_of(name).unwrap_or_else(|| map.insert_full(name.into(), T::default()).0)
}

/// The periods that an option model is fitted to.
pub(super) struct OptionData {
    index: EffectIndex,
    sums: RegressionSums,
    horizon_sum: f64,
}

impl OptionData {
    pub(super) fn new(index: EffectIndex) -> Self {
        Self { sums: RegressionSums::new(index.owners.len()), index, horizon_sum: 0.0 }
    }

    /// Adds a period. `horizon` is the sum of the discount factors that its advantage is a mean
    /// over. It falls near a run's end, where the same effect would otherwise look larger.
    pub(super) fn add(&mut self, surprises: &SparseRow, advantage: f64, horizon: f64) {
        self.sums.add_row(surprises, advantage * horizon);
        self.horizon_sum += horizon;
    }

    /// Fits the model, with MacKay's updates of the prior and the noise. Returns `None` if there
    /// are too few periods, or no choice could have gone another way.
    pub(super) fn fit(self) -> Option<OptionModel> {
        let Self { index, sums, horizon_sum } = self;
        let count = index.owners.len();
        if count == 0 || sums.rows < MIN_PERIODS {
            return None;
        }
        let variance = (sums.squared_error(&DVector::zeros(count)) / sums.rows).max(1e-30);
        let mut noise = variance;
        let mut priors = vec![0.1 * variance; count];
        let mut updates = 0;
        loop {
            let factor = sums.factorise(|effect| noise / priors[effect])?;
            let effects = factor.solve(&sums.with_target);
            let covariance = factor.inverse() * noise;
            if updates == PRIOR_UPDATES {
                let scale = sums.rows / horizon_sum;
                let covariance = covariance * (scale * scale);
                return Some(OptionModel { index, effects: effects * scale, covariance });
            }
            let determined: Vec<f64> = (0..count)
                .map(|effect| (1.0 - covariance[(effect, effect)] / priors[effect]).max(0.0))
                .collect();
            let freedom = (sums.rows - determined.iter().sum::<f64>()).max(1.0);
            noise = (sums.squared_error(&effects) / freedom).max(1e-6 * variance);
            priors = updated_priors(&index.owners, &effects, &determined, &sums, noise);
            updates += 1;
        }
    }
}

/// Returns each effect's prior variance: the mean square of the effects that share its question and
/// cue, counting each by how far the data have `determined` it. A cue has few effects, so the mean
/// over all its question's cues counts as one more.
fn updated_priors(
    owners: &[(usize, usize)],
    effects: &DVector<f64>,
    determined: &[f64],
    sums: &RegressionSums,
    noise: f64,
) -> Vec<f64> {
    let totals_by = |key: fn(usize) -> usize| {
        let mut totals = BTreeMap::<_, [f64; 3]>::new();
        for (effect, &(question, cue)) in owners.iter().enumerate() {
            let terms = [effects[effect].powi(2), determined[effect], sums.squares(effect)];
            let total = totals.entry((question, key(cue))).or_default();
            total.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        totals
    };
    let by_cue = totals_by(|cue| cue);
    let by_question = totals_by(|cue| cue.min(1));
    let prior = |&(question, cue): &(usize, usize)| {
        let [squares, count, evidence] = by_question[&(question, cue.min(1))];
        // No prior is narrower than the data could show, or its errors would be too small.
        let shared = (squares / count.max(1e-9)).max(noise / evidence.max(1.0));
        let [squares, count, _] = by_cue[&(question, cue)];
        (squares + shared) / (count + 1.0)
    };
    owners.iter().map(prior).collect()
}

pub(crate) struct OptionModel {
    index: EffectIndex,
    effects: DVector<f64>,
    covariance: DMatrix<f64>,
}

/// The estimated values of a decision's options. Only their differences have a meaning.
pub(crate) struct OptionValues {
    means: DVector<f64>,
    covariance: DMatrix<f64>,
}

impl OptionModel {
    /// Returns `None` if the log never had one of these options as a possible choice.
    pub(crate) fn values(
        &self,
        question: &str,
        cues: &[String],
        options: &[String],
    ) -> Option<OptionValues> {
        let known = self.index.questions.get(question)?;
        let effects_of = |name: &String| {
            let option = known.options.get_index_of(name)?;
            let effect = |cue: &str| Some((*known.cues.get(cue)?.get(option)?)? as usize);
            let of_cues = cues.iter().filter_map(|cue| effect(cue));
            Some([effect("")?].into_iter().chain(of_cues).collect::<Vec<_>>())
        };
        let effects: Vec<_> = options.iter().map(effects_of).collect::<Option<_>>()?;
        let count = effects.len();
        let mean = |option: usize, _| effects[option].iter().map(|&own| self.effects[own]).sum();
        let covariance = |first: usize, second: usize| {
            let pairs =
                effects[first].iter().flat_map(|&a| effects[second].iter().map(move |&b| (a, b)));
            pairs.map(|pair| self.covariance[pair]).sum()
        };
        Some(OptionValues {
            means: DVector::from_fn(count, mean),
            covariance: DMatrix::from_fn(count, count, covariance),
        })
    }
}

impl OptionValues {
    /// Returns how much better `option` is than a draw from the options with these probabilities,
    /// and the standard error of that.
    pub(crate) fn advantage(&self, option: usize, over: impl Fn(usize) -> f64) -> (f64, f64) {
        let contrast =
            DVector::from_fn(self.means.len(), |other, _| f64::from(other == option) - over(other));
        let variance = contrast.dot(&(&self.covariance * &contrast));
        (contrast.dot(&self.means), variance.max(0.0).sqrt())
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use sim_core::{RngDomain, RngKey};

    use super::*;

    /// Fits a log in which the tired mostly rest and are far worse off, whatever they do. Rest adds
    /// `effect` for them, and takes as much from the others.
    fn gaps(effect: f64, seed: u64) -> [(f64, f64); 2] {
        let mut stream = RngKey::new(seed, RngDomain::new("test"), 0).stream();
        let mut index = EffectIndex::default();
        let periods: Vec<(Vec<_>, f64)> = (0..3000)
            .map(|_| {
                let is_tired = stream.random_bool(0.3);
                let (cues, rest, sign) =
                    if is_tired { (&["tired"][..], 0.8, 1.0) } else { (&[][..], 0.2, -1.0) };
                let mut surprises = Surprises::new();
                let mut outcome = stream.random_range(-1.0..1.0) - 3.0 * f64::from(is_tired);
                for _ in 0..3 {
                    let choice = if stream.random_bool(rest) { "rest" } else { "work" };
                    outcome += sign * effect * f64::from(choice == "rest");
                    let options = [("work", 1.0 - rest), ("rest", rest)];
                    index.note_decision(&mut surprises, ["day", choice], cues, &options);
                }
                (surprises.into_iter().collect(), outcome)
            })
            .collect();
        let mut data = OptionData::new(index);
        periods.iter().for_each(|(surprises, outcome)| data.add(surprises, *outcome, 1.0));
        let model = data.fit().unwrap();
        let options = ["work".to_owned(), "rest".to_owned()];
        assert!(model.values("day", &[], &["work".into(), "swim".into()]).is_none());
        [&["tired".to_owned()][..], &[]].map(|cues| {
            model.values("day", cues, &options).unwrap().advantage(1, |other| f64::from(other == 0))
        })
    }

    #[test]
    fn an_option_is_judged_by_what_it_causes_and_not_by_who_takes_it() {
        let [(tired, tired_error), (fresh, fresh_error)] = gaps(0.5, 1);
        assert!((tired - 0.5).abs() < 3.0 * tired_error && tired_error < 0.1, "{tired}");
        assert!((fresh + 0.5).abs() < 3.0 * fresh_error && fresh_error < 0.1, "{fresh}");
    }

    #[test]
    fn options_that_change_nothing_seldom_have_a_clear_gap() {
        let gaps = (0..40).flat_map(|seed| gaps(0.0, seed));
        let clear = gaps.filter(|(gap, error)| gap.abs() > 2.0 * error).count();
        assert!(clear <= 8, "{clear} of 80");
    }
}
