//! Summarises a survey's answers, item by item.

use serde::Serialize;
use sim_data::SurveyResponse;

use super::item::{ItemForm, SurveyItem};

/// The summary of a finished survey.
#[derive(Debug, Serialize)]
pub struct SurveyReport {
    pub out: String,
    pub tick: u32,
    pub sample: usize,
    pub model: String,
    pub model_tokens: usize,
    pub calibrated: bool,
    pub items: Vec<ItemSummary>,
}

/// The summary of the answers to one item.
#[derive(Debug, Serialize)]
pub struct ItemSummary {
    pub name: String,
    pub answers: usize,
    /// Whether a fit to people's choices gave any of the answers.
    pub fitted: bool,
    /// What each share is of: `picked`, `ticked` or `ranked first`.
    pub shares_of: &'static str,
    /// Each option is listed with its mean probability.
    pub shares: Vec<(String, f64)>,
    /// The mean of the `expected` column, if the item is a scale or a number.
    pub mean: Option<f64>,
    /// The first few answers, if the item is answered in free text.
    pub examples: Vec<String>,
}

impl ItemSummary {
    pub(super) fn new(item: &SurveyItem, responses: &[SurveyResponse]) -> Self {
        let mean = |value_of: &dyn Fn(&SurveyResponse) -> Option<f64>| {
            let total: Option<f64> = responses.iter().map(value_of).sum();
            total.filter(|_| !responses.is_empty()).map(|total| total / responses.len() as f64)
        };
        let share = |(index, option): (usize, &String)| {
            Some((option.clone(), mean(&|response| Some(response.probs[index].into()))?))
        };
        let answers = responses.iter().filter_map(|response| response.answer.clone());
        Self {
            name: item.name.clone(),
            answers: answers.clone().count(),
            fitted: responses.iter().any(|response| response.is_fitted),
            shares_of: match item.form {
                ItemForm::Several => "ticked",
                ItemForm::Ranking => "ranked first",
                _ => "picked",
            },
            shares: item.options.iter().enumerate().filter_map(share).collect(),
            mean: mean(&|response| response.value.map(|(_, expected)| expected)),
            examples: answers.take(if item.form == ItemForm::Text { 3 } else { 0 }).collect(),
        }
    }
}
