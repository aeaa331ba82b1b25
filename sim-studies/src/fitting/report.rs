//! Holds the results of fitting and scoring people's choices, and says in words what they show.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;
use sim_report::weighted_estimate;

use super::held_out::Predictor;

/// A smaller gain in log loss than this counts as none.
pub(super) const MIN_GAIN: f64 = 0.0005;

/// The results for all the questions of one table of choices.
#[derive(Debug, Serialize)]
pub struct FitReport {
    /// The new world's or questionnaire's file, if there was a fit.
    pub out: Option<String>,
    pub model: Option<String>,
    pub model_tokens: usize,
    /// The column whose values were held out. If there is none, people were.
    pub split: Option<String>,
    pub questions: Vec<QuestionScores>,
    pub warnings: Vec<String>,
}

/// The held-out scores of one question, and its fit to all the rows.
#[derive(Debug, Serialize)]
pub struct QuestionScores {
    pub question: String,
    pub options: Vec<String>,
    pub rows: usize,
    pub people: usize,
    pub folds: usize,
    /// The predictor that the others are compared with: the fit, or else the constant.
    pub reference: Predictor,
    pub scores: Vec<PredictorScore>,
    /// How much lower the fit's log loss is than the constant's.
    pub gain: Option<IntervalEstimate>,
    /// How much the model lowers the fit's log loss or, with no fit, the constant's.
    pub model_gain: Option<IntervalEstimate>,
    pub verdict: String,
    pub subgroups: Vec<SubgroupGaps>,
    pub reliability: Vec<ReliabilityBin>,
    pub fold_losses: Vec<FoldLoss>,
    pub fit: Option<WrittenFit>,
}

/// A mean, with its 95% interval if it has one.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct IntervalEstimate {
    pub value: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct PredictorScore {
    pub predictor: Predictor,
    pub log_loss: IntervalEstimate,
    /// The log loss less that of the reference, on the same choices.
    pub difference: Option<IntervalEstimate>,
    pub calibration_error: IntervalEstimate,
}

/// Compares the predictions for one subgroup with its choices.
#[derive(Debug, Serialize)]
pub struct SubgroupGaps {
    pub column: String,
    pub value: String,
    pub people: usize,
    /// The option whose share is compared. If there is none, the options' mean amount is.
    pub option: Option<String>,
    pub observed: f64,
    pub gaps: Vec<PredictorGap>,
}

#[derive(Debug, Serialize)]
pub struct PredictorGap {
    pub predictor: Predictor,
    /// The prediction less what was observed.
    pub gap: IntervalEstimate,
}

/// How often the options that were given about one probability were picked.
#[derive(Debug, Serialize)]
pub struct ReliabilityBin {
    pub predictor: Predictor,
    pub count: usize,
    pub predicted: f64,
    pub observed: IntervalEstimate,
}

#[derive(Debug, Serialize)]
pub struct FoldLoss {
    pub fold: usize,
    /// The value of the split's column, if the fold has only one.
    pub held_out: Option<String>,
    pub predictor: Predictor,
    pub log_loss: f64,
}

/// A fit, as `[fits]` has it.
#[derive(Debug, Serialize)]
pub struct WrittenFit {
    pub scale: f64,
    /// The attribute that holds each agent's leaning, if people differ in a lasting way.
    pub leaning: Option<String>,
    pub terms: Vec<WrittenTerm>,
}

/// One term of a fit, with the coefficient of each option that has one.
#[derive(Debug, Serialize)]
pub struct WrittenTerm {
    pub value: String,
    pub logits: IndexMap<String, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with_model: Option<IndexMap<String, f64>>,
}

impl IntervalEstimate {
    /// Estimates a weighted mean. Each item is a cluster's number, a weight and a value.
    pub(super) fn of_mean(items: impl Iterator<Item = (u64, f64, f64)>) -> Self {
        let [value, low, high] = weighted_estimate(Vec::from_iter(items).iter().copied());
        Self { value: value.unwrap_or(f64::NAN), low, high }
    }

    /// Widens the interval, if it reaches less far from the mean than this.
    pub(super) fn widened_to(self, margin: f64) -> Self {
        let low = self.low.map(|low| low.min(self.value - margin));
        Self { low, high: self.high.map(|high| high.max(self.value + margin)), ..self }
    }

    /// Returns whether the whole interval is above zero, by enough to be shown.
    fn is_clear_gain(&self) -> bool {
        self.low.is_some_and(|low| low > 0.0) && self.value >= MIN_GAIN
    }

    /// Returns the distance from the mean to the interval's upper end.
    pub fn margin(&self) -> Option<f64> {
        self.high.map(|high| high - self.value)
    }
}

impl fmt::Display for IntervalEstimate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Adding zero turns -0 into 0.
        write!(formatter, "{:.3}", (self.value * 1e3).round() / 1e3 + 0.0)?;
        self.margin().map_or(Ok(()), |margin| write!(formatter, " ± {margin:.3}"))
    }
}

impl QuestionScores {
    /// Says in words whether the fit and the model predict anything. `logit_gain` is the logit's over the
    /// constant.
    pub(super) fn verdict(&self, logit_gain: Option<IntervalEstimate>) -> String {
        let against_constant = |subject: &str, gain: IntervalEstimate| match gain.is_clear_gain() {
            true => format!("{subject} beats a constant, by {gain}."),
            false => format!("{subject} shows no gain over a constant ({gain})."),
        };
        let mut sentences = Vec::new();
        match (self.gain, logit_gain) {
            (Some(gain), _) => sentences.push(against_constant("The fit", gain)),
            (None, gain) => {
                sentences.extend(gain.map(|gain| against_constant("A logit on the columns", gain)))
            }
        }
        sentences.push(match (self.model_gain, &self.fit) {
            (None, _) => "No model was asked.".into(),
            (Some(gain), None) => against_constant("Once it is calibrated, the model", gain),
            (Some(_), Some(fit)) if fit.scale == 0.0 => "The model added nothing, so it has no part in the fit.".into(),
            (Some(gain), Some(WrittenFit { scale, .. })) if gain.is_clear_gain() => {
                format!("The model added to the columns, by {gain}, and its scores count with a scale of {scale:.2}.")
            }
            (Some(gain), Some(WrittenFit { scale, .. })) => {
                format!("The model added too little to tell from chance ({gain}), and its scores count with a scale of {scale:.2}.")
            }
        });
        let leaning = self.fit.as_ref().and_then(|fit| fit.leaning.as_ref());
        sentences.extend(
            leaning.map(|name| {
                format!("People differ in a lasting way, so each agent gets a `{name}`. The fit learns that from a held-out person's earlier choices, which the baselines do not.")
            }),
        );
        sentences.join(" ")
    }
}
