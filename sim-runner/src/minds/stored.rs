//! Converts minds and students to and from their stored types.

use std::path::Path;

use sim_agents::state::{
    ActiveLearner, Calibration, LlmClientState, MindState, QuestionUsage, ScoreCache, Student,
    StudentState, TextHash, TokenBuckets,
};
use sim_agents::{Budget, Students};
use sim_data::stored::minds::{
    StoredBuckets, StoredLearner, StoredMind, StoredQuestionUsage, StoredStudent, StudentsSection,
};

use crate::error::Error;

/// Reads a students' file, or that of the run or experiment whose folder is `path`.
pub fn read_students(path: &Path) -> Result<Students, Error> {
    let StudentsSection { is_shared, teachers, students, offsets } =
        sim_data::stored::read_students(path)?;
    let students =
        students.into_iter().map(|(hash, student)| (TextHash(hash), live_student(student)));
    let offsets = offsets.into_iter().map(|(hash, offsets)| (TextHash(hash), offsets));
    Ok(Students { is_shared, teachers, students: students.collect(), offsets: offsets.collect() })
}

/// Converts students to the section that a students' file holds.
pub fn stored_students(students: Students) -> StudentsSection {
    let Students { is_shared, teachers, students, offsets } = students;
    let students = students.into_iter().map(|(hash, student)| (hash.0, stored_student(student)));
    let offsets = offsets.into_iter().map(|(hash, offsets)| (hash.0, offsets));
    StudentsSection {
        is_shared,
        teachers,
        students: students.collect(),
        offsets: offsets.collect(),
    }
}

pub(crate) fn stored_mind(mind: MindState) -> StoredMind {
    let MindState { client, learner, student_states, kept_offsets, is_shared } = mind;
    let LlmClientState { tick, batches, cache } = client;
    StoredMind {
        tick,
        batches,
        score_cache: cache.entries().map(|(hash, scores)| (hash.0, scores.into())).collect(),
        learner: learner.map(stored_learner),
        student_states: student_states
            .into_iter()
            .map(|student| student.map(stored_student))
            .collect(),
        kept_offsets,
        is_shared,
    }
}

pub(crate) fn live_mind(mind: StoredMind) -> MindState {
    let StoredMind { tick, batches, score_cache, learner, student_states, kept_offsets, is_shared } =
        mind;
    let mut cache = ScoreCache::default();
    for (hash, scores) in score_cache {
        cache.insert(TextHash(hash), &scores);
    }
    MindState {
        client: LlmClientState { tick, batches, cache },
        learner: learner.map(live_learner),
        student_states: student_states
            .into_iter()
            .map(|student| student.map(live_student))
            .collect(),
        kept_offsets,
        is_shared,
    }
}

fn stored_learner(learner: ActiveLearner) -> StoredLearner {
    let ActiveLearner { buckets, has_opened, balance_at_refusal, usage } = learner;
    let TokenBuckets { budget, paid_to, bonus, grant, focal, speech, lessons, audits } = buckets;
    let buckets = StoredBuckets {
        budget_tokens: budget.tokens,
        budget_from: budget.from,
        budget_to: budget.to,
        paid_to,
        bonus,
        grant,
        focal,
        speech,
        lessons,
        audits,
    };
    let usage = usage.into_iter().map(|usage| {
        let QuestionUsage {
            tick,
            asked,
            asked_before,
            audit_chance,
            audit_cost,
            audit_count,
            lesson_cost,
            balance_at_refusal,
        } = usage;
        StoredQuestionUsage {
            tick,
            asked,
            asked_before,
            audit_chance,
            audit_cost,
            audit_count,
            lesson_cost,
            balance_at_refusal,
        }
    });
    StoredLearner { buckets, has_opened, balance_at_refusal, usage: usage.collect() }
}

fn live_learner(learner: StoredLearner) -> ActiveLearner {
    let StoredLearner { buckets, has_opened, balance_at_refusal, usage } = learner;
    let budget =
        Budget { tokens: buckets.budget_tokens, from: buckets.budget_from, to: buckets.budget_to };
    let StoredBuckets { paid_to, bonus, grant, focal, speech, lessons, audits, .. } = buckets;
    let buckets = TokenBuckets { budget, paid_to, bonus, grant, focal, speech, lessons, audits };
    let usage = usage.into_iter().map(|usage| {
        let StoredQuestionUsage {
            tick,
            asked,
            asked_before,
            audit_chance,
            audit_cost,
            audit_count,
            lesson_cost,
            balance_at_refusal,
        } = usage;
        QuestionUsage {
            tick,
            asked,
            asked_before,
            audit_chance,
            audit_cost,
            audit_count,
            lesson_cost,
            balance_at_refusal,
        }
    });
    ActiveLearner { buckets, has_opened, balance_at_refusal, usage: usage.collect() }
}

fn stored_student(state: StudentState) -> StoredStudent {
    let StudentState {
        offsets,
        calibration,
        student,
        average,
        recent_error,
        residual_variance,
        residual_count,
        prompt_cost,
    } = state;
    let Calibration { shifts, temperature } = calibration;
    let Student { features, options, covariance, weights } = student;
    StoredStudent {
        offsets,
        shifts,
        temperature,
        features,
        options,
        covariance,
        weights,
        average,
        recent_error,
        residual_variance,
        residual_count,
        prompt_cost,
    }
}

fn live_student(stored: StoredStudent) -> StudentState {
    let StoredStudent { features, options, covariance, weights, .. } = stored;
    StudentState {
        offsets: stored.offsets,
        calibration: Calibration { shifts: stored.shifts, temperature: stored.temperature },
        student: Student { features, options, covariance, weights },
        average: stored.average,
        recent_error: stored.recent_error,
        residual_variance: stored.residual_variance,
        residual_count: stored.residual_count,
        prompt_cost: stored.prompt_cost,
    }
}
