//! Measures how relevant each kind of memory is to each cue and question. All three are fixed
//! sentences, so this is computed once, from the words that they share or by an embedding model.

use std::collections::{BTreeMap, BTreeSet};

use rust_stemmers::{Algorithm, Stemmer};
use sim_core::Catalog;

use crate::compile::Compiler;
use crate::config::MemoryConfig;

/// Words that are shorter than this are ignored, since in English they carry little meaning.
const MIN_WORD_LENGTH: usize = 3;

/// The weight that a world gives to relevance, and the sentences that it compares.
#[derive(Clone, Debug)]
pub struct Relevance {
    weight: f32,
    /// The sentence of each cue, followed by that of each question.
    pub topics: Vec<String>,
    /// The sentence of each kind of memory.
    pub memories: Vec<String>,
    /// The embedding model that the world names, if the file does not yet hold its similarities for
    /// these sentences.
    pub pending_model: Option<String>,
}

impl Relevance {
    /// Fills in the catalog's table of relevance. Call it after every cue and question is compiled.
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &MemoryConfig) -> Self {
        let weight = compiler.bounded_or(&config.relevance, 4.0, 0.0..=20.0) as f32;
        let Catalog { cues, questions, memories, .. } = &compiler.catalog;
        let topics = cues.iter().map(|cue| &cue.text).chain(questions.iter().map(|kind| &kind.ask));
        let mut relevance = Self {
            weight,
            topics: topics.map(|text| text.words()).collect(),
            memories: memories.iter().map(|kind| kind.text.words()).collect(),
            pending_model: config.embedding.as_ref().map(|model| model.get_ref().clone()),
        };
        let embedded = config.embedded.as_ref().filter(|stored| {
            let rows = &stored.similarities;
            relevance.pending_model.is_some()
                && stored.of == relevance.key()
                && rows.len() == relevance.topics.len()
                && rows.iter().all(|row| row.len() == relevance.memories.len())
        });
        let similarities = match embedded {
            Some(embedded) => {
                relevance.pending_model = None;
                let row = |row: &Vec<i8>| {
                    row.iter().map(|&hundredths| f32::from(hundredths) / 100.0).collect()
                };
                embedded.similarities.iter().map(row).collect()
            }
            None => relevance.lexical(&relevance.topics),
        };
        if weight > 0.0 {
            compiler.catalog.relevance =
                similarities.iter().map(|row| relevance.factors(row)).collect();
        }
        relevance
    }

    /// Converts similarities to the factors by which they strengthen memories in recall.
    pub fn factors(&self, similarities: &[f32]) -> Vec<f32> {
        similarities.iter().map(|similarity| libm::expf(self.weight * similarity)).collect()
    }

    /// Returns each text's cosine similarity to each kind of memory, over stemmed words that are
    /// weighted by their rarity.
    pub fn lexical(&self, texts: &[String]) -> Vec<Vec<f32>> {
        let stemmer = Stemmer::create(Algorithm::English);
        let stems = |text: &String| -> BTreeSet<String> {
            let text = text.to_lowercase();
            let is_word = |word: &&str| word.len() >= MIN_WORD_LENGTH;
            text.split(|character: char| !character.is_alphanumeric())
                .filter(is_word)
                .map(|word| stemmer.stem(word).into())
                .collect()
        };
        let mut counts = BTreeMap::<String, f32>::new();
        self.topics
            .iter()
            .chain(&self.memories)
            .flat_map(stems)
            .for_each(|stem| *counts.entry(stem).or_default() += 1.0);
        let text_count = (self.topics.len() + self.memories.len() + 1) as f32;
        let vector = |text: &String| -> BTreeMap<String, f32> {
            let rarity = |stem: String| Some((libm::logf(text_count / counts.get(&stem)?), stem));
            let weights: Vec<_> = stems(text).into_iter().filter_map(rarity).collect();
            let length = weights.iter().map(|(weight, _)| weight * weight).sum::<f32>().sqrt();
            weights.into_iter().map(|(weight, stem)| (stem, weight / length)).collect()
        };
        let memories: Vec<_> = self.memories.iter().map(vector).collect();
        let row = |text: BTreeMap<String, f32>| {
            let cosine = |memory: &BTreeMap<_, f32>| {
                memory.iter().filter_map(|(stem, a)| Some(a * text.get(stem)?)).sum()
            };
            memories.iter().map(cosine).collect()
        };
        texts.iter().map(vector).map(row).collect()
    }

    /// Returns the TOML value of `memory.embedded` that stores the embedding model's similarities.
    pub fn embedded(&self, similarities: &[Vec<f32>]) -> String {
        let row = |row: &Vec<f32>| {
            row.iter().map(|similarity| (100.0 * similarity).round() as i8).collect()
        };
        let rows: Vec<Vec<i8>> = similarities.iter().map(row).collect();
        format!("{{ of = \"{}\", similarities = {rows:?} }}", self.key())
    }

    /// Hashes the model's name and the sentences, so that stale similarities can be detected.
    fn key(&self) -> String {
        let texts: Vec<&str> = self
            .pending_model
            .iter()
            .chain(&self.topics)
            .chain(&self.memories)
            .map(String::as_str)
            .collect();
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(texts.join("\0").as_bytes()))
    }
}
