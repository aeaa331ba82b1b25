//! Declares a world's kinds of place, their attributes and stats, and the anchors, before any
//! expression that can use them is compiled.

use std::sync::Arc;

use indexmap::IndexSet;
use sim_core::{Attribute, AttributeKind, PlaceCatalog};
use sim_import::wording::{counted, find, listed, quoted};
use sim_import::{Sheet, SheetColumn, SheetColumnKind, column_name};
use xxhash_rust::xxh3::xxh3_64;

use super::listed::{ListedPlaces, numbers};
use crate::compile::Compiler;
use crate::config::{PlacesConfig, Text, WorldConfig};
use crate::expr::{PlaceNames, SymbolTable};
use crate::mechanisms::stats::bounds;
use crate::population::attributes::{
    AttributeDistribution, AttributeSampler, AttributeSpec, MAX_ATTRIBUTE, distribution,
};
use crate::population::extra_attributes::attribute_kind;
use crate::population::names::distinct;
use crate::space::{Anchor, Routes};

/// The words that an anchor cannot be called, since names of the language start with them.
const RESERVED: [&str; 17] = [
    "here", "place", "other", "tie", "ties", "network", "job", "family", "society", "stocks",
    "metrics", "treated", "post", "feed", "deduced", "everyone", "group",
];

/// What is known of a world's places before any expression is compiled.
pub(crate) struct DeclaredPlaces {
    pub(super) listed: ListedPlaces,
    /// Each listed place's kind and name.
    pub(super) labels: Vec<[u32; 2]>,
    /// The listed places' capacities, and their values of each attribute and stat. A gap is NaN.
    pub(super) capacities: Vec<f64>,
    pub(super) attributes: Vec<Vec<f64>>,
    pub(super) stats: Vec<Vec<f64>>,
    pub(super) sampler: AttributeSampler,
    /// The catalog's names, which are quick to search here.
    pub(super) names: IndexSet<String>,
    pub(super) routes: Option<(Sheet, Arc<Routes>)>,
    pub(super) anchor_kinds: Vec<Option<u32>>,
    pub(super) has_capacities: bool,
}

impl DeclaredPlaces {
    pub(crate) fn new(
        compiler: &mut Compiler<'_>,
        world: &WorldConfig,
        config: &PlacesConfig,
    ) -> Self {
        let listed = ListedPlaces::read(compiler, config);
        let (names, kinds, labels) = declare_names(compiler, world, config, &listed);
        let mut column = |name: &str, range| {
            numbers(&listed.sheet, name, range, true).unwrap_or_else(|problem| {
                listed.report(compiler, &problem);
                vec![f64::NAN; listed.sheet.len()]
            })
        };
        let capacities = column("capacity", [0.0, 1e9]);
        let stats = config.stats.iter().map(|(name, stat)| {
            column(
                &column_name(name.get_ref()),
                [stat.min.unwrap_or(-MAX_ATTRIBUTE), stat.max.unwrap_or(MAX_ATTRIBUTE)],
            )
        });
        let stats = stats.collect();
        let (specs, attributes): (Vec<_>, _) =
            declare_attributes(compiler, config, &listed).into_iter().unzip();
        let attribute = |spec: &AttributeSpec| Attribute {
            name: spec.name.clone(),
            kind: spec.kind.clone(),
            changes: false,
            has_gaps: spec.has_gaps(),
        };
        let catalog = PlaceCatalog {
            names: names.iter().cloned().collect(),
            kinds,
            anchors: declare_anchors(compiler, config),
            attributes: specs.iter().map(attribute).collect(),
            stats: config.stats.iter().map(|(name, stat)| bounds(compiler, name, stat)).collect(),
            is_geographic: listed.is_geographic,
        };
        let anchors = config.anchors.get_ref().values().take(Anchor::CAPACITY - 1);
        let anchor_kinds =
            anchors.map(|anchor| find_kind(compiler, &catalog, anchor.kind.as_ref()?));
        let anchor_kinds: Vec<_> = [None].into_iter().chain(anchor_kinds).collect();
        let has_capacities = capacities.iter().any(|capacity| !capacity.is_nan())
            || config.kinds.values().any(|kind| kind.capacity.is_some());
        compiler.names.add_places(PlaceNames {
            catalog: catalog.clone(),
            anchor_kinds: anchor_kinds.clone(),
            has_capacities,
        });
        compiler.catalog.layouts.insert("places", layout(&catalog, &listed));
        compiler.catalog.places = Some(catalog);
        Self {
            routes: listed.routes(compiler, config),
            sampler: AttributeSampler::independent(specs),
            listed,
            labels,
            capacities,
            attributes,
            stats,
            names,
            anchor_kinds,
            has_capacities,
        }
    }
}

/// Finds a kind of place by its name.
pub(crate) fn find_kind(
    compiler: &mut Compiler<'_>,
    catalog: &PlaceCatalog,
    name: &Text,
) -> Option<u32> {
    let found =
        find("kind of place", name.get_ref(), catalog.kind_names().iter().map(String::as_str));
    // A file that cannot be read may have had the kind.
    let report = |problem| {
        _ = compiler.diagnostics.require(compiler.diagnostics.lacks_file(), name.span(), problem)
    };
    found.map(|index| index as u32 + 1).map_err(report).ok()
}

/// Returns the catalog's names, the number of kinds, and each listed place's kind and name.
fn declare_names(
    compiler: &mut Compiler<'_>,
    world: &WorldConfig,
    config: &PlacesConfig,
    places: &ListedPlaces,
) -> (IndexSet<String>, usize, Vec<[u32; 2]>) {
    let sheet = &places.sheet;
    let mut names = IndexSet::from(["none".to_owned()]);
    names.extend(compiler.entries(&config.kinds).into_iter().map(|(name, _)| name.to_string()));
    let text = |column: &str, row| sheet.column(column)?.text(row).filter(|text| text != "none");
    // Without a column of kinds, the places are of the first kind that is not generated.
    let ungenerated = config
        .kinds
        .iter()
        .find(|(_, kind)| kind.count.is_none())
        .filter(|_| sheet.column("kind").is_none());
    let default_kind = ungenerated.map_or("place", |(name, _)| name.get_ref());
    let mut index = |text: String| names.insert_full(text).0 as u32;
    let kinds: Vec<u32> = (0..sheet.len())
        .map(|row| index(text("kind", row).unwrap_or(default_kind.into())))
        .collect();
    let kind_count = names.len() - 1;
    let mut index = |text: String| names.insert_full(text).0 as u32;
    let labels: Vec<_> = kinds
        .iter()
        .enumerate()
        .map(|(row, &kind)| [kind, text("name", row).map_or(kind, &mut index)])
        .collect();
    for list in config.kinds.values().filter_map(|kind| kind.names.as_ref()) {
        names.extend(distinct(compiler, list));
    }
    if config
        .anchors
        .get_ref()
        .values()
        .any(|anchor| anchor.shared_by.as_ref().is_some_and(|by| by.get_ref() == "employer"))
    {
        names.extend(
            world.work.iter().flat_map(|work| work.employers.get_ref().keys()).map(Text::to_string),
        );
    }
    if config.file.is_some() && !sheet.is_empty() {
        let count = |kind: u32| kinds.iter().filter(|&&own| own == kind).count();
        let by_kind = (1..=kind_count.min(20) as u32)
            .filter(|&kind| count(kind) > 0)
            .map(|kind| format!("{} {}", count(kind), quoted(&names[kind as usize])));
        let positions = match (&places.positions, places.is_geographic) {
            (None, _) => "it has no positions, so they are drawn at random",
            (_, true) => "distances are in kilometres",
            (_, false) => "distances are in the units of its positions",
        };
        compiler.diagnostics.note(format!(
            "{}: {} ({}); {positions}",
            places.origin,
            counted(sheet.len(), "place"),
            listed(by_kind, 8)
        ));
    }
    (names, kind_count, labels)
}

/// Returns the attributes that the world declares and then the table's other columns, each with the
/// listed places' values.
fn declare_attributes(
    compiler: &mut Compiler<'_>,
    config: &PlacesConfig,
    listed: &ListedPlaces,
) -> Vec<(AttributeSpec, Vec<f64>)> {
    let sheet = &listed.sheet;
    let mut taken: Vec<String> = SymbolTable::PLACE_WORDS.map(String::from).into();
    let stats = compiler.entries(&config.stats).into_iter().map(|(name, _)| name);
    for name in compiler.entries(&config.attributes).into_iter().map(|(name, _)| name).chain(stats)
    {
        let column = column_name(name.get_ref());
        compiler.diagnostics.require(
            !taken.contains(&column),
            name.span(),
            format!("every place has `{name}` already"),
        );
        taken.push(column);
    }
    let mut attributes = Vec::new();
    for (name, attribute) in &config.attributes {
        let (mut kind, distribution) = distribution(compiler, name, attribute);
        let column = column_name(name.get_ref());
        let values = match &kind {
            AttributeKind::Category(known) => {
                let mut all: IndexSet<String> = known.iter().cloned().collect();
                let text = |row| sheet.column(&column)?.text(row);
                let values = (0..sheet.len())
                    .map(|row| text(row).map_or(f64::NAN, |text| all.insert_full(text).0 as f64))
                    .collect();
                kind = AttributeKind::Category(all.into_iter().collect());
                Ok(values)
            }
            _ => numbers(sheet, &column, [-MAX_ATTRIBUTE, MAX_ATTRIBUTE], true),
        };
        let values: Vec<f64> = values
            .map_err(|problem| listed.report(compiler, &problem))
            .unwrap_or(vec![f64::NAN; sheet.len()]);
        if let AttributeKind::Number { integer, .. } = &mut kind {
            *integer &= values.iter().all(|value| value.is_nan() || value.fract() == 0.0);
        }
        attributes.push((AttributeSpec { name: name.to_string(), kind, distribution }, values));
    }
    let is_declared = |column: &&SheetColumn| {
        taken[SymbolTable::PLACE_WORDS.len()..].contains(&column.name)
            || listed.own_columns.contains(&&*column.name)
    };
    for column in sheet
        .columns
        .iter()
        .filter(|column| !is_declared(column) && column.given().next().is_some())
    {
        let mut name = column.name.clone();
        while taken.contains(&name) || name != column.name && sheet.column(&name).is_some() {
            name.insert_str(0, "file_");
        }
        let distribution = AttributeDistribution::Gaps;
        let kind = match &column.kind {
            SheetColumnKind::Text(texts) => AttributeKind::Category(texts.clone()),
            _ => attribute_kind(column, &distribution),
        };
        attributes.push((AttributeSpec { name, kind, distribution }, column.values.clone()));
    }
    let warnings = sheet.columns.iter().flat_map(|column| &column.remarks.warnings);
    compiler
        .diagnostics
        .remarks
        .warnings
        .extend(warnings.map(|warning| format!("{}: {warning}", listed.origin)));
    attributes
}

/// Checks the anchors' names, and returns them after "here".
fn declare_anchors(compiler: &mut Compiler<'_>, config: &PlacesConfig) -> Vec<String> {
    let anchors = compiler.entries(config.anchors.get_ref());
    let message = format!(
        "there must be from 1 to {} anchors, such as `anchors.home.kind = \"house\"`",
        Anchor::CAPACITY - 1
    );
    compiler.diagnostics.require(
        (1..Anchor::CAPACITY).contains(&anchors.len()),
        config.anchors.span(),
        message,
    );
    let mut names = vec!["here".to_owned()];
    for (name, _) in anchors.into_iter().take(Anchor::CAPACITY - 1) {
        compiler.diagnostics.require(
            !RESERVED.contains(&&**name.get_ref()),
            name.span(),
            format!("`{name}` is a reserved word"),
        );
        names.push(name.to_string());
    }
    compiler.names.columns.extend(names.iter().map(|name| format!("place_{name}")));
    names
}

/// Describes all that gives the numbers in a snapshot's places their meaning.
fn layout(catalog: &PlaceCatalog, listed: &ListedPlaces) -> Vec<String> {
    let values = |attribute: &Attribute| match &attribute.kind {
        AttributeKind::Category(values) => values.join("\n"),
        _ => String::new(),
    };
    let attributes = catalog
        .attributes
        .iter()
        .map(|attribute| format!("{} {}", attribute.name, values(attribute)));
    let stats = catalog.stats.iter().map(|stat| stat.name.clone());
    let positions =
        listed.positions.iter().flatten().flatten().flat_map(|value| value.to_le_bytes());
    let listed = format!(
        "{} {} {}",
        catalog.kinds,
        listed.sheet.len(),
        xxh3_64(&positions.collect::<Vec<_>>())
    );
    [catalog.names.join("\n"), catalog.anchors.join(" "), listed]
        .into_iter()
        .chain(attributes)
        .chain(stats)
        .collect()
}
