//! An experiment's file: a world, the arms that change it, and what is measured.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sim_worlds::input_file::{
    AnyValue, Count, FileChecker, LayerBuilder, MAX_NAME, Named, Spanned, Text,
};
use sim_worlds::{LoadError, MAX_TICKS, World, WorldText};
use toml_edit::{DocumentMut, Item, Value};

/// The experiments in the binary, by name.
pub const BUILT_IN_EXPERIMENTS: [(&str, &str); 2] = [
    ("cash-transfer", include_str!("../../../experiments/cash-transfer.toml")),
    ("correction", include_str!("../../../experiments/correction.toml")),
];
const MAX_ARMS: usize = 1000;
/// The table of outcomes has these besides the grid's keys.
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

/// How a metric's rows become one number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OutcomeStatistic {
    Last,
    Mean,
    Sum,
    Min,
    Max,
}

#[derive(Clone, Debug, Serialize)]
pub struct OutcomeMeasure {
    pub name: String,
    pub metric: String,
    pub statistic: OutcomeStatistic,
    /// The first and the last tick whose rows count.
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
    /// Its folder's.
    #[serde(rename = "folder")]
    pub name: String,
    /// In the file, if that has arms.
    pub arm: Option<String>,
    /// Each of the grid's keys, with its value.
    pub point: Vec<(String, serde_json::Value)>,
    /// The place of the arm that it is compared with, which may be itself.
    #[serde(rename = "baseline_index")]
    pub baseline: usize,
}

impl Arm {
    /// Such as "cash, tax = 0.2".
    pub fn label(&self) -> String {
        let point = self.point.iter().map(|(key, value)| format!("{key} = {value}"));
        self.arm.iter().cloned().chain(point).collect::<Vec<_>>().join(", ")
    }
}

pub struct ExperimentText {
    pub name: String,
    pub warm_up: u32,
    pub first_seed: u64,
    pub seeds: u32,
    /// The tick to stop at, if not the world's last.
    pub ticks: Option<u32>,
    /// For each `hybrid` run.
    pub audit_budget: u64,
    /// What the arms share. It may be changed before they are made.
    pub world: WorldText,
    source: WorldText,
    file: ExperimentConfig,
}

impl ExperimentText {
    /// `experiment` is a path or a built-in name. A file wins over a name.
    pub fn read(experiment: &str) -> Result<Self, LoadError> {
        let path = Path::new(experiment);
        let source = WorldText::read_or_find("experiment", experiment, &BUILT_IN_EXPERIMENTS)?;
        let has = |key| source.text().parse::<DocumentMut>().is_ok_and(|it| it.contains_key(key));
        if !has("world") && (has("population") || has("extends")) {
            return Err(LoadError::new(format!(
                "{experiment} is a world; an experiment is a file of its own, which names its `world`, its `seeds` and its `arms`"
            )));
        }
        let mut checker = FileChecker::new(&source);
        let file = checker.parse::<ExperimentConfig>()?;
        let Some(file) = file.filter(|_| !checker.has_errors()) else {
            return Err(checker.report());
        };
        check(&file, &mut checker);
        let world = checker.read_world(&file.world);
        let Some(world) = world.filter(|_| !checker.has_errors()) else {
            return Err(checker.report());
        };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self {
            name: file.name.as_ref().map_or(stem, Text::to_string),
            warm_up: file.warm_up.as_ref().map_or(0, |it| *it.get_ref()),
            first_seed: file.first_seed.unwrap_or(1),
            seeds: *file.seeds.get_ref(),
            ticks: file.ticks.as_ref().map(|it| *it.get_ref()),
            audit_budget: file.audit_budget.unwrap_or(2000),
            world: world?.changed_by_table(&source, &["set"], &file.set)?,
            source,
            file,
        })
    }

    /// As it was written.
    pub fn text(&self) -> &str {
        self.source.text()
    }

    /// Each with its world.
    pub fn arms(&self) -> Result<Vec<(Arm, WorldText)>, LoadError> {
        let (points, mut all) = (self.points()?, Vec::new());
        let mut worlds = Vec::new();
        for (name, changes) in &self.file.arms {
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
            let baseline = if worlds.len() > 1 { all.len() } else { 0 };
            for (arm, world) in &worlds {
                let stem = arm.as_deref().unwrap_or("point");
                let name = if point.is_empty() { stem.into() } else { format!("{stem}-{number}") };
                let world = self.at_point(world, point)?;
                let point = point.iter().map(|(key, value)| (key.clone(), json(value))).collect();
                all.push((Arm { name, arm: arm.clone(), point, baseline }, world));
            }
        }
        match all.len() {
            2.. => Ok(all),
            _ => Err(FileChecker::new(&self.source)
                .fail(None, "an experiment needs two [arms], or a [grid] with two values")),
        }
    }

    /// The keys that a flag set for all the arms, and that this arm's `world` has otherwise.
    pub fn overridden(&self, world: &WorldText) -> Vec<String> {
        self.world
            .keys_set_by_flags()
            .filter(|key| world.value_at(key) != self.world.value_at(key))
            .map(|key| key.join("."))
            .collect()
    }

    /// Without any in the file, they are the last values of the metrics that all the arms have.
    pub fn outcomes(&self, arms: &[&World], ticks: u32) -> Result<Vec<OutcomeMeasure>, LoadError> {
        let (mut checker, first) = (FileChecker::new(&self.source), self.warm_up + 1);
        let whole = |name: &String| OutcomeMeasure {
            name: name.clone(),
            metric: name.clone(),
            statistic: OutcomeStatistic::Last,
            from: first,
            to: ticks,
        };
        let mut shared: Vec<&String> =
            arms.iter().take(1).flat_map(|it| &it.catalog.metrics).collect();
        shared.retain(|name| arms.iter().all(|it| it.catalog.metrics.contains(name)));
        let outcome = |(name, file): (&Text, &OutcomeConfig)| {
            let metric = file.metric.as_ref().unwrap_or(name);
            checker.require_known("metric", metric, shared.iter().map(|name| name.as_str()));
            let mut tick = |given: &Option<Count>, usual, least| {
                let Some(given) = given else { return usual };
                let message =
                    format!("this must be from {least} to {ticks}, the experiment's last tick");
                checker.require((least..=ticks).contains(given.get_ref()), given.span(), message);
                *given.get_ref()
            };
            let from = tick(&file.from, first, 0);
            let (to, statistic) =
                (tick(&file.to, ticks, from), file.statistic.unwrap_or(OutcomeStatistic::Last));
            OutcomeMeasure {
                name: name.to_string(),
                metric: metric.to_string(),
                statistic,
                from,
                to,
            }
        };
        let mut outcomes: Vec<_> = self.file.outcomes.iter().map(outcome).collect();
        if outcomes.is_empty() {
            outcomes.extend(shared.into_iter().map(whole));
        }
        let message = "the world has no metric to measure; add one as [set.metrics.NAME]";
        checker.require(!outcomes.is_empty(), self.file.world.span(), message);
        checker.finish().map(|_| outcomes)
    }

    /// Every combination of the grid's values. With no grid there is one, which is empty.
    fn points(&self) -> Result<Vec<Vec<(String, Value)>>, LoadError> {
        fn lists(key: String, item: &Item, found: &mut Vec<(String, Option<Vec<Value>>)>) {
            match item.as_table_like() {
                Some(table) => {
                    table.iter().for_each(|(part, it)| lists(format!("{key}.{part}"), it, found))
                }
                None => found.push((key, item.as_array().map(|it| it.iter().cloned().collect()))),
            }
        }
        let (document, mut points) = (self.source.document()?, vec![Vec::new()]);
        for name in self.file.grid.keys() {
            let refuse =
                |message: String| FileChecker::new(&self.source).fail(Some(name.span()), &message);
            let mut found = Vec::new();
            lists(name.to_string(), &document["grid"][name.get_ref()], &mut found);
            for (key, values) in found {
                let values = values.filter(|it| !it.is_empty());
                let values =
                    values.ok_or_else(|| refuse(format!("`{key}` needs a list of values")))?;
                if points.len() * values.len() * self.file.arms.len().max(1) > MAX_ARMS {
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
                    .flat_map(|point| values.iter().map(|it| with(point, it)))
                    .collect();
            }
        }
        Ok(points)
    }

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
            let written = self.file.grid.keys().find(|name| key.starts_with(name.get_ref()));
            let message = format!("cannot set `{key}`: {problem}");
            return Err(FileChecker::new(&self.source).fail(written.map(Spanned::span), &message));
        }
        let origin = format!("a point of the grid in {}", self.source.origin());
        Ok(layer.finish(origin, &self.source))
    }
}

fn check(file: &ExperimentConfig, checker: &mut FileChecker<'_>) {
    let counts = [(&file.warm_up, 0), (&file.ticks, 1), (&Some(file.seeds.clone()), 1)];
    for (count, least) in
        counts.into_iter().filter_map(|(count, least)| Some((count.as_ref()?, least)))
    {
        let message = format!("this must be from {least} to {MAX_TICKS}");
        checker.require((least..=MAX_TICKS).contains(count.get_ref()), count.span(), message);
    }
    if let Some((extra, _)) = file.arms.get_index(MAX_ARMS) {
        checker.error(extra.span(), format!("there may be {MAX_ARMS} arms at most"));
    }
    let mut folders = std::collections::HashSet::new();
    for name in file.arms.keys() {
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

fn json(value: &Value) -> serde_json::Value {
    match value {
        Value::Integer(number) => (*number.value()).into(),
        Value::Float(number) => (*number.value()).into(),
        Value::Boolean(truth) => (*truth.value()).into(),
        Value::String(text) => text.value().as_str().into(),
        other => other.to_string().trim().into(),
    }
}
