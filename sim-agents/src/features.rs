//! What the student sees. Whatever reaches a prompt is a feature, except free text and names.

use std::collections::BTreeSet;

use sim_core::{
    AgentId, AttributeId, AttributeKind, Catalog, Field, People, QuestionKind, Situation, Who,
};
use smallvec::SmallVec;

use crate::Error;

/// Fitting takes the cube of this.
const MAX_FEATURES: usize = 3000;

// A feature's value sets how far the ridge lets its weight go from zero.
const INTERCEPT: f32 = 30.0;
const CUE: f32 = 1.0;
const LAST_CUE: f32 = 1.0;
const BACKGROUND: f32 = 0.5;

/// The features that are not zero: index and value.
pub(crate) type Sparse = SmallVec<[(usize, f32); 24]>;

/// Where each feature of one kind of question lies.
pub(crate) struct Features {
    /// By cue id. A cue has two: that it holds, and that it comes last, where a model weighs it most.
    cues: Vec<usize>,
    memories: usize,
    attributes: Vec<(Who, AttributeId, usize)>,
    count: usize,
}

impl Features {
    pub(crate) fn new(catalog: &Catalog, kind: &QuestionKind) -> Result<Self, Error> {
        let mut count = 1;
        let mut reserve = |width: usize| {
            count += width;
            count - width
        };
        let mut cues = vec![0; catalog.cues.len()];
        for cue in &kind.cues {
            cues[cue.index()] = reserve(2);
        }
        let recallable = if kind.recall > 0 { catalog.memories.as_slice() } else { &[] };
        let memories = reserve(recallable.len());

        let templates = [&kind.persona, &kind.ask, &kind.lead].into_iter();
        let templates = templates
            .chain(kind.cues.iter().map(|cue| &catalog.cues[cue.index()].text))
            .chain(recallable.iter().map(|memory| &memory.text));
        let shown: BTreeSet<(Who, AttributeId)> = (templates.flat_map(|template| template.slots()))
            .filter_map(|(who, field)| match field {
                Field::Attribute(id) => Some((who, id)),
                Field::Name | Field::FirstName => None,
            })
            .collect();
        let place = |(who, id): (Who, AttributeId)| match &catalog.attributes[id.index()].kind {
            AttributeKind::Category(values) => (who, id, reserve(values.len())),
            AttributeKind::Number { .. } => (who, id, reserve(1)),
        };
        let attributes = shown.into_iter().map(place).collect();
        if count > MAX_FEATURES {
            let question = kind.name.clone();
            return Err(Error::TooManyFeatures { question, found: count, limit: MAX_FEATURES });
        }
        Ok(Self { cues, memories, attributes, count })
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn of(
        &self,
        catalog: &Catalog,
        people: &dyn People,
        agent: AgentId,
        situation: &Situation,
    ) -> Sparse {
        let mut features = Sparse::new();
        features.push((0, INTERCEPT));
        features.extend(situation.cues.iter().map(|cue| (self.cues[cue.index()], CUE)));
        features.extend(situation.cues.last().map(|cue| (self.cues[cue.index()] + 1, LAST_CUE)));
        features.extend(
            situation.memories.iter().map(|m| (self.memories + m.kind.index(), BACKGROUND)),
        );
        for &(who, id, at) in &self.attributes {
            let Some(person) = (if who == Who::Me { Some(agent) } else { situation.other }) else {
                continue;
            };
            let value = people.persona(person).attributes[id.index()];
            features.push(match catalog.attributes[id.index()].kind {
                AttributeKind::Category(_) => (at + value as usize, BACKGROUND),
                AttributeKind::Number { centre, spread, .. } => {
                    (at, BACKGROUND * ((value - centre) / spread.max(1e-9)).clamp(-5.0, 5.0) as f32)
                }
            });
        }
        features
    }
}
