//! The sections for what minds have learned and spent. Each field is explained on the live type in
//! `sim-agents`, under the same name. bincode stores no names, so only the order is fixed.

use serde::{Deserialize, Serialize};

use super::sections::Section;

/// A snapshot's minds: the world's own, and then each group's. A `rules` mind has no state.
#[derive(Default, Serialize, Deserialize)]
pub struct MindsSection {
    pub minds: Vec<Option<StoredMind>>,
}

impl Section for MindsSection {
    const NAME: &str = "minds";
    const VERSION: u32 = 1;
}

/// The contents of a students' file.
#[derive(Default, Serialize, Deserialize)]
pub struct StudentsSection {
    pub is_shared: bool,
    pub teachers: Vec<String>,
    /// Each student, with the fingerprint of the question that it fits.
    pub students: Vec<(u128, StoredStudent)>,
    /// Each calibration's offsets, with the fingerprint of the options that they fit.
    pub offsets: Vec<(u128, Vec<f64>)>,
}

impl Section for StudentsSection {
    const NAME: &str = "students";
    const VERSION: u32 = 1;
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredMind {
    /// The last tick in which the model was called, and the number of batches in that tick.
    pub tick: u32,
    pub batches: u32,
    /// The cached scores, oldest first, each with the hash of its prompt.
    pub score_cache: Vec<(u128, Vec<f32>)>,
    pub learner: Option<StoredLearner>,
    pub student_states: Vec<Option<StoredStudent>>,
    pub kept_offsets: Vec<Option<Vec<f64>>>,
    pub is_shared: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredLearner {
    pub buckets: StoredBuckets,
    pub has_opened: bool,
    pub balance_at_refusal: usize,
    pub usage: Vec<StoredQuestionUsage>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredBuckets {
    pub budget_tokens: u64,
    pub budget_from: u32,
    pub budget_to: u32,
    pub paid_to: u32,
    pub bonus: f64,
    pub grant: f64,
    pub focal: f64,
    pub speech: Vec<f64>,
    pub lessons: f64,
    pub audits: Vec<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredQuestionUsage {
    pub tick: u32,
    pub asked: usize,
    pub asked_before: usize,
    pub audit_chance: f64,
    pub audit_cost: usize,
    pub audit_count: usize,
    pub lesson_cost: usize,
    pub balance_at_refusal: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredStudent {
    pub offsets: Vec<f64>,
    pub shifts: Vec<f32>,
    pub temperature: f32,
    pub features: usize,
    pub options: usize,
    pub covariance: Vec<f64>,
    pub weights: Vec<f64>,
    pub average: Vec<(f64, f64)>,
    pub recent_error: f32,
    pub residual_variance: f32,
    pub residual_count: f32,
    pub prompt_cost: f64,
}
