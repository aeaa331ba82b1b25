//! The keys of `[memory]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Count, Named, Number, Text};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct MemoryConfig {
    /// The weakest is forgotten past this [24].
    pub(crate) capacity: Option<Count>,
    /// How many of the latest are kept, however faint [0].
    pub(crate) recent: Option<Count>,
    /// The age in ticks at which a memory has half its strength [7].
    pub(crate) half_life: Option<Number>,
    /// The weight of relevance in recall [4].
    pub(crate) relevance: Option<Number>,
    /// A BERT model that judges relevance, in place of shared words.
    pub(crate) embedding: Option<Text>,
    /// What the embedding model made of the sentences. A run writes it into its own copy.
    pub(crate) embedded: Option<EmbeddedSimilarities>,
    /// Ticks between reflections [28].
    pub(crate) reflect_every: Option<Count>,
    /// What can be remembered.
    pub(crate) kinds: Named<MemoryKindConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MemoryKindConfig {
    /// Its sentence, such as "{other.name} helped you."
    pub(crate) text: Text,
    /// From 0 to 1.
    pub(crate) importance: Number,
    /// In place of the block's.
    pub(crate) half_life: Option<Number>,
    /// How well it speaks of the person that it is about, from -1 to 1 [0].
    pub(crate) valence: Option<Number>,
    /// The kind that it becomes in someone who is told.
    pub(crate) told_as: Option<Text>,
    /// The kinds that this lasting one is made from.
    #[serde(default)]
    pub(crate) folds: Vec<Text>,
    /// How many of those it takes [2].
    pub(crate) folds_at: Option<Count>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EmbeddedSimilarities {
    /// A hash of the model's name and the sentences.
    pub(crate) of: String,
    /// In hundredths.
    pub(crate) similarities: Vec<Vec<i8>>,
}
