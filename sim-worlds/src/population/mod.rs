//! `[population]`: makes the founders, and the agents who arrive later, from a cast, from a people
//! file and by sampling.

pub(crate) mod attributes;
pub(crate) mod cast;
pub(crate) mod columns;
pub(crate) mod extra_attributes;
pub(crate) mod file_report;
pub(crate) mod founder_selection;
pub(crate) mod hidden_traits;
pub(crate) mod input_files;
pub(crate) mod names;
pub(crate) mod recode;
pub(crate) mod supplied_agents;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sim_core::{
    AgentId, AgentKey, Attribute, AttributeKind, Catalog, Change, Edit, Persona, RngDomain, RngKey,
    SlotField, SlotOwner, SocietyView, TemplatePiece, Tick,
};
use sim_import::wording::{counted, find};
use sim_import::{ImportedEdge, SheetColumn, SheetColumnKind};
use xxhash_rust::xxh3::xxh3_64;

use self::attributes::{AttributeSampler, AttributeSpec, widened};
use self::file_report::FileReport;
use self::founder_selection::FounderSelection;
use self::input_files::InputFiles;
use self::names::{NameGenerator, with_initials};
use self::supplied_agents::{SuppliedAgents, values_of};
use crate::compile::Compiler;
use crate::config::{Code, Count, PopulationConfig, Span, Text, WorldConfig};
use crate::expr::ExprContext;

/// The largest number of agents that can ever have lived in one run.
pub const MAX_AGENTS: u32 = 10_000_000;

pub(crate) struct Population {
    pub(crate) size: u32,
    /// The seed of the starting state, if it is not the run's seed.
    pub(crate) seed: Option<u64>,
    pub(crate) supplied: SuppliedAgents,
    /// The sampling weights of the supplied agents after the cast, if they are resampled.
    weights: Option<Vec<f64>>,
    /// Whether 0.1.0 began the run, whose resample took the rows in their order.
    is_first_format: bool,
    pub(crate) file_report: Option<FileReport>,
    name_generator: NameGenerator,
    sampler: AttributeSampler,
}

/// The hashes of the names that the living have.
pub(crate) struct TakenNames(FxHashSet<u64>);

impl TakenNames {
    pub(crate) fn of(society: &SocietyView<'_>, agents: &[AgentId]) -> Self {
        Self(agents.iter().map(|&agent| xxh3_64(society.persona(agent).name.as_bytes())).collect())
    }
}

impl Population {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        world: &WorldConfig,
        files: &InputFiles,
    ) -> Self {
        let config = &world.population;
        let mut specs = Vec::new();
        for (name, attribute) in compiler.entries(&config.attributes) {
            specs.push(AttributeSpec::declared(compiler, name, attribute));
            // This only reserves the name. Its type is set once the file's values are known.
            compiler.names.add_attribute(
                name.get_ref(),
                (specs.len() - 1).into(),
                &AttributeKind::Truth,
            );
        }
        let mut supplied = SuppliedAgents::named(compiler, config, files);
        let bound = files
            .people
            .as_ref()
            .map(|people| columns::bind(compiler, world, people, &mut specs, &mut supplied));
        let (extra_columns, file_report) = bound.unzip();
        let mut extra_columns = extra_columns.unwrap_or_default();
        cast::bind(compiler, world, &specs, &mut supplied, &mut extra_columns);
        shorten_personas(compiler, config, &mut extra_columns);
        let size = compiler.count_or(
            &config.size,
            supplied.len().clamp(1, MAX_AGENTS as usize) as u32,
            1..=MAX_AGENTS,
        );
        let weights = founder_selection::weights(compiler, config, files, &supplied);
        let has_sampled_founders = weights.is_none() && size as usize > supplied.len();
        let has_later_arrivals = world
            .life
            .as_ref()
            .is_some_and(|life| life.gives_birth_when.is_some() || life.welcomes_when.is_some());
        compiler.catalog.records_sampled = files.people.is_some()
            && !compiler.is_first_format()
            && !(specs.is_empty() && config.fill.is_empty());
        compiler.gaps.founders_lack = vec![false; specs.len()];
        let has_others = has_sampled_founders || has_later_arrivals;
        let extra_specs = extra_attributes::specs(compiler, config, &mut extra_columns, has_others);
        for (spec, SheetColumn { values, .. }) in extra_specs.into_iter().zip(extra_columns) {
            let is_lacking = has_sampled_founders || values.iter().any(|value| value.is_nan());
            compiler.gaps.founders_lack.push(spec.has_gaps() && is_lacking);
            supplied.attributes.push((specs.len(), values));
            specs.push(spec);
        }
        compiler.attribute_ranges = specs.iter().map(AttributeSpec::range).collect();
        for (index, values) in &supplied.attributes {
            compiler.attribute_ranges[*index] = widened(compiler.attribute_ranges[*index], values);
        }
        for (index, spec @ AttributeSpec { name, kind, .. }) in specs.iter().enumerate() {
            compiler.names.add_attribute(name, index.into(), kind);
            compiler.catalog.attributes.push(Attribute {
                name: name.clone(),
                kind: kind.clone(),
                changes: false,
                has_gaps: spec.has_gaps(),
            });
        }
        compiler.names.people = supplied.names.iter().flatten().cloned().collect();
        hidden_traits::declare(compiler, config, &supplied);

        let is_sized =
            config.size.is_some() || supplied.len() > 0 || compiler.diagnostics.lacks_file();
        if !is_sized {
            let span = compiler.diagnostics.key("population");
            compiler.diagnostics.error(span, "`population` needs a `size`, a `cast` or a `file`");
        }
        Self {
            size,
            seed: config.seed,
            weights,
            is_first_format: compiler.is_first_format(),
            file_report,
            name_generator: NameGenerator::compile(
                compiler,
                config,
                has_others || supplied.names.contains(&None),
            ),
            sampler: AttributeSampler::compile(compiler, config, specs),
            supplied,
        }
    }

    /// Resolves a list of founders' ids and names. The result is sorted, and has no repeats.
    pub(crate) fn resolve_agents(
        &self,
        compiler: &mut Compiler<'_>,
        codes: &[Code],
    ) -> Vec<AgentId> {
        let mut has_reported = false;
        let agent = |code: &Code| match code.get_ref().text.parse() {
            // One message is enough for a long list.
            Ok(id) if id >= self.size && has_reported => None,
            Ok(id) if !code.get_ref().is_quoted => {
                has_reported |= id >= self.size;
                Some(AgentId(compiler.count(&Count::new(code.span(), id), 0..=self.size - 1)))
            }
            _ => self.find(compiler, &code.get_ref().text, code.span()),
        };
        Vec::from_iter(codes.iter().filter_map(agent).collect::<BTreeSet<_>>())
    }

    /// Returns the id of the founder who has this name, or reports why there is none.
    pub(crate) fn find(
        &self,
        compiler: &mut Compiler<'_>,
        name: &str,
        span: Span,
    ) -> Option<AgentId> {
        let names = &self.supplied.names;
        let cast = self.supplied.cast;
        let mut places = (0..names.len()).filter(|&place| names[place].as_deref() == Some(name));
        let problem = match (places.next(), places.next()) {
            (None, _) if names.is_empty() => format!(
                "there is no person `{name}`; only a cast or a file gives names that a world can use"
            ),
            (None, _) => find("person", name, names.iter().flatten().map(String::as_str)).err()?,
            (Some(place), Some(_)) if place >= cast => {
                format!("several people are called `{name}`")
            }
            (Some(place), _) if place >= cast && self.weights.is_some() => {
                format!("a resample may leave `{name}` out; add them to the cast")
            }
            (Some(place), _) if place >= self.size as usize => {
                format!("`{name}` is not among the first {}", self.size)
            }
            (Some(place), _) => return Some(place.into()),
        };
        compiler.diagnostics.error(span, problem);
        None
    }

    /// Selects `count` founders. If that is not the size of a world with a people file, the
    /// selection is as similar to the full one as it can be.
    pub(crate) fn select_founders(
        &self,
        tick: &Tick<'_>,
        count: usize,
        ties: Option<&[ImportedEdge]>,
    ) -> FounderSelection {
        let supplied = &self.supplied;
        let stream = &mut tick.rng_key(RngDomain::new("resample")).stream();
        if supplied.rows.is_empty() {
            return FounderSelection::whole(supplied, count, None, true, stream);
        }
        FounderSelection::whole(
            supplied,
            self.size as usize,
            self.weights.as_deref(),
            self.is_first_format,
            stream,
        )
        .scaled(count, supplied.cast, ties, stream)
    }

    /// Returns the founders' personas, and samples any name or attribute that is not supplied.
    pub(crate) fn founders(&self, tick: &Tick<'_>, selection: &FounderSelection) -> Vec<Persona> {
        let supplied_name =
            |person: &Option<u32>| self.supplied.names[(*person)? as usize].as_deref();
        let nameless =
            selection.people.iter().filter(|person| supplied_name(person).is_none()).count();
        let supplied_names = self.supplied.names.iter().flatten().filter(|_| nameless > 0);
        let taken: HashSet<&str> = supplied_names.map(String::as_str).collect();
        let rng_keys = self.attribute_keys(tick);
        let person = |(index, &person)| self.sample(&rng_keys, AgentKey::founder(index), person);
        let mut personas: Vec<Persona> =
            selection.people.par_iter().enumerate().map(person).collect();
        let mut next_name =
            self.name_generator.names(tick.rng_key(RngDomain::new("names")).stream());
        let people = selection.people.iter().zip(selection.repeats(self.supplied.len()));
        for (persona, (person, repeat)) in personas.iter_mut().zip(people) {
            persona.name = match supplied_name(person)
                .map(|name| name.split_once(' ').unwrap_or((name, "")))
            {
                Some((first, rest)) => with_initials(first, repeat as usize, rest),
                None => {
                    let pool = self.name_generator.pool(&persona.attributes);
                    std::iter::repeat_with(|| next_name(pool))
                        .find(|name| !taken.contains(&**name))
                        .unwrap_or_default()
                }
            };
        }
        personas
    }

    /// Sets the founders' stats that the cast or the file supplies.
    pub(crate) fn set_supplied_stats(&self, tick: &mut Tick<'_>, selection: &FounderSelection) {
        tick.apply(selection.people.iter().enumerate().flat_map(|(agent, &person)| {
            values_of(&self.supplied.stats, person).map(move |(stat, value)| Change::Stat {
                agent: agent.into(),
                stat: stat.into(),
                edit: Edit::Set(value),
            })
        }));
    }

    /// Logs which of each founder's attributes the cast or the file supplies.
    pub(crate) fn log_supplied(&self, tick: &mut Tick<'_>, selection: &FounderSelection) {
        if tick.catalog().records_sampled {
            let count = self.sampler.specs.len();
            let mut supplied = vec![false; selection.people.len() * count];
            for (flags, &person) in supplied.chunks_mut(count).zip(&selection.people) {
                values_of(&self.supplied.attributes, person)
                    .for_each(|(index, _)| flags[index] = true);
            }
            tick.log_supplied(supplied);
        }
    }

    /// Restores the supplied attributes, which the making of the starting state may have changed.
    pub(crate) fn set_supplied_attributes(
        &self,
        tick: &mut Tick<'_>,
        selection: &FounderSelection,
    ) {
        tick.apply(selection.people.iter().enumerate().flat_map(|(agent, &person)| {
            values_of(&self.supplied.attributes, person).map(move |(attribute, value)| {
                Change::Attribute {
                    agent: agent.into(),
                    attribute: attribute.into(),
                    edit: Edit::Set(value),
                }
            })
        }));
    }

    /// Samples the persona of an agent who arrives later. Its name is none of the `taken`, and is
    /// added to them.
    pub(crate) fn sample_person(
        &self,
        tick: &Tick<'_>,
        key: AgentKey,
        surname: Option<&str>,
        taken: &mut TakenNames,
    ) -> Persona {
        let stream = tick.rng_key(RngDomain::new("names")).timeless().agent(key).stream();
        let persona = self.sample(&self.attribute_keys(tick), key, None);
        let pool = self.name_generator.pool(&persona.attributes);
        let is_taken =
            |name: &str| !self.is_first_format && taken.0.contains(&xxh3_64(name.as_bytes()));
        let name = self.name_generator.name(pool, surname, stream, is_taken);
        taken.0.insert(xxh3_64(name.as_bytes()));
        Persona { name, ..persona }
    }

    /// Returns the random key of each attribute.
    fn attribute_keys(&self, tick: &Tick<'_>) -> Vec<RngKey> {
        let domains =
            self.sampler.specs.iter().map(|spec| RngDomain::new("attribute").and(&spec.name));
        domains.map(|domain| tick.rng_key(domain).timeless()).collect()
    }

    /// Samples a persona that has no name yet.
    fn sample(&self, rng_keys: &[RngKey], key: AgentKey, person: Option<u32>) -> Persona {
        let mut attributes = vec![f64::NAN; rng_keys.len()];
        values_of(&self.supplied.attributes, person)
            .for_each(|(index, value)| attributes[index] = value);
        self.sampler.fill(&mut attributes, rng_keys, key);
        Persona { name: String::new(), key, attributes }
    }
}

/// Cuts each written persona to `persona_length`, at the end of a sentence if possible, or else at
/// the end of a word.
fn shorten_personas(
    compiler: &mut Compiler<'_>,
    config: &PopulationConfig,
    extra_columns: &mut [SheetColumn],
) {
    let max_length = compiler.count_or(&config.persona_length, 600, 20..=10_000) as usize;
    let Some(SheetColumn { kind: SheetColumnKind::Text(texts), .. }) =
        extra_columns.iter_mut().find(|column| column.name == Attribute::PERSONA)
    else {
        let unused = config
            .persona_length
            .iter()
            .filter(|_| !compiler.diagnostics.lacks_file())
            .map(|length| length.span());
        for span in unused.collect::<Vec<_>>() {
            compiler
                .diagnostics
                .error(span, "this key has no effect, since nobody has a written `persona`");
        }
        return;
    };
    let mut cut = 0;
    let shortened = |text: &String| {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let Some((end, _)) = text.char_indices().nth(max_length) else { return text };
        cut += 1;
        let stop =
            text[..end].rfind(". ").map(|offset| offset + 1).filter(|&offset| offset > end / 2);
        text[..stop.or(text[..end].rfind(' ').filter(|&offset| offset > end / 2)).unwrap_or(end)]
            .into()
    };
    *texts = texts.iter().map(shortened).collect::<Arc<_>>();
    if cut > 0 {
        let cut = counted(cut, "written persona");
        compiler.diagnostics.note(format!(
            "{cut} cut to {max_length} characters, which is `population.persona_length`"
        ));
    }
}

/// Compiles `population.persona`. Call it once every name that its numbers may use is declared.
pub(crate) fn declare_persona(compiler: &mut Compiler<'_>, config: &PopulationConfig) {
    let default_persona = Text::new(0..0, "You are {name}.".into());
    compiler.persona =
        compiler.sentence(config.persona.as_ref().unwrap_or(&default_persona), ExprContext::STATE);
}

/// Adds the written persona to every question's prompt, unless the world has placed it in one. Call
/// it once the questions are compiled.
pub(crate) fn show_personas(catalog: &mut Catalog) {
    let persona =
        catalog.attributes.iter().position(|attribute| attribute.name == Attribute::PERSONA);
    let Some(field) = persona.map(|id| SlotField::Attribute(id.into())) else { return };
    let templates = catalog.questions.iter().flat_map(|kind| kind.templates(catalog));
    if templates.flat_map(|template| template.slots()).all(|(_, shown)| shown != field) {
        let pieces = [TemplatePiece::Text(" ".into()), TemplatePiece::Slot(SlotOwner::Me, field)];
        catalog.questions.iter_mut().for_each(|kind| kind.persona.0.extend(pieces.clone()));
    }
}
