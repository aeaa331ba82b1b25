//! Draws the personas to test, and reads the values that the world gave them.

use std::collections::BTreeMap;

use rand::RngExt;
use sim_core::{
    AgentId, Attribute, AttributeKind, Catalog, RngDomain, RngKey, SlotField, SlotOwner,
    SocietyView, Template, TemplatePiece,
};
use sim_runner::Error;

use super::options::ScreenOptions;

/// With fewer personas than this, no result can be told from chance.
pub(super) const MIN_PERSONAS: usize = 4;
const ADULT_AGE: f64 = 18.0;

pub(super) struct SampledPersona {
    pub(super) agent: AgentId,
    /// The persona's value of the attribute that `--by` names.
    pub(super) role: Option<String>,
}

/// Draws adults at random, or agents of any age if there are too few adults. The roles take turns,
/// so that a rare role is in the sample too.
pub(super) fn draw(
    society: &SocietyView<'_>,
    options: &ScreenOptions,
    seed: u64,
) -> Result<Vec<SampledPersona>, Error> {
    let catalog = society.catalog;
    let role_template = options.by.as_ref().map(|by| role_template(catalog, by)).transpose()?;
    let age = numeric_attribute(catalog, "age");
    let mut agents = society.living().to_vec();
    let is_adult = |agent: &AgentId| {
        age.is_none_or(|index| {
            society.persona(*agent).attribute(index).is_none_or(|age| age >= ADULT_AGE)
        })
    };
    if agents.iter().copied().filter(is_adult).count() >= MIN_PERSONAS {
        agents.retain(is_adult);
    } else if agents.len() < MIN_PERSONAS {
        return Err(Error::Usage(format!(
            "the screen compares personas, and needs a world of {MIN_PERSONAS} or more"
        )));
    }
    let rng_key = RngKey::new(seed, RngDomain::new("screen"), 0);
    agents.sort_by_cached_key(|&agent| rng_key.agent(society.key(agent)).stream().random::<u64>());
    let mut turns = BTreeMap::<Option<String>, usize>::new();
    let with_turn = |agent| {
        let persona = society.persona(agent);
        let role = role_template.as_ref().map(|template| template.fill(catalog, persona, None));
        let role = role.map(|role| if role.is_empty() { "(not known)".into() } else { role });
        let turn = *turns.entry(role.clone()).and_modify(|turn| *turn += 1).or_default();
        (turn, SampledPersona { agent, role })
    };
    let mut queue: Vec<_> = agents.into_iter().map(with_turn).collect();
    queue.sort_by_key(|&(turn, _)| turn);
    let size = options.sample.max(MIN_PERSONAS);
    Ok(queue.into_iter().take(size).map(|(_, persona)| persona).collect())
}

/// Returns a template that gives a persona's value of the attribute `by` as text.
fn role_template(catalog: &Catalog, by: &str) -> Result<Template, Error> {
    let is_role = |attribute: &Attribute| !matches!(attribute.kind, AttributeKind::Number { .. });
    let is_named = |attribute: &Attribute| attribute.name == by && is_role(attribute);
    let Some(index) = catalog.attributes.iter().position(is_named) else {
        let roles = catalog.attributes.iter().filter(|attribute| is_role(attribute));
        let known: Vec<_> = roles.map(|attribute| &*attribute.name).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        return Err(Error::Usage(format!(
            "--by takes an attribute that is no number, and `{by}` is not one; this world has: {known}"
        )));
    };
    Ok(Template(vec![TemplatePiece::Slot(SlotOwner::Me, SlotField::Attribute(index.into()))]))
}

pub(super) fn has_children(society: &SocietyView<'_>, sample: &[SampledPersona]) -> bool {
    numeric_attribute(society.catalog, "age").is_some_and(|index| {
        sample.iter().any(|persona| society.persona(persona.agent).attributes[index] < ADULT_AGE)
    })
}

/// Returns each persona's value of the numeric attribute or stat `name`. Returns `None` if the
/// world has no such number, if a persona lacks it, or if all the personas have the same value.
pub(super) fn assigned_values(
    society: &SocietyView<'_>,
    sample: &[SampledPersona],
    name: &str,
) -> Option<Vec<f64>> {
    let attribute = numeric_attribute(society.catalog, name);
    let stat = society.catalog.stats.iter().position(|stat| stat.name == name);
    let value = |&SampledPersona { agent, .. }: &SampledPersona| {
        attribute
            .and_then(|index| society.persona(agent).attribute(index))
            .or(stat.map(|index| society.stat(agent, index.into())))
    };
    let values: Vec<f64> = sample.iter().map(value).collect::<Option<_>>()?;
    values.iter().any(|&value| value != values[0]).then_some(values)
}

/// Returns the index of the attribute `name`, if the world has it and it is a number.
pub(super) fn numeric_attribute(catalog: &Catalog, name: &str) -> Option<usize> {
    catalog.attributes.iter().position(|attribute| {
        attribute.name == name && matches!(attribute.kind, AttributeKind::Number { .. })
    })
}
