//! Finds the sampled traits that written personas hide, so that no prompt contradicts a biography
//! with a random draw.

use sim_core::{Attribute, AttributeKind, Catalog, HiddenTraits, SlotField, TraitOrigin};
use sim_import::wording::{listed, quoted};

use super::supplied_agents::SuppliedAgents;
use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::PopulationConfig;

/// Fills in the catalog's hidden traits. Call it once the catalog has its attributes.
pub(super) fn declare(
    compiler: &mut Compiler<'_>,
    config: &PopulationConfig,
    supplied: &SuppliedAgents,
) {
    let attributes = &compiler.catalog.attributes;
    let column = |wanted: usize| {
        supplied.attributes.iter().find_map(|(index, values)| (*index == wanted).then_some(values))
    };
    let persona = attributes.iter().position(|attribute| attribute.name == Attribute::PERSONA);
    let Some(persona) = persona.filter(|_| !compiler.is_first_format()) else { return };
    let (AttributeKind::Category(texts), Some(owners)) =
        (&attributes[persona].kind, column(persona))
    else {
        return;
    };
    // A persona that is drawn for other people comes to them without its owner's traits.
    let is_drawn = config.fill.contains_key(Attribute::PERSONA)
        || config.attributes.contains_key(Attribute::PERSONA);
    // The attributes that the world declares come first in the catalog.
    let declared = config.attributes.values().take(MAX_ENTRIES).enumerate();
    let origins = declared.map(|(index, attribute)| {
        match attribute.is_trait.unwrap_or(attribute.mean.is_some()) && index != persona {
            true => origins(texts, owners, column(index), is_drawn),
            false => Vec::new(),
        }
    });
    compiler.catalog.hidden_traits =
        HiddenTraits { persona: persona.into(), origins: origins.collect() };
}

/// Returns one trait's origin for each of the persona `texts`, or nothing if it is never hidden.
/// `personas` and `values` have each supplied agent's persona and value of the trait, or NaN.
fn origins(
    texts: &[String],
    personas: &[f64],
    values: Option<&Vec<f64>>,
    is_drawn: bool,
) -> Vec<TraitOrigin> {
    let mut given = vec![Vec::new(); texts.len()];
    let mut is_sampled = vec![is_drawn; texts.len()];
    for (agent, &persona) in personas.iter().enumerate().filter(|(_, persona)| !persona.is_nan()) {
        match values.map(|values| values[agent]).filter(|value| !value.is_nan()) {
            Some(value) => given[persona as usize].push(value),
            None => is_sampled[persona as usize] = true,
        }
    }
    let origin = |((text, is_sampled), mut given): ((&String, bool), Vec<f64>)| {
        if !is_sampled || text.trim().is_empty() {
            return TraitOrigin::Given;
        }
        given.sort_by(f64::total_cmp);
        TraitOrigin::SampledExcept(given.into())
    };
    let origins: Vec<_> = texts.iter().zip(is_sampled).zip(given).map(origin).collect();
    if origins.iter().all(|origin| *origin == TraitOrigin::Given) { Vec::new() } else { origins }
}

/// Stops hiding the traits that an `ask` or a `lead` shows, and notes which traits remain hidden.
/// Call it once the questions are compiled.
pub(crate) fn finish(compiler: &mut Compiler<'_>) {
    let Catalog { questions, numbers, attributes, hidden_traits, .. } = &mut compiler.catalog;
    for template in questions.iter().flat_map(|kind| [&kind.ask, &kind.lead]) {
        let in_slots = template.slots().filter_map(|(_, field)| match field {
            SlotField::Attribute(id) => Some(id),
            SlotField::Name | SlotField::FirstName => None,
        });
        let in_numbers = template.numbers().flat_map(|id| &numbers[id.index()].attributes);
        for id in in_slots.chain(in_numbers.map(|&(_, id)| id)) {
            if let Some(origins) = hidden_traits.origins.get_mut(id.index()) {
                origins.clear();
            }
        }
    }
    let hidden = (0..attributes.len()).filter(|&index| hidden_traits.includes(index.into()));
    let names: Vec<_> = hidden.map(|index| quoted(&attributes[index].name)).collect();
    if !names.is_empty() {
        compiler.diagnostics.note(format!(
            "prompts do not show the sampled {} of anyone who has a written persona; to show one, \
             give its values, or set `population.attributes.NAME.trait = false`",
            listed(names, 8)
        ));
    }
}
