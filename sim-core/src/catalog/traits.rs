//! Which sampled traits a written persona hides from prompts.

use crate::ids::AttributeId;

/// The traits that a world hides from those who have a written persona. A persona is known by its
/// value of the `persona` attribute, so a run stores nothing for this.
#[derive(Clone, Debug, Default)]
pub struct HiddenTraits {
    /// The attribute that holds the written personas.
    pub persona: AttributeId,
    /// For each attribute, its origin for each persona. The list is empty for an attribute that is
    /// never hidden.
    pub origins: Vec<Vec<TraitOrigin>>,
}

/// Where the people with one persona have their values of one trait from.
#[derive(Clone, Debug, PartialEq)]
pub enum TraitOrigin {
    /// The file or the cast gives every value, or the persona is blank. Nothing is hidden.
    Given,
    /// The values are sampled, except for these sorted ones. Several people may share a persona
    /// while only some of them have a given value.
    SampledExcept(Box<[f64]>),
}

impl HiddenTraits {
    /// Returns whether the attribute may be hidden for anyone.
    pub fn includes(&self, attribute: AttributeId) -> bool {
        self.origins.get(attribute.index()).is_some_and(|origins| !origins.is_empty())
    }

    /// Returns whether the attribute is hidden for a person with these `values` of all attributes.
    #[inline]
    pub(crate) fn hides(&self, values: &[f64], attribute: AttributeId) -> bool {
        let Some(origins) = self.origins.get(attribute.index()) else { return false };
        let persona = values[self.persona.index()];
        match origins.get(persona as usize).filter(|_| !persona.is_nan()) {
            Some(TraitOrigin::SampledExcept(given)) => {
                given.binary_search_by(|given| given.total_cmp(&values[attribute.index()])).is_err()
            }
            Some(TraitOrigin::Given) | None => false,
        }
    }
}
