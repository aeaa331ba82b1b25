//! The statistical model of a fit: a mixed multinomial logit.
//!
//! `logit(option) = Σ coefficient(term, option) · term + scale · logp(option) + loading(option) · leaning`
//!
//! A person's *leaning* is a standard normal number that lasts through all their choices. Nobody's is
//! known, so it is summed over on a grid, and each choice narrows it for the person's next.

use sim_core::OptionSet;

/// The leanings that are summed over run from minus this to this.
const MAX_LEANING: f64 = 4.0;
const GRID_POINTS: usize = 41;

/// One pick of one person's. A ranking is a pick for each place, among the options that are left.
#[derive(Clone, Copy)]
pub(super) struct ObservedChoice {
    /// The row of the table.
    pub(super) row: usize,
    pub(super) person: usize,
    pub(super) weight: f64,
    pub(super) pick: usize,
    pub(super) legal: OptionSet,
    /// Whether this is the row's first pick.
    pub(super) is_first: bool,
}

/// What a logit predicts one question's picks from.
pub(super) struct Covariates {
    pub(super) options: usize,
    /// Whether the options are steps in an order, so that neighbours are alike.
    pub(super) is_ordered: bool,
    /// The value of each term, for each row of the table.
    pub(super) terms: Vec<Vec<f64>>,
    /// The model's log-probability of each option, for each row. It is empty without a model.
    pub(super) scores: Vec<Vec<f64>>,
}

/// A logit's parameters, or the gradient of its log-likelihood.
#[derive(Clone, Debug)]
pub(super) struct Logit {
    /// Each option's level, and then its coefficient in each term that is used.
    pub(super) coefficients: Vec<Vec<f64>>,
    pub(super) scale: f64,
    /// Each option's coefficient of the leaning. It is empty if people do not differ.
    pub(super) loadings: Vec<f64>,
}

/// One leaning on the grid.
struct GridPoint {
    leaning: f64,
    prior: f64,
    /// The factor of each option's odds.
    factors: Vec<f64>,
}

/// Splits choices that are sorted by person into each person's.
pub(super) fn by_person(choices: &[ObservedChoice]) -> impl Iterator<Item = &[ObservedChoice]> {
    choices.chunk_by(|a, b| a.person == b.person)
}

impl Logit {
    /// Returns a logit with all parameters at zero.
    pub(super) fn zero(options: usize, terms: usize, has_spread: bool) -> Self {
        let loadings = vec![0.0; if has_spread { options } else { 0 }];
        Self { coefficients: vec![vec![0.0; options]; terms + 1], scale: 0.0, loadings }
    }

    /// Returns each option's probability in each of the `choices`, which are sorted by person. A person's
    /// earlier picks count for their later ones, through their leaning.
    pub(super) fn predict(&self, data: &Covariates, choices: &[ObservedChoice]) -> Vec<Vec<f64>> {
        let grid = self.grid(data.options);
        let mut predictions = Vec::with_capacity(choices.len());
        let mut probs = Vec::new();
        for own in by_person(choices) {
            let mut belief: Vec<f64> = grid.iter().map(|point| point.prior).collect();
            for choice in own {
                probs.clear();
                self.push_probs(data, choice, &grid, &mut probs);
                let mean = |option: usize| {
                    probs
                        .chunks(data.options)
                        .zip(&belief)
                        .map(|(probs, belief)| probs[option] * belief)
                        .sum()
                };
                predictions.push((0..data.options).map(mean).collect());
                update(&mut belief, &probs, choice.pick);
            }
        }
        predictions
    }

    /// Returns the weighted log-likelihood of the `choices`, which are sorted by person, and its gradient.
    pub(super) fn log_likelihood(
        &self,
        data: &Covariates,
        choices: &[ObservedChoice],
    ) -> (f64, Self) {
        let options = data.options;
        let grid = self.grid(options);
        let mut total = 0.0;
        let mut gradient =
            Self::zero(options, self.coefficients.len() - 1, !self.loadings.is_empty());
        let [mut probs, mut belief] = [Vec::new(), Vec::new()];
        let mut residuals = vec![0.0; options];
        for own in by_person(choices) {
            probs.clear();
            belief.clear();
            belief.extend(grid.iter().map(|point| point.prior));
            for choice in own {
                let start = probs.len();
                self.push_probs(data, choice, &grid, &mut probs);
                total +=
                    choice.weight * libm::log(update(&mut belief, &probs[start..], choice.pick));
            }
            for (choice, probs) in own.iter().zip(probs.chunks(grid.len() * options)) {
                residuals.fill(0.0);
                for ((point, belief), probs) in grid.iter().zip(&belief).zip(probs.chunks(options))
                {
                    for (option, prob) in probs.iter().enumerate() {
                        let residual =
                            choice.weight * belief * (f64::from(option == choice.pick) - prob);
                        residuals[option] += residual;
                        if let Some(loading) = gradient.loadings.get_mut(option) {
                            *loading += residual * point.leaning;
                        }
                    }
                }
                let values = [&1.0].into_iter().chain(&data.terms[choice.row]);
                for (sums, value) in gradient.coefficients.iter_mut().zip(values) {
                    sums.iter_mut()
                        .zip(&residuals)
                        .for_each(|(sum, residual)| *sum += value * residual);
                }
                gradient.scale +=
                    data.scores.get(choice.row).map_or(0.0, |scores| dot(scores, &residuals));
            }
        }
        (total, gradient)
    }

    fn grid(&self, options: usize) -> Vec<GridPoint> {
        if self.loadings.is_empty() {
            return vec![GridPoint { leaning: 0.0, prior: 1.0, factors: vec![1.0; options] }];
        }
        let leanings = (0..GRID_POINTS)
            .map(|at| MAX_LEANING * (2.0 * at as f64 / (GRID_POINTS - 1) as f64 - 1.0));
        let density = |leaning: f64| libm::exp(-leaning * leaning / 2.0);
        let total: f64 = leanings.clone().map(density).sum();
        let point = |leaning: f64| GridPoint {
            leaning,
            prior: density(leaning) / total,
            factors: self
                .loadings
                .iter()
                .map(|loading| libm::exp((loading * leaning).clamp(-100.0, 100.0)))
                .collect(),
        };
        leanings.map(point).collect()
    }

    /// Appends each option's probability at each point of the grid.
    fn push_probs(
        &self,
        data: &Covariates,
        choice: &ObservedChoice,
        grid: &[GridPoint],
        out: &mut Vec<f64>,
    ) {
        let mut odds = [0.0; OptionSet::CAPACITY];
        let odds = &mut odds[..data.options];
        let values = [&1.0].into_iter().chain(&data.terms[choice.row]);
        let scores = data.scores.get(choice.row).map(|scores| (scores, &self.scale));
        for (coefficients, value) in self.coefficients.iter().zip(values).chain(scores) {
            odds.iter_mut()
                .zip(coefficients)
                .for_each(|(logit, coefficient)| *logit += value * coefficient);
        }
        let top = choice.legal.iter().map(|option| odds[option]).fold(f64::NEG_INFINITY, f64::max);
        for (option, logit) in odds.iter_mut().enumerate() {
            *logit = if choice.legal.contains(option) {
                libm::exp((*logit - top).max(-300.0))
            } else {
                0.0
            };
        }
        for GridPoint { factors, .. } in grid {
            let share = 1.0 / dot(odds, factors);
            out.extend(odds.iter().zip(factors).map(|(odds, factor)| odds * factor * share));
        }
    }
}

/// Updates the `belief` about a person's leaning with their `pick`, and returns its probability.
fn update(belief: &mut [f64], probs: &[f64], pick: usize) -> f64 {
    let by_point = probs.chunks(probs.len() / belief.len());
    belief.iter_mut().zip(by_point).for_each(|(belief, probs)| *belief *= probs[pick]);
    let total: f64 = belief.iter().sum();
    belief.iter_mut().for_each(|belief| *belief /= total);
    total
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
