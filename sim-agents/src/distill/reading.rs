//! What a student knows of texts.
//!
//! A *reading* is the shift in the model's scores when one text is put into a neutral situation. A
//! text that the model has not read gets a predicted reading, from a regression on the vectors of
//! those that it has. The readings of a prompt's texts are the student's starting point, and also
//! features from which it learns how much they really count.

use sim_core::{AgentId, Catalog, PerOption, Personas, QuestionKind, Situation, SlotOwner};

use super::features::{Features, SparseFeatures, reserve};
use super::passages::{Passage, Passages, TextSource, passages};
use super::student::{Example, Student};
use crate::client::cache::TextCache;
use crate::client::vectors::{SENTENCE_LENGTH, TextVectors, WIDTH};

// The values of features, which are chosen as those in `features.rs` are.
const PREDICTOR_INTERCEPT: f32 = 10.0;
const PREDICTOR_VECTOR: f32 = 2.0;
const HAS_TEXT: f32 = 2.0;
const READING: f32 = 0.2;
const DILUTED_READING: f32 = 0.4;
const READING_WITH_CUE: f32 = 0.12;
const OWN_VECTOR: f32 = 0.35;
/// The pairs of a reading and a cue are left out if there would be more than this.
const MAX_CUE_PAIRS: usize = 200;

/// The readings for one kind of question.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Readings {
    /// The reading of each text that the model has read, centred on zero.
    pub shifts: TextCache<f32>,
    /// For each source of text that has had a reading, the regression that predicts its others.
    pub predictors: Vec<Option<Student>>,
}

impl Readings {
    pub(crate) fn has(&self, passage: &Passage<'_>) -> bool {
        self.shifts.get(passage.reading_key()).is_some()
    }

    /// Returns whether any text from the same source has been read.
    pub(crate) fn has_source_of(&self, passage: &Passage<'_>) -> bool {
        self.predictors.get(passage.source).is_some_and(Option::is_some)
    }

    /// Records the model's `scores` with a text, and those `without` it.
    pub(crate) fn add(
        &mut self,
        passage: &Passage<'_>,
        vector: &[i16],
        [scores, without]: [&[f32]; 2],
    ) {
        let shift: PerOption = scores.iter().zip(without).map(|(a, b)| a - b).collect();
        let mean = shift.iter().sum::<f32>() / shift.len() as f32;
        let shift: PerOption = shift.into_iter().map(|shift| shift - mean).collect();
        self.shifts.insert(passage.reading_key(), &shift);
        self.predictors.resize(self.predictors.len().max(passage.source + 1), None);
        let predictor =
            self.predictors[passage.source].get_or_insert_with(|| Student::new(1, shift.len()));
        if predictor.can_learn() {
            predictor.grow(1 + vector.len());
            predictor.learn(&predictor_example(vector), &shift);
        }
    }

    /// Returns a text's reading or its predicted reading, if its source has had any.
    fn shift(&self, passage: &Passage<'_>, vector: &[i16]) -> Option<PerOption> {
        let predictor = self.predictors.get(passage.source)?.as_ref()?;
        Some(match self.shifts.get(passage.reading_key()) {
            Some(shift) => PerOption::from_slice(shift),
            None => predictor
                .predict(&predictor_example(&vector[..vector.len().min(predictor.features - 1)])),
        })
    }
}

fn predictor_example(vector: &[i16]) -> Example {
    let mut features = SparseFeatures::with_capacity(1 + vector.len());
    features.push((0, PREDICTOR_INTERCEPT));
    add_vector(&mut features, 1, vector, PREDICTOR_VECTOR);
    features.into()
}

fn add_vector(features: &mut SparseFeatures, first: usize, vector: &[i16], scale: f32) {
    let scale = scale / SENTENCE_LENGTH;
    features
        .extend((first as u32..).zip(vector).map(|(at, &value)| (at, scale * f32::from(value))));
}

/// The layout of the features for one kind of question's texts.
pub(crate) struct TextFeatures {
    pub(crate) sources: Vec<TextSource>,
    /// Whether each source is [free text](TextSource::is_free).
    is_free: Vec<bool>,
    /// For each source, its group. A group's readings are added up, and share their features.
    groups: Vec<usize>,
    /// The index of each group's first feature. The first group is the agent's own attributes.
    group_starts: [usize; GROUPS],
    cue_pairs: Option<usize>,
    /// The index of the first feature for the vector of the agent's own free texts.
    own_vector: usize,
    options: usize,
}

const GROUPS: usize = 4;

impl TextFeatures {
    /// Lays the features out from index `count` on, and adds their number to it.
    pub(crate) fn new(catalog: &Catalog, kind: &QuestionKind, count: &mut usize) -> Self {
        let sources = TextSource::of(catalog, kind);
        let is_free: Vec<bool> = sources.iter().map(|source| source.is_free(catalog)).collect();
        let group = |source: &TextSource| match source {
            TextSource::Slot { owner: SlotOwner::Me, .. } => 0,
            TextSource::Slot { owner: SlotOwner::Other, .. } | TextSource::Label { .. } => 1,
            TextSource::Quote => 2,
            TextSource::Words => 3,
        };
        let groups: Vec<usize> = sources.iter().map(group).collect();
        let options = kind.options.len();
        let group_starts = std::array::from_fn(|group| {
            reserve(count, usize::from(groups.contains(&group)) * (1 + 2 * options))
        });
        let pairs = options * kind.shown_cues(catalog).count();
        let cue_pairs =
            (groups.contains(&0) && pairs <= MAX_CUE_PAIRS).then(|| reserve(count, pairs));
        let has_own_text = groups.iter().zip(&is_free).any(|pair| pair == (&0, &true));
        let own_vector = reserve(count, usize::from(has_own_text) * WIDTH);
        Self { sources, is_free, groups, group_starts, cue_pairs, own_vector, options }
    }

    /// Returns the texts of one agent's prompt.
    pub(crate) fn passages<'a>(
        &self,
        catalog: &'a Catalog,
        people: &dyn Personas,
        agent: AgentId,
        situation: &'a Situation,
    ) -> Passages<'a> {
        passages(self.sources.iter().copied().enumerate(), catalog, people, agent, situation)
    }

    /// Returns the free texts of one agent's prompt that have no vector.
    pub(crate) fn without_vectors<'a>(
        &self,
        catalog: &'a Catalog,
        people: &dyn Personas,
        agent: AgentId,
        situation: &'a Situation,
        vectors: &TextVectors,
    ) -> Passages<'a> {
        let free = self.sources.iter().copied().enumerate().filter(|&(at, _)| self.is_free[at]);
        let mut found = passages(free, catalog, people, agent, situation);
        found.retain(|passage| vectors.texts.get(passage.hash).is_none());
        found
    }

    pub(crate) fn is_free(&self, passage: &Passage<'_>) -> bool {
        self.is_free[passage.source]
    }

    /// Returns a free text's vector. It is empty for a label, or if the text has not been encoded.
    pub(crate) fn vector<'a>(&self, passage: &Passage<'_>, vectors: &'a TextVectors) -> &'a [i16] {
        self.is_free(passage).then(|| vectors.texts.get(passage.hash)).flatten().unwrap_or_default()
    }

    /// Adds what is known of a situation's `passages` to its example.
    pub(crate) fn add(
        &self,
        (readings, vectors): (&Readings, &TextVectors),
        features: &Features,
        situation: &Situation,
        passages: &[Passage<'_>],
        example: &mut Example,
    ) {
        let mut sums: [Option<PerOption>; GROUPS] = Default::default();
        for passage in passages {
            let vector = self.vector(passage, vectors);
            let group = self.groups[passage.source];
            if group == 0 {
                add_vector(&mut example.features, self.own_vector, vector, OWN_VECTOR);
            }
            match (&mut sums[group], readings.shift(passage, vector)) {
                (Some(sum), Some(shift)) => {
                    sum.iter_mut().zip(shift).for_each(|(sum, shift)| *sum += shift)
                }
                (sum @ None, shift) => *sum = shift,
                _ => {}
            }
        }
        // A reading is taken alone. Among other sentences, a text counts for less.
        let cues = features.cue_places(situation).count();
        let dilution = 1.0 / (1.0 + (cues + situation.memories.len()) as f32).sqrt();
        for (group, sum) in sums.iter().enumerate() {
            let Some(sum) = sum else { continue };
            example.prior.resize(self.options, 0.0);
            example.prior.iter_mut().zip(sum).for_each(|(prior, shift)| *prior += dilution * shift);
            let first = self.group_starts[group];
            example.features.push((first as u32, HAS_TEXT * dilution));
            let mut add = |first: usize, scale: f32| {
                example
                    .features
                    .extend((first as u32..).zip(sum).map(|(at, shift)| (at, scale * shift)));
            };
            add(first + 1, READING);
            add(first + 1 + self.options, DILUTED_READING * dilution);
            if let Some(pairs) = self.cue_pairs.filter(|_| group == 0) {
                let scale = READING_WITH_CUE / (cues as f32).sqrt();
                features
                    .cue_places(situation)
                    .for_each(|cue| add(pairs + cue * self.options, scale));
            }
        }
    }
}
