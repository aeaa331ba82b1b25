//! The student's input features. Whatever reaches a prompt is a feature, except free text and
//! names.
//!
//! A feature's value sets how far the ridge penalty lets its weight go from zero. The values here
//! gave the lowest error on the town's audits with SmolLM2-360M.

use std::collections::BTreeSet;

use sim_core::{
    AgentId, AttributeId, AttributeKind, Catalog, Factor, Memory, Personas, QuestionKind,
    Situation, SlotField, SlotOwner,
};
use smallvec::SmallVec;

use crate::Error;

/// The most features that a question may have. The student's size grows with the square of their
/// number.
const MAX_FEATURES: usize = 3000;
/// A set of pairs is left out if it would take the features past this.
const MAX_WITH_PAIRS: usize = 1000;

const INTERCEPT: f32 = 30.0;
/// The value of a cue. It is divided by the square root of the number of cues, since each sentence
/// of a long list counts for less.
const CUE: f32 = 3.0;
/// The value of a category. It is divided by the square root of the number of sentences in the
/// background: the persona and the memories.
const CATEGORY: f32 = 1.3;
const NUMBER: f32 = 0.4;
const FIRST_CUE: f32 = 0.3;
const LAST_CUE: f32 = 0.75;
/// The value of a memory, which is divided as a category's is. The latest memory has a second
/// feature, at half the value.
const MEMORY: f32 = 0.7;
/// The value of a memory about the person concerned, which moves the model much more than others
/// do.
const MEMORY_OF_THE_OTHER: f32 = 2.0;

// These index the three families of features.
const CUES: usize = 0;
const ATTRIBUTES: usize = 1;
const MEMORIES: usize = 2;
/// The pairs of families whose members interact, each with the value of an interaction. The most
/// useful come first.
const PAIRS: [(usize, usize, f32); 4] = [
    (CUES, CUES, 0.4),
    (ATTRIBUTES, ATTRIBUTES, 0.25),
    (CUES, ATTRIBUTES, 0.2),
    (CUES, MEMORIES, 0.2),
];

/// The features that are not zero, each as its index and its value.
pub(crate) type SparseFeatures = SmallVec<[(u32, f32); 96]>;

/// The members of one family that a prompt has, each as its place in the family and its value.
type FamilyMembers = SmallVec<[(usize, f32); 12]>;

/// The layout of one kind of question's features.
pub(crate) struct Features {
    /// For each cue id, the cue's place among those that this question shows.
    cues: Vec<Option<usize>>,
    /// Each attribute that a prompt shows, with its first place. A category has one for each value.
    attributes: Vec<(SlotOwner, AttributeId, usize)>,
    /// The number of places in each family.
    widths: [usize; 3],
    /// The index of each family's first feature.
    singles: [usize; 3],
    first_cue: usize,
    last_cue: usize,
    latest_memory: usize,
    /// The index of the first feature of each of the [`PAIRS`] that there is room for.
    pairs: [Option<usize>; PAIRS.len()],
    /// Each cue and kind of memory that a prompt may show, with the index of its own feature.
    factors: Vec<(Factor, usize)>,
    count: usize,
}

impl Features {
    pub(crate) fn new(catalog: &Catalog, kind: &QuestionKind) -> Result<Self, Error> {
        let mut cues = vec![None; catalog.cues.len()];
        for (place, cue) in kind.shown_cues(catalog).enumerate() {
            cues[cue.index()] = Some(place);
        }
        let shown: BTreeSet<(SlotOwner, AttributeId)> =
            (kind.templates(catalog).flat_map(|text| text.slots()))
                .filter_map(|(owner, field)| match field {
                    SlotField::Attribute(id) => Some((owner, id)),
                    SlotField::Name | SlotField::FirstName => None,
                })
                .filter(|(_, id)| !catalog.attributes[id.index()].kind.is_free_text())
                .collect();
        let mut places = 0;
        let place =
            |(owner, id): (SlotOwner, AttributeId)| match &catalog.attributes[id.index()].kind {
                AttributeKind::Category(values) => (owner, id, reserve(&mut places, values.len())),
                AttributeKind::Truth => (owner, id, reserve(&mut places, 2)),
                AttributeKind::Number { .. } => (owner, id, reserve(&mut places, 1)),
            };
        let attributes = shown.into_iter().map(place).collect();

        // A memory about a third person and one about the person concerned are different features.
        let kinds = kind.recallable(catalog).len();
        let widths = [
            kind.shown_cues(catalog).count(),
            places,
            if kind.linked > 0.0 || kind.history > 0 { 2 * kinds } else { kinds },
        ];
        let mut count = 1;
        let singles = widths.map(|width| reserve(&mut count, width));
        let [first_cue, last_cue, latest_memory] =
            [CUES, CUES, MEMORIES].map(|family| reserve(&mut count, widths[family]));
        if count > MAX_FEATURES {
            let question = kind.name.clone();
            return Err(Error::TooManyFeatures { question, found: count, limit: MAX_FEATURES });
        }
        let pairs = PAIRS.map(|(a, b, _)| {
            let width = if a == b { triangle(widths[a]) } else { widths[a] * widths[b] };
            (count + width <= MAX_WITH_PAIRS).then(|| reserve(&mut count, width))
        });
        let own_cues = kind.shown_cues(catalog).map(Factor::Cue);
        let kinds = (0..kinds).map(|kind| Factor::Memory(kind.into()));
        Ok(Self {
            cues,
            attributes,
            widths,
            singles,
            first_cue,
            last_cue,
            latest_memory,
            pairs,
            factors: own_cues.zip(singles[CUES]..).chain(kinds.zip(singles[MEMORIES]..)).collect(),
            count,
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn factors(&self) -> &[(Factor, usize)] {
        &self.factors
    }

    /// Returns the attributes that a prompt shows, in the order of their features.
    pub(crate) fn attributes(&self) -> impl Iterator<Item = AttributeId> {
        self.attributes.iter().map(|&(_, id, _)| id)
    }

    /// Returns the features of one agent's situation.
    pub(crate) fn of(
        &self,
        catalog: &Catalog,
        people: &dyn Personas,
        agent: AgentId,
        situation: &Situation,
    ) -> SparseFeatures {
        let cues: FamilyMembers =
            situation.cues.iter().filter_map(|cue| Some((self.cues[cue.index()]?, 1.0))).collect();
        let memory = |memory: &Memory| {
            let is_about_third_person =
                situation.other.is_some() && memory.about != situation.other;
            (memory.kind.index() + usize::from(is_about_third_person) * catalog.memories.len(), 1.0)
        };
        let memories: FamilyMembers = situation.memories.iter().map(memory).collect();
        let cue = CUE / (cues.len() as f32).sqrt();
        let background = 1.0 / (1.0 + memories.len() as f32).sqrt();

        let mut features = SparseFeatures::new();
        features.push((0, INTERCEPT));
        let mut add = |members: &[(usize, f32)], first: usize, value: f32| {
            features.extend(members.iter().map(|&(place, _)| ((first + place) as u32, value)));
        };
        add(&cues, self.singles[CUES], cue);
        add(&cues[..cues.len().min(1)], self.first_cue, FIRST_CUE);
        add(&cues[cues.len().saturating_sub(1)..], self.last_cue, LAST_CUE);
        for (at, memory) in situation.memories.iter().enumerate() {
            let is_about_other = situation.other.is_some() && memory.about == situation.other;
            let value = if is_about_other { MEMORY_OF_THE_OTHER } else { MEMORY };
            add(&memories[at..=at], self.singles[MEMORIES], value * background);
            if at + 1 == memories.len() {
                add(&memories[at..], self.latest_memory, value / 2.0);
            }
        }

        let mut attributes = FamilyMembers::new();
        let me = people.persona(agent);
        let other = situation.other.map(|id| people.persona(id));
        for &(owner, id, first) in &self.attributes {
            let Some(person) = (if owner == SlotOwner::Me { Some(me) } else { other }) else {
                continue;
            };
            let Some(value) = person.attribute(id.index()) else { continue };
            let (place, value, scale) = match catalog.attributes[id.index()].kind {
                AttributeKind::Category(_) | AttributeKind::Truth => {
                    (first + value as usize, 1.0, CATEGORY * background)
                }
                AttributeKind::Number { centre, spread, .. } => {
                    (first, ((value - centre) / spread.max(1e-9)).clamp(-5.0, 5.0) as f32, NUMBER)
                }
            };
            attributes.push((place, value));
            features.push(((self.singles[ATTRIBUTES] + place) as u32, value * scale));
        }
        self.add_pairs(&[cues, attributes, memories], &mut features);
        features
    }

    fn add_pairs(&self, families: &[FamilyMembers; 3], features: &mut SparseFeatures) {
        for (&(a, b, scale), first) in PAIRS.iter().zip(self.pairs) {
            let Some(first) = first else { continue };
            for &(row, value) in &families[a] {
                let start = first + if a == b { triangle(row) } else { row * self.widths[b] };
                for &(column, other) in &families[b] {
                    if a != b || column < row {
                        features.push(((start + column) as u32, scale * value * other));
                    }
                }
            }
        }
    }
}

/// Adds `width` places to `count`, and returns the first of them.
fn reserve(count: &mut usize, width: usize) -> usize {
    *count += width;
    *count - width
}

/// Returns the number of unordered pairs among `count` things.
fn triangle(count: usize) -> usize {
    count * count.saturating_sub(1) / 2
}
