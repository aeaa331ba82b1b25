//! Estimates a [`Logit`] by penalised maximum likelihood.
//!
//! Each parameter has a normal prior around zero, whose width the rows choose by the evidence (MacKay
//! 1992). The terms share one width. The model's scale has its own, so it is zero unless it is more than
//! its standard error (Tipping and Faul 2003).

use std::f64::consts::PI;

use nalgebra::{DMatrix, DVector};

use super::logit::{Covariates, Logit, ObservedChoice, by_person, dot};

/// The precision of the prior of a level or a loading. It only keeps them finite.
const WEAK_PRECISION: f64 = 0.05;
/// The precision at which a parameter is as good as zero.
const MAX_PRECISION: f64 = 1e8;
/// The most times that the priors' widths are chosen again.
const MAX_ROUNDS: usize = 15;
const MAX_STEPS: usize = 400;
/// The search stops when its next step promises less than this much log-likelihood.
const TOLERANCE: f64 = 1e-5;
/// The curvature is measured on about this many choices at most.
const CURVATURE_SAMPLE: usize = 4000;
/// Over ordered options, a term's effect is a sum of this many smooth shapes at most.
const MAX_SHAPES: usize = 4;
/// A spread is fitted only if this many people have chosen more than once.
const MIN_REPEATERS: usize = 10;

/// What one parameter is the size of.
#[derive(Clone, Copy, PartialEq)]
enum LogitEffect {
    Level { shape: usize },
    Term { term: usize, shape: usize },
    Scale,
    Loading { shape: usize },
}

/// The parts that a logit has, besides its levels.
#[derive(Clone, Copy)]
pub(super) struct LogitParts {
    pub(super) terms: bool,
    pub(super) model: bool,
    pub(super) spread: bool,
}

/// The result of estimating a logit.
pub(super) struct LogitEstimate {
    /// The logit in which people do not differ, except by their terms.
    pub(super) pooled: Logit,
    /// The logit with a spread if that was wanted and explains enough, or else the pooled one.
    pub(super) best: Logit,
    /// The log-likelihood of the best.
    pub(super) log_likelihood: f64,
}

/// Returns the number of parameters that a logit with all its parts would have.
pub(super) fn parameter_count(data: &Covariates, terms: usize) -> usize {
    data.options + (terms + 1) * shape_count(data)
}

fn shape_count(data: &Covariates) -> usize {
    if data.is_ordered { (data.options - 1).min(MAX_SHAPES) } else { data.options - 1 }
}

/// Estimates a logit on the `choices`, which are sorted by person and are not empty.
pub(super) fn estimate(
    data: &Covariates,
    choices: &[ObservedChoice],
    parts: LogitParts,
) -> LogitEstimate {
    let mut problem = LogitProblem::new(data, choices, parts);
    let mut parameters = DVector::zeros(problem.effects.len());
    let mut covariance = problem.covariance(&parameters);
    for round in 1.. {
        parameters = problem.maximise(parameters, covariance);
        covariance = problem.covariance(&parameters);
        if round == MAX_ROUNDS || !problem.update_priors(&parameters, &covariance) {
            break;
        }
        covariance = problem.covariance(&parameters);
    }
    let (pooled, log_likelihood) = problem.finish(&parameters);
    let repeaters = by_person(choices).filter(|own| own.len() > 1).count();
    if parts.spread && repeaters >= MIN_REPEATERS {
        let count = parameters.len();
        let shapes = shape_count(data);
        problem.effects.extend((0..shapes).map(|shape| LogitEffect::Loading { shape }));
        problem.precisions.resize(count + shapes, WEAK_PRECISION);
        // No spread is a saddle point, so the search starts away from it. A higher leaning then favours
        // the first of two options, or the later of several.
        let mut parameters = parameters.resize_vertically(count + shapes, 0.0);
        parameters[count] = if data.options == 2 { 0.5 } else { -0.5 };
        let mut covariance = covariance.resize(count + shapes, count + shapes, 0.0);
        (count..count + shapes).for_each(|at| covariance[(at, at)] = 1.0 / repeaters as f64);
        let (best, mixed) = problem.finish(&problem.maximise(parameters, covariance));
        // People who do not differ pass this likelihood-ratio test about once in a hundred samples.
        if mixed - log_likelihood > shapes as f64 + 2.0 {
            return LogitEstimate { pooled, best, log_likelihood: mixed };
        }
    }
    LogitEstimate { best: pooled.clone(), pooled, log_likelihood }
}

/// The choices to fit, with the parameters in a form that suits one prior for all.
struct LogitProblem<'a> {
    data: &'a Covariates,
    choices: Vec<ObservedChoice>,
    effects: Vec<LogitEffect>,
    /// The precision of each effect's prior.
    precisions: Vec<f64>,
    /// Orthonormal patterns over the options, from the smoothest on. They are those of a cosine transform.
    shapes: Vec<Vec<f64>>,
    /// Each term's mean, and the size of one step in it.
    term_units: Vec<[f64; 2]>,
    /// The model's mean score of each option.
    mean_scores: Vec<f64>,
}

impl<'a> LogitProblem<'a> {
    fn new(data: &'a Covariates, choices: &[ObservedChoice], parts: LogitParts) -> Self {
        // Unequal weights make a sample worth fewer rows, so they add up to Kish's effective size.
        let sum = |power: i32| choices.iter().map(|choice| choice.weight.powi(power)).sum::<f64>();
        let factor = sum(1) / sum(2);
        let reweigh =
            |choice: &ObservedChoice| ObservedChoice { weight: choice.weight * factor, ..*choice };
        let mean = |value: &dyn Fn(usize) -> f64| {
            choices.iter().map(|choice| value(choice.row)).sum::<f64>() / choices.len() as f64
        };
        // A step is the whole of a term that is 0 or 1, and two standard deviations of any other, which
        // makes the two comparable (Gelman 2008).
        let term_unit = |term: usize| {
            let value = |row: usize| data.terms[row][term];
            let centre = mean(&value);
            let deviation = mean(&|row| (value(row) - centre).powi(2)).sqrt();
            let is_binary = choices.iter().all(|choice| [0.0, 1.0].contains(&value(choice.row)));
            let is_constant = deviation <= 1e-9 * centre.abs();
            [centre, if is_binary || is_constant { 1.0 } else { 2.0 * deviation }]
        };
        let terms = if parts.terms { data.terms[choices[0].row].len() } else { 0 };
        let options = data.options as f64;
        let shape = |shape: usize| {
            let height =
                |option| libm::cos(PI * (shape + 1) as f64 * (option as f64 + 0.5) / options);
            (0..data.options).map(|option| height(option) * (2.0 / options).sqrt()).collect()
        };
        let mut effects: Vec<_> =
            (0..data.options - 1).map(|shape| LogitEffect::Level { shape }).collect();
        let mut precisions = vec![WEAK_PRECISION; effects.len()];
        effects.extend((0..terms).flat_map(|term| {
            (0..shape_count(data)).map(move |shape| LogitEffect::Term { term, shape })
        }));
        effects.extend(parts.model.then_some(LogitEffect::Scale));
        precisions.resize(effects.len(), 1.0);
        Self {
            data,
            choices: choices.iter().map(reweigh).collect(),
            effects,
            precisions,
            shapes: (0..data.options - 1).map(shape).collect(),
            term_units: (0..terms).map(term_unit).collect(),
            mean_scores: (0..data.options)
                .filter(|_| parts.model)
                .map(|option| mean(&|row| data.scores[row][option]))
                .collect(),
        }
    }

    fn logit(&self, parameters: &DVector<f64>) -> Logit {
        let has_spread = matches!(self.effects.last(), Some(LogitEffect::Loading { .. }));
        let mut logit = Logit::zero(self.data.options, self.term_units.len(), has_spread);
        let add = |sums: &mut [f64], factor: f64, pattern: &[f64]| {
            sums.iter_mut().zip(pattern).for_each(|(sum, value)| *sum += factor * value);
        };
        for (&effect, &size) in self.effects.iter().zip(parameters) {
            match effect {
                LogitEffect::Level { shape } => {
                    add(&mut logit.coefficients[0], size, &self.shapes[shape])
                }
                LogitEffect::Term { term, shape } => {
                    let [centre, step] = self.term_units[term];
                    add(&mut logit.coefficients[term + 1], size / step, &self.shapes[shape]);
                    add(&mut logit.coefficients[0], -size * centre / step, &self.shapes[shape]);
                }
                LogitEffect::Scale => {
                    logit.scale = size;
                    add(&mut logit.coefficients[0], -size, &self.mean_scores);
                }
                LogitEffect::Loading { shape } => {
                    add(&mut logit.loadings, size, &self.shapes[shape])
                }
            }
        }
        logit
    }

    /// Returns the logit with no scale that is negative or as good as zero, and its log-likelihood.
    fn finish(&self, parameters: &DVector<f64>) -> (Logit, f64) {
        let mut parameters = parameters.clone();
        if let Some(at) = self.effects.iter().position(|&effect| effect == LogitEffect::Scale)
            && (self.precisions[at] >= MAX_PRECISION || parameters[at] < 0.0)
        {
            parameters[at] = 0.0;
        }
        let logit = self.logit(&parameters);
        let (log_likelihood, _) = logit.log_likelihood(self.data, &self.choices);
        (logit, log_likelihood)
    }

    /// Returns the log-posterior, up to a constant, and its gradient.
    fn log_posterior(&self, parameters: &DVector<f64>) -> (f64, DVector<f64>) {
        let (value, gradient) = self.logit(parameters).log_likelihood(self.data, &self.choices);
        let levels = &gradient.coefficients[0];
        let slope = |&effect: &LogitEffect| match effect {
            LogitEffect::Level { shape } => dot(levels, &self.shapes[shape]),
            LogitEffect::Term { term, shape } => {
                let [centre, step] = self.term_units[term];
                let shape = &self.shapes[shape];
                (dot(&gradient.coefficients[term + 1], shape) - centre * dot(levels, shape)) / step
            }
            LogitEffect::Scale => gradient.scale - dot(levels, &self.mean_scores),
            LogitEffect::Loading { shape } => dot(&gradient.loadings, &self.shapes[shape]),
        };
        let pull = parameters.component_mul(&DVector::from_column_slice(&self.precisions));
        let slopes = DVector::from_iterator(self.effects.len(), self.effects.iter().map(slope));
        (value - pull.dot(parameters) / 2.0, slopes - pull)
    }

    /// Maximises the log-posterior by BFGS, from a first guess at the inverse of its curvature.
    fn maximise(&self, mut parameters: DVector<f64>, mut inverse: DMatrix<f64>) -> DVector<f64> {
        let (mut value, mut gradient) = self.log_posterior(&parameters);
        for _ in 0..MAX_STEPS {
            let direction = &inverse * &gradient;
            let promise = direction.dot(&gradient);
            let attempt = |halvings: i32| {
                let length = 0.5f64.powi(halvings);
                let (new_value, new_gradient) =
                    self.log_posterior(&(&parameters + length * &direction));
                (new_value >= value + 1e-4 * length * promise)
                    .then(|| (length * &direction, new_value, new_gradient))
            };
            let Some((step, new_value, new_gradient)) =
                (0..30).filter(|_| promise > TOLERANCE).find_map(attempt)
            else {
                break;
            };
            let change = &gradient - &new_gradient;
            let curvature = step.dot(&change);
            if curvature > 0.0 {
                let expected = &inverse * &change;
                inverse.ger(
                    (curvature + change.dot(&expected)) / curvature.powi(2),
                    &step,
                    &step,
                    1.0,
                );
                inverse.ger(-1.0 / curvature, &expected, &step, 1.0);
                inverse.ger(-1.0 / curvature, &step, &expected, 1.0);
            }
            parameters += step;
            (value, gradient) = (new_value, new_gradient);
        }
        parameters
    }

    /// Returns the posterior's covariance by Laplace's approximation, for a logit with no spread.
    fn covariance(&self, parameters: &DVector<f64>) -> DMatrix<f64> {
        let Covariates { options, terms, scores, .. } = self.data;
        let count = self.effects.len();
        let stride = self.choices.len().div_ceil(CURVATURE_SAMPLE);
        let sample: Vec<_> = self.choices.iter().step_by(stride).copied().collect();
        let logit = self.logit(parameters);
        let mut information = DMatrix::from_diagonal(&DVector::from_column_slice(&self.precisions));
        for chunk in sample.chunks(64) {
            let mut deviations = DMatrix::zeros(count, chunk.len() * options);
            for (at, (choice, probs)) in
                chunk.iter().zip(logit.predict(self.data, chunk)).enumerate()
            {
                let feature = |effect: LogitEffect, option: usize| match effect {
                    LogitEffect::Level { shape } | LogitEffect::Loading { shape } => {
                        self.shapes[shape][option]
                    }
                    LogitEffect::Term { term, shape } => {
                        let [centre, step] = self.term_units[term];
                        self.shapes[shape][option] * (terms[choice.row][term] - centre) / step
                    }
                    LogitEffect::Scale => scores[choice.row][option] - self.mean_scores[option],
                };
                let roots: Vec<_> = probs
                    .iter()
                    .map(|prob| (stride as f64 * choice.weight * prob).sqrt())
                    .collect();
                for (index, &effect) in self.effects.iter().enumerate() {
                    let mean: f64 =
                        (0..*options).map(|option| probs[option] * feature(effect, option)).sum();
                    for (option, root) in roots.iter().enumerate() {
                        deviations[(index, at * options + option)] =
                            root * (feature(effect, option) - mean);
                    }
                }
            }
            information.gemm(1.0, &deviations, &deviations.transpose(), 1.0);
        }
        let diagonal = DMatrix::from_diagonal(&information.diagonal().map(f64::recip));
        information.cholesky().map_or(diagonal, |factor| factor.inverse())
    }

    /// Chooses the priors' widths again, and returns whether any changed enough to matter.
    fn update_priors(&mut self, parameters: &DVector<f64>, covariance: &DMatrix<f64>) -> bool {
        // Over ordered options, a term mostly moves the answer up or down, which is the first shape.
        let group = |effect: LogitEffect| match effect {
            LogitEffect::Term { shape, .. } => Some(usize::from(self.data.is_ordered && shape > 0)),
            _ => None,
        };
        let mut sums = [[0.0; 2]; 2];
        for (at, group) in
            self.effects.iter().enumerate().filter_map(|(at, &effect)| Some((at, group(effect)?)))
        {
            sums[group][0] += 1.0 - self.precisions[at] * covariance[(at, at)];
            sums[group][1] += parameters[at].powi(2);
        }
        let mut has_changed = false;
        for (at, &effect) in self.effects.iter().enumerate() {
            let variance = covariance[(at, at)];
            let old = self.precisions[at];
            let new = match (effect, group(effect)) {
                (_, Some(group)) => (sums[group][0].max(1e-12) / sums[group][1].max(1e-24))
                    .clamp(WEAK_PRECISION, 1e4),
                (LogitEffect::Scale, _) => {
                    // These are what the rows alone say: the precision of the scale, and its value.
                    let precision = 1.0 / variance - old;
                    let scale = parameters[at] / variance / precision;
                    let excess = scale * scale - 1.0 / precision;
                    if precision > 1e-4 && scale > 0.0 && excess > 0.0 {
                        excess.recip().clamp(WEAK_PRECISION, MAX_PRECISION)
                    } else {
                        MAX_PRECISION
                    }
                }
                _ => old,
            };
            has_changed |= libm::log(new / old).abs() > 0.1;
            self.precisions[at] = new;
        }
        has_changed
    }
}
