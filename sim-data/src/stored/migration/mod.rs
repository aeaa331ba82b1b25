//! Reads what earlier releases stored. No other module knows an old format.
//!
//! 0.1.0 wrote format 1: a snapshot or a students' file was one bincode value, with no sections.
//! The `V1` types give that value's layout. They use this crate's stored types where the layout is
//! the same, so a section whose version is raised leaves a copy of its old types here.
//!
//! A manifest and an experiment's design are JSON, and differ from 0.1.0's only by added keys. A
//! run or an experiment keeps its format, and its worlds are read by that format's rules.

mod society;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use sim_core::Sections;

use self::society::{AgentV1, RegistryV1, put_society_v1};
use super::minds::{
    MindsSection, StoredLearner, StoredMind, StoredQuestionUsage, StoredReference,
    StoredRegression, StoredStudent, StudentsSection,
};
use super::model_record::ModelRecord;
use super::progress::{HealthSection, RunSection, TallySection};
use crate::error::Error;
use crate::tables::digest::Digest;

#[derive(Deserialize)]
struct SnapshotV1 {
    legs: usize,
    seed: u64,
    digest: Digest,
    clock: (u64, u32, u64, u64, u64),
    registry: RegistryV1,
    agents: Vec<AgentV1>,
    minds: Vec<Option<MindV1>>,
    tally: TallySection,
    health: HealthSection,
}

#[derive(Deserialize)]
struct MindV1 {
    tick: u32,
    batches: u32,
    cached_scores: BTreeMap<u128, Vec<f32>>,
    cached_oldest_first: Vec<u128>,
    learner: Option<LearnerV1>,
    students: Vec<Option<StudentV1>>,
    kept_offsets: Vec<Option<Vec<f64>>>,
    is_shared: bool,
}

#[derive(Deserialize)]
struct LearnerV1 {
    budget_tokens: u64,
    budget_from: u32,
    budget_to: u32,
    paid_to: u32,
    /// What the opening left of its grant, divided by the budget's ticks.
    bonus: f64,
    grant: f64,
    focal: f64,
    speech: Vec<f64>,
    lessons: f64,
    audits: Vec<f64>,
    _has_opened: bool,
    _balance_at_refusal: usize,
    usage: Vec<UsageV1>,
}

#[derive(Deserialize)]
struct UsageV1 {
    tick: u32,
    asked: usize,
    _asked_before: usize,
    audit_chance: f64,
    audit_cost: usize,
    audit_count: usize,
    _lesson_cost: usize,
    _balance_at_refusal: usize,
}

#[derive(Deserialize)]
struct StudentV1 {
    offsets: Vec<f64>,
    shifts: Vec<f32>,
    temperature: f32,
    student: StoredRegression,
    average: Vec<(f64, f64)>,
    recent_error: f32,
    residual_variance: f32,
    residual_count: f32,
    prompt_cost: f64,
}

#[derive(Deserialize)]
struct StudentsV1 {
    is_shared: bool,
    teachers: Vec<String>,
    students: Vec<(u128, StudentV1)>,
    offsets: Vec<(u128, Vec<f64>)>,
}

pub(super) fn snapshot_from_format_1(path: &Path, payload: &[u8]) -> Result<Sections, Error> {
    let mut sections = Sections::of_file(path);
    let SnapshotV1 { legs, seed, digest, clock, registry, agents, minds, tally, health } =
        sections.decode_all(payload)?;
    sections.put(&RunSection { legs, seed, digest, minds_lost_at: None });
    sections.put_spare("clock", 1, &clock);
    sections.put(&MindsSection {
        minds: minds.into_iter().map(|mind| mind.map(mind_from_v1)).collect(),
    });
    sections.put(&tally);
    sections.put(&health);
    put_society_v1(registry, agents, &mut sections);
    Ok(sections)
}

fn mind_from_v1(mut mind: MindV1) -> StoredMind {
    let cached = mind.cached_oldest_first.iter();
    let score_cache = cached.filter_map(|hash| mind.cached_scores.remove_entry(hash)).collect();
    let kept = mind.kept_offsets.into_iter();
    StoredMind {
        tick: mind.tick,
        batches: mind.batches,
        score_cache,
        learner: mind.learner.map(learner_from_v1),
        student_states: mind.students.into_iter().map(|old| old.map(student_from_v1)).collect(),
        kept_references: kept.map(|offsets| offsets.map(reference_from_v1)).collect(),
        is_shared: mind.is_shared,
        ..StoredMind::default()
    }
}

/// Format 1 paid out a share of the budget evenly, and saved up for lessons. What it had not spent
/// or paid out is now the pool. The mind opens again, to teach any question that it had not.
fn learner_from_v1(old: LearnerV1) -> StoredLearner {
    const GRANT_SHARE: f64 = 0.55;
    let allowed = old.budget_tokens - (old.budget_tokens as f64 * GRANT_SHARE) as u64;
    let allowance = allowed as f64 / f64::from((old.budget_to - old.budget_from).max(1));
    let ticks_left = f64::from(old.budget_to.saturating_sub(old.paid_to));
    let usage =
        |UsageV1 { tick, asked, audit_chance, audit_cost, audit_count, .. }| StoredQuestionUsage {
            tick,
            asked,
            audit_chance,
            audit_cost,
            audit_count,
            ..Default::default()
        };
    StoredLearner {
        paid_to: old.paid_to,
        pool: old.grant + old.lessons + (allowance + old.bonus) * ticks_left,
        focal: old.focal,
        speech: old.speech,
        questions: old.audits,
        has_opened: false,
        usage: old.usage.into_iter().map(usage).collect(),
    }
}

fn student_from_v1(old: StudentV1) -> StoredStudent {
    StoredStudent {
        reference: reference_from_v1(old.offsets),
        shifts: old.shifts,
        temperature: old.temperature,
        student: old.student,
        average: old.average,
        recent_error: old.recent_error,
        residual_variance: old.residual_variance,
        residual_count: old.residual_count,
        prompt_cost: old.prompt_cost,
        ..StoredStudent::default()
    }
}

/// Format 1 kept only a panel's mean scores. As a reference of one case, they give the calibration
/// that they gave then.
fn reference_from_v1(offsets: Vec<f64>) -> StoredReference {
    let case =
        (offsets.iter().map(|&offset| offset as f32).collect(), (0..offsets.len()).collect());
    Vec::from_iter((!offsets.is_empty()).then_some(case))
}

pub(super) fn students_from_format_1(path: &Path, payload: &[u8]) -> Result<Sections, Error> {
    let mut sections = Sections::of_file(path);
    let StudentsV1 { is_shared, teachers, students, offsets } = sections.decode_all(payload)?;
    sections.put(&StudentsSection {
        is_shared,
        replicates: usize::from(!is_shared),
        teachers,
        tuned_teachers: Vec::new(),
        students: students.into_iter().map(|(key, old)| (key, student_from_v1(old))).collect(),
        references: offsets.into_iter().map(|(key, old)| (key, reference_from_v1(old))).collect(),
    });
    Ok(sections)
}

impl ModelRecord {
    /// Returns the type to convert the model's checkpoint to, to get the same weights again.
    ///
    /// 0.1.0 recorded no type, and converted to Q8_0 unless the reference named another.
    pub fn conversion_type(&self) -> &str {
        self.weights.as_deref().unwrap_or("Q8_0")
    }
}
