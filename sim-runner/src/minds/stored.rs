//! Converts minds and students to and from their stored types.

use std::path::Path;

use sim_agents::state::{
    ActiveLearner, LlmClientState, MindState, NumberScale, QuestionUsage, Readings, Student,
    StudentState, TextCache, TextHash, TextVectors, TokenBuckets,
};
use sim_agents::{Calibration, ReferenceCase, Students};
use sim_data::stored::minds::{
    StoredCache, StoredLearner, StoredMind, StoredQuestionUsage, StoredReference, StoredRegression,
    StoredStudent, StudentsSection,
};

use crate::error::Error;

/// Reads a students' file, or that of the run or experiment whose folder is `path`.
pub fn read_students(path: &Path) -> Result<Students, Error> {
    let StudentsSection { is_shared, replicates, teachers, tuned_teachers, students, references } =
        sim_data::stored::read_students(path)?;
    let students =
        students.into_iter().map(|(hash, student)| (TextHash(hash), live_student(student)));
    let references =
        references.into_iter().map(|(hash, cases)| (TextHash(hash), live_reference(cases)));
    Ok(Students {
        is_shared,
        replicates,
        teachers,
        tuned_teachers,
        students: students.collect(),
        references: references.collect(),
    })
}

/// Converts students to the section that a students' file holds.
pub fn stored_students(students: Students) -> StudentsSection {
    let Students { is_shared, replicates, teachers, tuned_teachers, students, references } =
        students;
    let students = students.into_iter().map(|(hash, student)| (hash.0, stored_student(student)));
    let references = references.into_iter().map(|(hash, cases)| (hash.0, stored_reference(cases)));
    StudentsSection {
        is_shared,
        replicates,
        teachers,
        tuned_teachers,
        students: students.collect(),
        references: references.collect(),
    }
}

pub(crate) fn stored_mind(mind: MindState) -> StoredMind {
    let MindState { client, learner, student_states, kept_references, is_shared } = mind;
    let LlmClientState { tick, batches, cache, vectors, is_sft } = client;
    StoredMind {
        tick,
        batches,
        score_cache: stored_cache(&cache),
        text_vectors: stored_cache(&vectors.texts),
        sentence_vectors: stored_cache(&vectors.sentences),
        learner: learner.map(stored_learner),
        student_states: each(student_states, stored_student),
        kept_references: each(kept_references, stored_reference),
        is_shared,
        is_sft,
    }
}

pub(crate) fn live_mind(mind: StoredMind) -> MindState {
    let StoredMind { tick, batches, is_shared, is_sft, .. } = mind;
    let vectors = TextVectors {
        texts: live_cache(mind.text_vectors),
        sentences: live_cache(mind.sentence_vectors),
    };
    MindState {
        client: LlmClientState {
            tick,
            batches,
            cache: live_cache(mind.score_cache),
            vectors,
            is_sft,
        },
        learner: mind.learner.map(live_learner),
        student_states: each(mind.student_states, live_student),
        kept_references: each(mind.kept_references, live_reference),
        is_shared,
    }
}

fn each<A, B>(items: Vec<Option<A>>, convert: fn(A) -> B) -> Vec<Option<B>> {
    items.into_iter().map(|item| item.map(convert)).collect()
}

fn stored_cache<T: Copy>(cache: &TextCache<T>) -> StoredCache<T> {
    cache.entries().map(|(hash, values)| (hash.0, values.into())).collect()
}

fn live_cache<T>(entries: StoredCache<T>) -> TextCache<T> {
    entries.into_iter().map(|(hash, values)| (TextHash(hash), values)).collect()
}

fn stored_reference(cases: Vec<ReferenceCase>) -> StoredReference {
    cases.into_iter().map(|case| (case.scores, case.legal.iter().collect())).collect()
}

fn live_reference(cases: StoredReference) -> Vec<ReferenceCase> {
    let case = |(scores, legal): (_, Vec<usize>)| ReferenceCase {
        scores,
        legal: legal.into_iter().collect(),
    };
    cases.into_iter().map(case).collect()
}

fn stored_learner(learner: ActiveLearner) -> StoredLearner {
    let ActiveLearner { buckets, has_opened, usage } = learner;
    let TokenBuckets { paid_to, pool, focal, speech, questions } = buckets;
    let usage = usage.into_iter().map(|usage| StoredQuestionUsage {
        tick: usage.tick,
        asked: usage.asked,
        audit_chance: usage.audit_chance,
        audit_cost: usage.audit_cost,
        audit_count: usage.audit_count,
        reading_cost: usage.reading_cost,
        first_readings: usage.first_readings,
    });
    StoredLearner { paid_to, pool, focal, speech, questions, has_opened, usage: usage.collect() }
}

fn live_learner(learner: StoredLearner) -> ActiveLearner {
    let StoredLearner { paid_to, pool, focal, speech, questions, has_opened, usage } = learner;
    let usage = usage.into_iter().map(|usage| QuestionUsage {
        tick: usage.tick,
        asked: usage.asked,
        audit_chance: usage.audit_chance,
        audit_cost: usage.audit_cost,
        audit_count: usage.audit_count,
        reading_cost: usage.reading_cost,
        first_readings: usage.first_readings,
    });
    let buckets = TokenBuckets { paid_to, pool, focal, speech, questions };
    ActiveLearner { buckets, has_opened, usage: usage.collect() }
}

fn stored_student(state: StudentState) -> StoredStudent {
    let regression = |Student { features, options, covariance, weights }| StoredRegression {
        features,
        options,
        covariance,
        weights,
    };
    StoredStudent {
        reference: stored_reference(state.reference),
        shifts: state.calibration.shifts,
        temperature: state.calibration.temperature,
        student: regression(state.student),
        readings: stored_cache(&state.readings.shifts),
        reading_predictors: each(state.readings.predictors, regression),
        number_scales: state.number_scales.iter().map(|scale| (scale.mean, scale.spread)).collect(),
        encoder: state.encoder,
        average: state.average,
        recent_error: state.recent_error,
        residual_variance: state.residual_variance,
        residual_count: state.residual_count,
        prompt_cost: state.prompt_cost,
    }
}

fn live_student(stored: StoredStudent) -> StudentState {
    let regression = |StoredRegression { features, options, covariance, weights }| Student {
        features,
        options,
        covariance,
        weights,
    };
    let scales = stored.number_scales.iter().map(|&(mean, spread)| NumberScale { mean, spread });
    StudentState {
        reference: live_reference(stored.reference),
        calibration: Calibration { shifts: stored.shifts, temperature: stored.temperature },
        student: regression(stored.student),
        readings: Readings {
            shifts: live_cache(stored.readings),
            predictors: each(stored.reading_predictors, regression),
        },
        number_scales: scales.collect(),
        encoder: stored.encoder,
        average: stored.average,
        recent_error: stored.recent_error,
        residual_variance: stored.residual_variance,
        residual_count: stored.residual_count,
        prompt_cost: stored.prompt_cost,
    }
}
