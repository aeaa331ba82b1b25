//! Reads an experiment's file, which gives a world, the arms that change it, and the outcomes to
//! measure.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sim_worlds::input_file::{
    AnyValue, Count, FileChecker, LayerBuilder, MAX_NAME, Named, Spanned, Text,
};
use sim_worlds::{LoadError, MAX_TICKS, World, WorldText};
use toml_edit::{DocumentMut, Item, Value};

/// The name and the text of each experiment that is built into the program.
pub const BUILT_IN_EXPERIMENTS: [(&str, &str); 4] = [
    ("cash-transfer", include_str!("../../../experiments/cash-transfer.toml")),
    ("closing-shops", include_str!("../../../experiments/closing-shops.toml")),
    ("correction", include_str!("../../../experiments/correction.toml")),
    ("seeding", include_str!("../../../experiments/seeding.toml")),
];
const MAX_ARMS: usize = 1000;
/// The table of outcomes has these columns, as well as one for each key of the grid.
const COLUMNS: [&str; 9] =
    ["arm", "label", "seed", "outcome", "value", "status", "error", "digest", "run"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExperimentConfig {
    #[serde(rename = "format")]
    _checked_beforehand: Count,
    name: Option<Text>,
    world: Text,
    warm_up: Option<Count>,
    ticks: Option<Count>,
    seeds: Count,
    first_seed: Option<u64>,
    audit_budget: Option<u64>,
    #[serde(default)]
    set: Named<AnyValue>,
    #[serde(default)]
    arms: Named<Named<AnyValue>>,
    #[serde(default)]
    grid: Named<AnyValue>,
    #[serde(default)]
    outcomes: Named<OutcomeConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OutcomeConfig {
    metric: Option<Text>,
    statistic: Option<OutcomeStatistic>,
    from: Option<Count>,
    to: Option<Count>,
}

/// Says how a metric's rows become one number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OutcomeStatistic {
    Last,
    Mean,
    Sum,
    Min,
    Max,
}

/// An outcome, which is one number that is measured in every run.
#[derive(Clone, Debug, Serialize)]
pub struct OutcomeMeasure {
    pub name: String,
    pub metric: String,
    pub statistic: OutcomeStatistic,
    /// Only the rows from tick `from` to tick `to`, both included, count.
    pub from: u32,
    pub to: u32,
}

impl std::fmt::Display for OutcomeMeasure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let statistic = match self.statistic {
            OutcomeStatistic::Last => "last value",
            OutcomeStatistic::Mean => "mean",
            OutcomeStatistic::Sum => "sum",
            OutcomeStatistic::Min => "lowest value",
            OutcomeStatistic::Max => "highest value",
        };
        write!(out, "the {statistic} of {}, from tick {} to {}", self.metric, self.from, self.to)
    }
}

/// One of the file's arms, at one point of its grid.
#[derive(Clone, Debug, Serialize)]
pub struct Arm {
    /// The name of the folder that holds the arm's runs.
    pub folder: String,
    /// The arm's name in the file, which is `None` if the file has only a grid.
    #[serde(rename = "arm")]
    pub name: Option<String>,
    /// Each of the grid's keys is listed with its value.
    pub point: Vec<(String, serde_json::Value)>,
    /// The index of the arm that this one is compared with, which may be itself.
    #[serde(rename = "baseline_index")]
    pub baseline: usize,
}

impl Arm {
    /// Returns the arm's name with its point of the grid, such as "cash, tax = 0.2".
    pub(super) fn label(&self) -> String {
        let point = self.point.iter().map(|(key, value)| format!("{key} = {value}"));
        self.name.iter().cloned().chain(point).collect::<Vec<_>>().join(", ")
    }
}

/// A value that `--set arms.NAME.KEY=VALUE` gives to a key in one arm.
pub struct ArmSetting {
    pub arm: String,
    pub key: String,
    pub value: String,
}

impl ArmSetting {
    pub(super) fn applies_to(&self, arm: &Arm) -> bool {
        arm.name.as_ref() == Some(&self.arm)
    }
}

/// An experiment's file, read and checked. Flags may change its public fields before it is used.
pub struct ExperimentText {
    pub name: String,
    pub(super) warm_up: u32,
    pub(super) first_seed: u64,
    pub seeds: u32,
    /// The tick to stop at. The default is the world's last tick.
    pub ticks: Option<u32>,
    /// Each `hybrid` run may spend this many tokens on audits.
    pub(super) audit_budget: u64,
    /// The world that the arms share. It may be changed before the arms are made.
    pub world: WorldText,
    source: WorldText,
    config: ExperimentConfig,
}

fn has_key(source: &WorldText, key: &str) -> bool {
    source.text().parse::<DocumentMut>().is_ok_and(|document| document.contains_key(key))
}

impl ExperimentText {
    /// Returns whether `name` is a built-in experiment, or a file with an experiment's `world` key.
    pub fn is_named_by(name: &str) -> bool {
        // A pipe can be read only once.
        let can_peek = Path::new(name).is_file() || !Path::new(name).exists();
        let source =
            can_peek.then(|| WorldText::read_or_find("experiment", name, &BUILT_IN_EXPERIMENTS));
        source
            .and_then(Result::ok)
            .is_some_and(|source| has_key(&source, "world") && !has_key(&source, "population"))
    }

    /// Reads `experiment`, which is a path or a built-in name. If it is both, the file is read.
    pub fn read(experiment: &str) -> Result<Self, LoadError> {
        let path = Path::new(experiment);
        let source = WorldText::read_or_find("experiment", experiment, &BUILT_IN_EXPERIMENTS)?;
        let has = |key| has_key(&source, key);
        if !has("world") && (has("population") || has("extends")) {
            return Err(LoadError::new(format!(
                "{experiment} is a world; an experiment is a file of its own, which names its `world`, its `seeds` and its `arms`"
            )));
        }
        let mut checker = FileChecker::new(&source);
        let config = checker.parse::<ExperimentConfig>()?;
        let Some(config) = config.filter(|_| !checker.has_errors()) else {
            return Err(checker.report());
        };
        check(&config, &mut checker);
        let world = checker.read_world(&config.world);
        let Some(world) = world.filter(|_| !checker.has_errors()) else {
            return Err(checker.report());
        };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self {
            name: config.name.as_ref().map_or(stem, Text::to_string),
            warm_up: config.warm_up.as_ref().map_or(0, |count| *count.get_ref()),
            first_seed: config.first_seed.unwrap_or(1),
            seeds: *config.seeds.get_ref(),
            ticks: config.ticks.as_ref().map(|count| *count.get_ref()),
            audit_budget: config.audit_budget.unwrap_or(2000),
            world: world?.changed_by_table(&source, &["set"], &config.set)?,
            source,
            config,
        })
    }

    /// Returns the file's text as it was written.
    pub(super) fn text(&self) -> &str {
        self.source.text()
    }

    /// Makes every arm at every point of the grid, each with its world.
    pub(super) fn arms(&self) -> Result<Vec<(Arm, WorldText)>, LoadError> {
        let points = self.points()?;
        let mut arms = Vec::new();
        let mut worlds = Vec::new();
        for (name, changes) in &self.config.arms {
            let world = self.world.clone().changed_by_table(
                &self.source,
                &["arms", name.get_ref()],
                changes,
            )?;
            worlds.push((Some(name.to_string()), world));
        }
        if worlds.is_empty() {
            worlds.push((None, self.world.clone()));
        }
        for (point, number) in points.iter().zip(1..) {
            let baseline = if worlds.len() > 1 { arms.len() } else { 0 };
            for (arm, world) in &worlds {
                let stem = arm.as_deref().unwrap_or("point");
                let folder =
                    if point.is_empty() { stem.into() } else { format!("{stem}-{number}") };
                let world = self.at_point(world, point)?;
                let point =
                    point.iter().map(|(key, value)| (key.clone(), to_json(value))).collect();
                arms.push((Arm { folder, name: arm.clone(), point, baseline }, world));
            }
        }
        match arms.len() {
            2.. => Ok(arms),
            _ => Err(FileChecker::new(&self.source)
                .fail(None, "an experiment needs two [arms], or a [grid] with two values")),
        }
    }

    /// Returns the keys that a flag set for all the arms, but that have another value in this arm's
    /// `world`.
    pub(super) fn overridden(&self, world: &WorldText) -> Vec<String> {
        self.world
            .keys_set_by_flags()
            .filter(|key| world.value_at(key) != self.world.value_at(key))
            .map(|key| key.join("."))
            .collect()
    }

    /// Returns the outcomes to measure. If the file lists none, they are the last values of the
    /// metrics that all the arms have.
    pub(super) fn outcomes(
        &self,
        arms: &[&World],
        ticks: u32,
    ) -> Result<Vec<OutcomeMeasure>, LoadError> {
        let mut checker = FileChecker::new(&self.source);
        let first_tick = self.warm_up + 1;
        let last_value = |name: &String| OutcomeMeasure {
            name: name.clone(),
            metric: name.clone(),
            statistic: OutcomeStatistic::Last,
            from: first_tick,
            to: ticks,
        };
        let mut shared: Vec<&String> =
            arms.iter().take(1).flat_map(|world| &world.catalog.metrics).collect();
        shared.retain(|name| arms.iter().all(|world| world.catalog.metrics.contains(name)));
        let outcome = |(name, config): (&Text, &OutcomeConfig)| {
            let metric = config.metric.as_ref().unwrap_or(name);
            checker.require_known("metric", metric, shared.iter().map(|name| name.as_str()));
            let mut tick = |given: &Option<Count>, default, min| {
                let Some(given) = given else { return default };
                let message =
                    format!("this must be from {min} to {ticks}, the experiment's last tick");
                checker.require((min..=ticks).contains(given.get_ref()), given.span(), message);
                *given.get_ref()
            };
            let from = tick(&config.from, first_tick, 0);
            let to = tick(&config.to, ticks, from);
            let statistic = config.statistic.unwrap_or(OutcomeStatistic::Last);
            OutcomeMeasure {
                name: name.to_string(),
                metric: metric.to_string(),
                statistic,
                from,
                to,
            }
        };
        let mut outcomes: Vec<_> = self.config.outcomes.iter().map(outcome).collect();
        if outcomes.is_empty() {
            outcomes.extend(shared.into_iter().map(last_value));
        }
        let message = "the world has no metric to measure; add one as [set.metrics.NAME]";
        checker.require(!outcomes.is_empty(), self.config.world.span(), message);
        checker.finish().map(|_| outcomes)
    }

    /// Returns every combination of the grid's values. With no grid, there is one empty
    /// combination.
    fn points(&self) -> Result<Vec<Vec<(String, Value)>>, LoadError> {
        /// Collects each dotted key under `item` with its list of values, or with `None` if it has
        /// no list.
        fn collect_lists(key: String, item: &Item, found: &mut Vec<(String, Option<Vec<Value>>)>) {
            match item.as_table_like() {
                Some(table) => table
                    .iter()
                    .for_each(|(part, child)| collect_lists(format!("{key}.{part}"), child, found)),
                None => {
                    found.push((key, item.as_array().map(|array| array.iter().cloned().collect())))
                }
            }
        }
        let document = self.source.document()?;
        let mut points = vec![Vec::new()];
        for name in self.config.grid.keys() {
            let refuse =
                |message: String| FileChecker::new(&self.source).fail(Some(name.span()), &message);
            let mut found = Vec::new();
            collect_lists(name.to_string(), &document["grid"][name.get_ref()], &mut found);
            for (key, values) in found {
                let values = values.filter(|values| !values.is_empty());
                let values =
                    values.ok_or_else(|| refuse(format!("`{key}` needs a list of values")))?;
                if points.len() * values.len() * self.config.arms.len().max(1) > MAX_ARMS {
                    return Err(refuse(format!("with this, there are over {MAX_ARMS} arms")));
                } else if COLUMNS.contains(&&*key.to_lowercase()) {
                    return Err(refuse(format!(
                        "the table has a column `{key}` already; write params.{key}"
                    )));
                }
                let with = |point: &Vec<_>, value: &Value| {
                    [point.clone(), vec![(key.clone(), value.clone())]].concat()
                };
                points = points
                    .iter()
                    .flat_map(|point| values.iter().map(|value| with(point, value)))
                    .collect();
            }
        }
        Ok(points)
    }

    /// Returns a copy of an arm's `world` with the values of one point of the grid.
    fn at_point(
        &self,
        world: &WorldText,
        point: &[(String, Value)],
    ) -> Result<WorldText, LoadError> {
        let mut layer = LayerBuilder::new(world)?;
        for (key, value) in point {
            let problem = match layer.set(key, value) {
                Ok(path) if world.value_at(&path) == self.world.value_at(&path) => continue,
                Ok(_) => "an arm sets it too, and the grid would undo that".into(),
                Err(problem) => problem,
            };
            let written = self.config.grid.keys().find(|name| key.starts_with(name.get_ref()));
            let message = format!("cannot set `{key}`: {problem}");
            return Err(FileChecker::new(&self.source).fail(written.map(Spanned::span), &message));
        }
        let origin = format!("a point of the grid in {}", self.source.origin());
        Ok(layer.finish(origin, &self.source))
    }
}

/// Reports counts that are out of range, and arm names that cannot be folder names.
fn check(config: &ExperimentConfig, checker: &mut FileChecker<'_>) {
    let counts = [(&config.warm_up, 0), (&config.ticks, 1), (&Some(config.seeds.clone()), 1)];
    for (count, min) in counts.into_iter().filter_map(|(count, min)| Some((count.as_ref()?, min))) {
        let message = format!("this must be from {min} to {MAX_TICKS}");
        checker.require((min..=MAX_TICKS).contains(count.get_ref()), count.span(), message);
    }
    if let Some((extra, _)) = config.arms.get_index(MAX_ARMS) {
        checker.error(extra.span(), format!("there may be {MAX_ARMS} arms at most"));
    }
    let mut folders = std::collections::HashSet::new();
    for name in config.arms.keys() {
        let text = name.get_ref();
        let is_name = (1..=MAX_NAME).contains(&text.len())
            && text.starts_with(char::is_alphanumeric)
            && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        let message =
            format!("an arm's name is its folder's: up to {MAX_NAME} letters, digits, `_` and `-`");
        checker.require(is_name, name.span(), message);
        let message = "another arm's name differs from this only in case, which some disks ignore";
        checker.require(folders.insert(text.to_lowercase()), name.span(), message);
    }
}

fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Integer(number) => (*number.value()).into(),
        Value::Float(number) => (*number.value()).into(),
        Value::Boolean(truth) => (*truth.value()).into(),
        Value::String(text) => text.value().as_str().into(),
        other => other.to_string().trim().into(),
    }
}
