//! How much each cue and question has to do with each kind of memory. All three are fixed sentences,
//! so this is worked out once: from the words that they share, or by an embedding model.

use std::collections::{BTreeMap, BTreeSet};

use rust_stemmers::{Algorithm, Stemmer};
use sim_core::Catalog;

use crate::compile::Compiler;
use crate::config::MemoryConfig;

/// Words this short say too little, in English.
const SHORTEST_WORD: usize = 3;

/// How a world weighs relevance, and the sentences that it compares.
#[derive(Clone, Debug)]
pub struct Relevance {
    weight: f32,
    /// Each cue's, and then each question's.
    pub topics: Vec<String>,
    pub memories: Vec<String>,
    /// The embedding model that is named, if the file does not yet hold its work on these sentences.
    pub awaits: Option<String>,
}

impl Relevance {
    /// Fills in the catalog's table, so it comes after every cue and question.
    pub(crate) fn compile(compiler: &mut Compiler<'_>, file: &MemoryConfig) -> Self {
        let weight = compiler.bounded_or(&file.relevance, 4.0, 0.0..=20.0) as f32;
        let Catalog { cues, questions, memories, .. } = &compiler.catalog;
        let topics = cues.iter().map(|cue| &cue.text).chain(questions.iter().map(|kind| &kind.ask));
        let mut relevance = Self {
            weight,
            topics: topics.map(|text| text.words()).collect(),
            memories: memories.iter().map(|kind| kind.text.words()).collect(),
            awaits: file.embedding.as_ref().map(|model| model.get_ref().clone()),
        };
        let embedded = file.embedded.as_ref().filter(|it| {
            let rows = &it.similarities;
            relevance.awaits.is_some()
                && it.of == relevance.key()
                && rows.len() == relevance.topics.len()
                && rows.iter().all(|row| row.len() == relevance.memories.len())
        });
        let similarities = match embedded {
            Some(embedded) => {
                relevance.awaits = None;
                let row = |row: &Vec<i8>| row.iter().map(|&it| f32::from(it) / 100.0).collect();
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

    /// How many times each similarity strengthens a memory.
    pub fn factors(&self, similarities: &[f32]) -> Vec<f32> {
        similarities.iter().map(|similarity| libm::expf(self.weight * similarity)).collect()
    }

    /// Each text's cosine with each kind of memory, over stemmed words weighted by their rarity.
    pub fn lexical(&self, texts: &[String]) -> Vec<Vec<f32>> {
        let stemmer = Stemmer::create(Algorithm::English);
        let stems = |text: &String| -> BTreeSet<String> {
            let (text, is_word) = (text.to_lowercase(), |word: &&str| word.len() >= SHORTEST_WORD);
            text.split(|c: char| !c.is_alphanumeric())
                .filter(is_word)
                .map(|it| stemmer.stem(it).into())
                .collect()
        };
        let mut counts = BTreeMap::<String, f32>::new();
        self.topics
            .iter()
            .chain(&self.memories)
            .flat_map(stems)
            .for_each(|it| *counts.entry(it).or_default() += 1.0);
        let all = (self.topics.len() + self.memories.len() + 1) as f32;
        let vector = |text: &String| -> BTreeMap<String, f32> {
            let rarity = |stem: String| Some((libm::logf(all / counts.get(&stem)?), stem));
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

    /// The value of `memory.embedded` that holds the awaited model's similarities.
    pub fn embedded(&self, similarities: &[Vec<f32>]) -> String {
        let row = |row: &Vec<f32>| row.iter().map(|it| (100.0 * it).round() as i8).collect();
        let rows: Vec<Vec<i8>> = similarities.iter().map(row).collect();
        format!("{{ of = \"{}\", similarities = {rows:?} }}", self.key())
    }

    fn key(&self) -> String {
        let texts: Vec<&str> = self
            .awaits
            .iter()
            .chain(&self.topics)
            .chain(&self.memories)
            .map(String::as_str)
            .collect();
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(texts.join("\0").as_bytes()))
    }
}
