//! `[population]`: a cast, a file's people and sampled ones, made into founders and later arrivals.

pub(crate) mod attributes;
pub(crate) mod cast;
pub(crate) mod columns;
pub(crate) mod founder_selection;
pub(crate) mod input_files;
pub(crate) mod names;
pub(crate) mod recode;
pub(crate) mod supplied_agents;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use rayon::prelude::*;
use sim_core::{
    AgentId, AgentKey, Attribute, AttributeKind, Change, Edit, Persona, RngDomain, RngKey,
    SlotField, SlotOwner, TemplatePiece, Tick,
};
use sim_import::wording::{counted, find};
use sim_import::{ImportedEdge, SheetColumn, SheetColumnKind};

use self::attributes::{AttributeSampler, AttributeSpec, PERSONA, widened};
use self::founder_selection::FounderSelection;
use self::input_files::InputFiles;
use self::names::{NameGenerator, with_initials};
use self::supplied_agents::{SuppliedAgents, values_of};
use crate::compile::Compiler;
use crate::config::{Code, Count, PopulationConfig, Span, Text, WorldConfig};
use crate::expr::ExprContext;

pub const MAX_AGENTS: u32 = 10_000_000;

pub(crate) struct Population {
    pub(crate) size: u32,
    /// What the starting state is drawn with, if not the run's.
    pub(crate) seed: Option<u64>,
    pub(crate) given: SuppliedAgents,
    /// Of those after the cast, if they are resampled.
    weights: Option<Vec<f64>>,
    roster: NameGenerator,
    sampler: AttributeSampler,
}

impl Population {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        world: &WorldConfig,
        files: &InputFiles,
    ) -> Self {
        let (file, mut traits) = (&world.population, Vec::new());
        for (name, its) in compiler.entries(&file.attributes) {
            traits.push(AttributeSpec::declared(compiler, name, its));
            // It has its meaning once the file's values are known, and meanwhile its name is taken.
            compiler.names.add_attribute(
                name.get_ref(),
                (traits.len() - 1).into(),
                &AttributeKind::Truth,
            );
        }
        let mut given = SuppliedAgents::named(compiler, file, files);
        let own = files
            .people
            .as_ref()
            .map(|it| columns::bind(compiler, world, it, &mut traits, &mut given));
        let mut own = own.unwrap_or_default();
        cast::bind(compiler, world, &traits, &mut given, &mut own);
        shorten_personas(compiler, file, &mut own);
        for column in own {
            traits.push(AttributeSpec::brought(&column));
            given.attributes.push((traits.len() - 1, column.values));
        }
        compiler.ranges = traits.iter().map(AttributeSpec::range).collect();
        for (index, values) in &given.attributes {
            compiler.ranges[*index] = widened(compiler.ranges[*index], values);
        }
        for (index, AttributeSpec { name, kind, .. }) in traits.iter().enumerate() {
            compiler.names.add_attribute(name, index.into(), kind);
            compiler.catalog.attributes.push(Attribute {
                name: name.clone(),
                kind: kind.clone(),
                changes: false,
            });
        }
        compiler.names.people = given.names.iter().flatten().cloned().collect();
        let usual = Text::new(0..0, "You are {name}.".into());
        compiler.names.later_stats = world.stats.keys().map(Text::to_string).collect();
        compiler.persona =
            compiler.sentence(file.persona.as_ref().unwrap_or(&usual), ExprContext::NONE);

        let is_sized = file.size.is_some() || given.len() > 0 || compiler.diagnostics.lacks_file();
        if !is_sized {
            let span = compiler.diagnostics.key("population");
            compiler.diagnostics.error(span, "`population` needs a `size`, a `cast` or a `file`");
        }
        Self {
            size: compiler.count_or(
                &file.size,
                given.len().clamp(1, MAX_AGENTS as usize) as u32,
                1..=MAX_AGENTS,
            ),
            seed: file.seed,
            weights: founder_selection::weights(compiler, file, files, &given),
            roster: NameGenerator::compile(compiler, file),
            sampler: AttributeSampler::compile(compiler, file, traits),
            given,
        }
    }

    /// Founders, by id or name. They come sorted.
    pub(crate) fn named(&self, c: &mut Compiler<'_>, codes: &[Code]) -> Vec<AgentId> {
        let mut has_strayed = false;
        let agent = |code: &Code| match code.get_ref().text.parse() {
            // One message is enough for a long list.
            Ok(id) if id >= self.size && has_strayed => None,
            Ok(id) if !code.get_ref().is_quoted => {
                has_strayed |= id >= self.size;
                Some(AgentId(c.count(&Count::new(code.span(), id), 0..=self.size - 1)))
            }
            _ => self.find(c, &code.get_ref().text, code.span()),
        };
        Vec::from_iter(codes.iter().filter_map(agent).collect::<BTreeSet<_>>())
    }

    /// The id of someone whom the world names.
    pub(crate) fn find(
        &self,
        compiler: &mut Compiler<'_>,
        name: &str,
        span: Span,
    ) -> Option<AgentId> {
        let (names, cast) = (&self.given.names, self.given.cast);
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

    /// At another `count` than its own size, a world with a file is as like itself as it can be.
    pub(crate) fn lineup(
        &self,
        tick: &Tick<'_>,
        count: usize,
        ties: Option<&[ImportedEdge]>,
    ) -> FounderSelection {
        let (given, stream) = (&self.given, tick.rng_key(RngDomain::new("resample")).stream());
        if given.rows.is_empty() {
            return FounderSelection::whole(given, count, None, stream);
        }
        FounderSelection::whole(given, self.size as usize, self.weights.as_deref(), stream)
            .scaled(count, given.cast, ties)
    }

    pub(crate) fn founders(&self, tick: &Tick<'_>, lineup: &FounderSelection) -> Vec<Persona> {
        let given = |person: &Option<u32>| self.given.names[(*person)? as usize].as_deref();
        let taken: HashSet<&str> = self.given.names.iter().flatten().map(String::as_str).collect();
        let nameless = lineup.people.iter().filter(|person| given(person).is_none()).count();
        let count = if nameless == 0 { 0 } else { nameless + taken.len() };
        let sampled = self.roster.names(count, tick.rng_key(RngDomain::new("names")).stream());
        let mut sampled = sampled.into_iter().filter(|name| !taken.contains(&**name));
        let name = |(person, repeat)| match given(person)
            .map(|name| name.split_once(' ').unwrap_or((name, "")))
        {
            Some((first, rest)) => with_initials(first, repeat as usize, rest),
            None => sampled.next().unwrap_or_default(),
        };
        let names: Vec<String> =
            lineup.people.iter().zip(lineup.repeats(self.given.len())).map(name).collect();
        let rng_key = self.rng_key(tick);
        let person = |(index, name): (usize, String)| {
            self.sample(&rng_key, name, AgentKey::founder(index), lineup.people[index])
        };
        names.into_par_iter().enumerate().map(person).collect()
    }

    /// Sets the founders' stats that are given.
    pub(crate) fn give_stats(&self, tick: &mut Tick<'_>, lineup: &FounderSelection) {
        tick.apply(lineup.people.iter().enumerate().flat_map(|(agent, &person)| {
            values_of(&self.given.stats, person).map(move |(stat, value)| Change::Stat {
                agent: agent.into(),
                stat: stat.into(),
                edit: Edit::Set(value),
            })
        }));
    }

    /// Undoes whatever the founding has done to the attributes that are given.
    pub(crate) fn give_attributes(&self, tick: &mut Tick<'_>, lineup: &FounderSelection) {
        tick.apply(lineup.people.iter().enumerate().flat_map(|(agent, &person)| {
            values_of(&self.given.attributes, person).map(move |(attribute, value)| {
                Change::Attribute {
                    agent: agent.into(),
                    attribute: attribute.into(),
                    edit: Edit::Set(value),
                }
            })
        }));
    }

    /// Someone who comes later. The name may be one that another has.
    pub(crate) fn person(&self, tick: &Tick<'_>, key: AgentKey, surname: Option<&str>) -> Persona {
        let stream = tick.rng_key(RngDomain::new("names")).timeless().agent(key).stream();
        self.sample(&self.rng_key(tick), self.roster.name(surname, stream), key, None)
    }

    fn rng_key(&self, tick: &Tick<'_>) -> Vec<RngKey> {
        let purposes =
            self.sampler.traits.iter().map(|it| RngDomain::new("attribute").and(&it.name));
        purposes.map(|purpose| tick.rng_key(purpose).timeless()).collect()
    }

    fn sample(
        &self,
        rng_key: &[RngKey],
        name: String,
        key: AgentKey,
        person: Option<u32>,
    ) -> Persona {
        let mut attributes = vec![f64::NAN; rng_key.len()];
        values_of(&self.given.attributes, person)
            .for_each(|(index, value)| attributes[index] = value);
        self.sampler.fill(&mut attributes, rng_key, key);
        Persona { name, key, attributes }
    }
}

/// Each is cut at the end of a sentence if it can be, or else of a word.
fn shorten_personas(compiler: &mut Compiler<'_>, file: &PopulationConfig, own: &mut [SheetColumn]) {
    let most = compiler.count_or(&file.persona_length, 600, 20..=10_000) as usize;
    let Some(SheetColumn { kind: SheetColumnKind::Text(texts), .. }) =
        own.iter_mut().find(|it| it.name == PERSONA)
    else {
        let idle = file
            .persona_length
            .iter()
            .filter(|_| !compiler.diagnostics.lacks_file())
            .map(|it| it.span());
        for span in idle.collect::<Vec<_>>() {
            compiler
                .diagnostics
                .error(span, "this key has no effect, since nobody has a written `persona`");
        }
        return;
    };
    let mut cut = 0;
    let shortened = |text: &String| {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let Some((end, _)) = text.char_indices().nth(most) else { return text };
        cut += 1;
        let stop = text[..end].rfind(". ").map(|at| at + 1).filter(|&at| at > end / 2);
        text[..stop.or(text[..end].rfind(' ').filter(|&at| at > end / 2)).unwrap_or(end)].into()
    };
    *texts = texts.iter().map(shortened).collect::<Arc<_>>();
    if cut > 0 {
        let cut = counted(cut, "written persona");
        compiler
            .diagnostics
            .note(format!("{cut} cut to {most} characters, which is `population.persona_length`"));
    }
}

/// Once the questions are compiled: puts a written persona in their prompts, unless the world has
/// placed it, and says what the student makes of free text.
pub(crate) fn show_personas(compiler: &mut Compiler<'_>) {
    let catalog = &mut compiler.catalog;
    let shows = |catalog: &sim_core::Catalog, id: usize| {
        let mut slots =
            catalog.questions.iter().flat_map(|it| it.templates(catalog)).flat_map(|it| it.slots());
        slots.any(|(_, field)| field == SlotField::Attribute(id.into()))
    };
    let persona = catalog.attributes.iter().position(|it| it.name == PERSONA);
    if let Some(id) = persona.filter(|&id| !shows(catalog, id)) {
        let pieces = [
            TemplatePiece::Text(" ".into()),
            TemplatePiece::Slot(SlotOwner::Me, SlotField::Attribute(id.into())),
        ];
        catalog.questions.iter_mut().for_each(|kind| kind.persona.0.extend(pieces.clone()));
    }
    for (id, Attribute { name, kind, .. }) in catalog.attributes.iter().enumerate() {
        let seen = match kind.is_free_text() {
            _ if !shows(catalog, id) => continue,
            true => format!("sees none of it, since it has over {} values", AttributeKind::MAX_LEARNED_VALUES),
            false if Some(id) == persona => "reads no text, and learns each one only as a label, from the few answers that the model gives with it".into(),
            false => continue,
        };
        compiler
            .diagnostics
            .note(format!("the model reads each `{name}`; under `hybrid`, the student {seen}"));
    }
}
