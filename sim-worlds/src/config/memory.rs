//! The keys of `[memory]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Count, Named, Number, Text};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct MemoryConfig {
    /// An agent that has more memories than this forgets the weakest [24].
    pub(crate) capacity: Option<Count>,
    /// The number of the latest memories that are kept, however weak they are [0].
    pub(crate) recent: Option<Count>,
    /// The age in ticks at which a memory has half its strength [7].
    pub(crate) half_life: Option<Number>,
    /// The weight of relevance in recall [4].
    pub(crate) relevance: Option<Number>,
    /// A BERT model that judges relevance, in place of shared words.
    pub(crate) embedding: Option<Text>,
    /// The similarities that the embedding model computed. A run writes them into its own copy of
    /// the world.
    pub(crate) embedded: Option<EmbeddedSimilarities>,
    /// Old memories are folded into lasting ones once in this many ticks [28].
    pub(crate) reflect_every: Option<Count>,
    /// The kinds of memory that agents can have.
    pub(crate) kinds: Named<MemoryKindConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MemoryKindConfig {
    /// The sentence that a prompt shows, such as "{other.name} helped you."
    pub(crate) text: Text,
    /// The strength of a new memory of this kind, from 0 to 1.
    pub(crate) importance: Number,
    /// This replaces `memory.half_life` for this kind.
    pub(crate) half_life: Option<Number>,
    /// This says how well the memory reflects on the person that it is about, from -1 to 1 [0].
    pub(crate) valence: Option<Number>,
    /// The kind of memory that a listener forms on being told of this one.
    pub(crate) told_as: Option<Text>,
    /// The kinds that this lasting one is made from.
    #[serde(default)]
    pub(crate) folds: Vec<Text>,
    /// The number of such memories that are needed to make a lasting one [2].
    pub(crate) folds_at: Option<Count>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EmbeddedSimilarities {
    /// A hash of the model's name and the sentences.
    pub(crate) of: String,
    /// The similarity of each cue and question to each kind of memory, in hundredths.
    pub(crate) similarities: Vec<Vec<i8>>,
}
