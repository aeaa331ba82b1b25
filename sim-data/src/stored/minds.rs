//! The sections for what minds have learned and spent. Each field is explained on the live type in
//! `sim-agents`, under the same name. bincode stores no names, so only the order is fixed.

use serde::{Deserialize, Serialize};

use sim_core::Section;

/// A snapshot's minds: the world's own, and then each group's. A `rules` mind has no state.
#[derive(Default, Serialize, Deserialize)]
pub struct MindsSection {
    pub minds: Vec<Option<StoredMind>>,
}

impl Section for MindsSection {
    const NAME: &str = "minds";
    const VERSION: u32 = 2;
}

/// The contents of a students' file.
#[derive(Default, Serialize, Deserialize)]
pub struct StudentsSection {
    pub is_shared: bool,
    pub replicates: usize,
    pub teachers: Vec<String>,
    /// Each tuned teacher, with whether it was calibrated as one that SFT trained.
    pub tuned_teachers: Vec<(String, bool)>,
    /// Each student, with the fingerprint of the question that it fits.
    pub students: Vec<(u128, StoredStudent)>,
    /// Each calibration's reference, with the fingerprint of the options that it fits.
    pub references: Vec<(u128, StoredReference)>,
}

impl Section for StudentsSection {
    const NAME: &str = "students";
    const VERSION: u32 = 2;
}

/// A cache's entries, oldest first, each with the hash of its text.
pub type StoredCache<T> = Vec<(u128, Vec<T>)>;

/// Each case of a calibration's reference: its scores, and the indices of its legal options.
pub type StoredReference = Vec<(Vec<f32>, Vec<usize>)>;

#[derive(Default, Serialize, Deserialize)]
pub struct StoredMind {
    /// The last tick in which the model was called, and the number of batches in that tick.
    pub tick: u32,
    pub batches: u32,
    pub score_cache: StoredCache<f32>,
    pub text_vectors: StoredCache<i16>,
    pub sentence_vectors: StoredCache<i16>,
    pub learner: Option<StoredLearner>,
    pub student_states: Vec<Option<StoredStudent>>,
    pub kept_references: Vec<Option<StoredReference>>,
    pub is_shared: bool,
    /// Whether a tuned model is calibrated as one that SFT trained, once that is decided.
    pub is_sft: Option<bool>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredLearner {
    pub paid_to: u32,
    pub pool: f64,
    pub focal: f64,
    pub speech: Vec<f64>,
    pub questions: Vec<f64>,
    pub has_opened: bool,
    pub usage: Vec<StoredQuestionUsage>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredQuestionUsage {
    pub tick: u32,
    pub asked: usize,
    pub audit_chance: f64,
    pub audit_cost: usize,
    pub audit_count: usize,
    pub reading_cost: usize,
    pub first_readings: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredStudent {
    pub reference: StoredReference,
    pub shifts: Vec<f32>,
    pub temperature: f32,
    pub student: StoredRegression,
    pub readings: StoredCache<f32>,
    pub reading_predictors: Vec<Option<StoredRegression>>,
    /// Each number's mean and spread.
    pub number_scales: Vec<(f64, f64)>,
    pub encoder: Option<String>,
    pub average: Vec<(f64, f64)>,
    pub recent_error: f32,
    pub residual_variance: f32,
    pub residual_count: f32,
    pub prompt_cost: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredRegression {
    pub features: usize,
    pub options: usize,
    pub covariance: Vec<f64>,
    pub weights: Vec<f64>,
}
