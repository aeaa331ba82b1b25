//! Predicts every choice from fits that have not seen it, by cross-validation.

use indexmap::IndexSet;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::Serialize;
use sim_core::{RngDomain, RngKey};

use super::estimation::{LogitParts, estimate};
use super::logit::{Covariates, Logit, ObservedChoice};

/// A way to predict people's choices.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Predictor {
    /// The same shares for everyone.
    Constant,
    /// The model's own probabilities.
    RawModel,
    /// The model's scores, with a fitted level and scale.
    CalibratedModel,
    /// A logit on the terms, with no model and no spread.
    Logit,
    /// The fit as it answers with no model. It is listed where it differs from the logit and the fit.
    FitWithoutModel,
    Fit,
}

impl Predictor {
    pub fn label(self) -> &'static str {
        match self {
            Self::Constant => "constant",
            Self::RawModel => "raw model",
            Self::CalibratedModel => "calibrated model",
            Self::Logit => "logit",
            Self::FitWithoutModel => "fit, no model",
            Self::Fit => "fit",
        }
    }
}

/// A fit's two logits, and the plain one that is its baseline.
pub(super) struct FittedLogits {
    plain: Logit,
    pub(super) alone: Logit,
    /// This is the same as `alone` if the model has no part.
    pub(super) with_model: Logit,
}

impl FittedLogits {
    pub(super) fn new(data: &Covariates, choices: &[ObservedChoice], spread: bool) -> Self {
        let parts = LogitParts { terms: true, model: false, spread };
        let (alone, with_model) = rayon::join(
            || estimate(data, choices, parts),
            || {
                (!data.scores.is_empty())
                    .then(|| estimate(data, choices, LogitParts { model: true, ..parts }))
            },
        );
        // The scale was judged as if one person's rows were independent. With a spread, it has to earn
        // its place again.
        let with_model = with_model.filter(|with| {
            with.best.scale > 0.0
                && (with.best.loadings.is_empty()
                    || with.log_likelihood > alone.log_likelihood + 1.0)
        });
        let with_model = with_model.map_or(alone.best.clone(), |with| with.best);
        Self { plain: alone.pooled, alone: alone.best, with_model }
    }
}

/// How the choices are split into the parts that are held out in turn.
pub(super) struct Folds {
    /// Each choice's unit, which is its person or its value of a column. A unit is held out whole.
    pub(super) units: Vec<u64>,
    /// Each choice's fold.
    pub(super) of_choice: Vec<usize>,
    pub(super) count: usize,
}

impl Folds {
    /// Deals the units at random into at most `limit` folds. If each gets its own, they stay in order.
    pub(super) fn new(units: Vec<u64>, limit: usize, seed: u64) -> Self {
        let mut distinct = Vec::from_iter(units.iter().copied().collect::<IndexSet<_>>());
        if distinct.len() > limit {
            distinct.shuffle(&mut RngKey::new(seed, RngDomain::new("fit folds"), 0).stream());
        }
        let distinct = IndexSet::<u64>::from_iter(distinct);
        let count = limit.min(distinct.len());
        let of_choice =
            units.iter().filter_map(|unit| Some(distinct.get_index_of(unit)? % count)).collect();
        Self { units, of_choice, count }
    }
}

/// What cross-validation fits in each fold.
#[derive(Clone, Copy)]
pub(super) struct FoldPlan {
    /// Whether the fit is made, or only the baselines.
    pub(super) fits: bool,
    pub(super) spread: bool,
    /// The most people to learn from.
    pub(super) train: Option<usize>,
    pub(super) seed: u64,
}

/// One predictor's probability of each option, in each choice.
pub(super) type Predictions = (Predictor, Vec<Vec<f64>>);

/// Predicts each of the `choices`, which are sorted by person, from the other folds.
pub(super) fn cross_validate(
    data: &Covariates,
    choices: &[ObservedChoice],
    folds: &Folds,
    plan: FoldPlan,
) -> Vec<Predictions> {
    let predict_fold = |fold: usize| {
        let part = |is_held_out: bool| -> Vec<_> {
            let in_part = choices
                .iter()
                .zip(&folds.of_choice)
                .filter(|&(_, &own)| (own == fold) == is_held_out);
            in_part.map(|(choice, _)| *choice).collect()
        };
        let mut training = part(false);
        if let Some(limit) = plan.train {
            let mut people = Vec::from_iter(
                training.iter().map(|choice| choice.person).collect::<IndexSet<_>>(),
            );
            people.shuffle(
                &mut RngKey::new(plan.seed, RngDomain::new("fit training"), fold as u32).stream(),
            );
            let people: IndexSet<_> = people.into_iter().take(limit).collect();
            training.retain(|choice| people.contains(&choice.person));
        }
        let held_out = part(true);
        let logits = predictors(data, &training, plan).into_iter();
        logits
            .map(|(predictor, logit)| (predictor, logit.predict(data, &held_out).into_iter()))
            .collect()
    };
    let mut by_fold: Vec<Vec<_>> = (0..folds.count).into_par_iter().map(predict_fold).collect();
    let count = by_fold[0].len();
    let gather = |index: usize| {
        let (predictor, _) = by_fold[0][index];
        (
            predictor,
            folds.of_choice.iter().filter_map(|&fold| by_fold[fold][index].1.next()).collect(),
        )
    };
    (0..count).map(gather).collect()
}

/// Returns each predictor as a logit, fitted on the `training` choices.
fn predictors(
    data: &Covariates,
    training: &[ObservedChoice],
    plan: FoldPlan,
) -> Vec<(Predictor, Logit)> {
    let plain =
        |terms, model| estimate(data, training, LogitParts { terms, model, spread: false }).pooled;
    let mut logits = vec![(Predictor::Constant, plain(false, false))];
    if !data.scores.is_empty() {
        logits.push((
            Predictor::RawModel,
            Logit { scale: 1.0, ..Logit::zero(data.options, 0, false) },
        ));
        logits.push((Predictor::CalibratedModel, plain(false, true)));
    }
    if plan.fits {
        let FittedLogits { plain, alone, with_model } =
            FittedLogits::new(data, training, plan.spread);
        logits.extend([
            (Predictor::Logit, plain),
            (Predictor::FitWithoutModel, alone),
            (Predictor::Fit, with_model),
        ]);
    } else {
        logits.push((Predictor::Logit, plain(true, false)));
    }
    logits
}
