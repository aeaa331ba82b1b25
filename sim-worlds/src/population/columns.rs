//! Binds each column of a people file to one of the world's attributes, to a stat's starting value,
//! or to a new attribute.

use std::collections::HashMap;
use std::sync::Arc;

use sim_core::{Attribute, AttributeKind};
use sim_import::wording::{closest, listed, quoted};
use sim_import::{Sheet, SheetColumn, SheetColumnKind, column_name};

use super::attributes::{AttributeDistribution, AttributeSpec, MAX_ATTRIBUTE};
use super::file_report::{ColumnReport, FileReport};
use super::input_files::LoadedFile;
use super::recode::recoded;
use super::supplied_agents::SuppliedAgents;
use crate::compile::Compiler;
use crate::config::{FEED_STATS, WorldConfig};

/// The words that can stand for values of a normal attribute. The levels are one standard deviation
/// apart.
const LEVELS: [&[&str]; 5] =
    [&["very low"], &["low"], &["medium", "moderate", "average"], &["high"], &["very high"]];
/// A column is checked for being on another scale only if it has at least this many values.
const MIN_VALUES_FOR_SCALE_CHECK: usize = 30;
/// A column may be on another scale if its mean is over this many standard deviations from the
/// world's.
const MAX_MEAN_SHIFT: f64 = 0.75;
/// A value is refused if it is over this many standard deviations from the world's mean, on a side
/// that has no bound.
const MAX_DEVIATIONS: f64 = 10.0;

/// Adds the values of the columns that the world knows to `supplied`. Returns the other columns,
/// each with a value for every supplied agent, and the report of the file.
pub(crate) fn bind(
    compiler: &mut Compiler<'_>,
    world: &WorldConfig,
    people: &LoadedFile<Arc<Sheet>>,
    specs: &mut [AttributeSpec],
    supplied: &mut SuppliedAgents,
) -> (Vec<SheetColumn>, FileReport) {
    let sheet = &*people.contents;
    let mut extra_columns = Vec::new();
    let recoded = recoded(compiler, &world.population, sheet, specs);
    let mut binding = ColumnBinding {
        sheet,
        recoded,
        is_first_format: compiler.is_first_format(),
        warnings: Vec::new(),
    };
    let names: Vec<String> = specs.iter().map(|spec| column_name(&spec.name)).collect();
    let absent = || names.iter().map(String::as_str).filter(|name| sheet.column(name).is_none());
    // These blocks declare their names later.
    let taken = world.cues.keys().chain(world.choices.keys());
    let taken = taken.chain(world.games.keys()).chain(world.claims.keys());
    let taken = taken.chain(world.steering.keys()).chain(world.base_rates.keys());
    let mut taken: Vec<String> = taken.map(|name| name.get_ref().to_lowercase()).collect();
    taken.extend(world.feed.iter().flat_map(|_| FEED_STATS).map(String::from));
    let mut reports = Vec::new();
    for column in &sheet.columns {
        let name = &column.name;
        let count = column.given().count();
        let mut report = ColumnReport {
            name: name.clone(),
            renamed_from: None,
            is_declared: true,
            kind: column.kind.clone(),
            gaps: sheet.len() - count,
            remarks: column.remarks.clone(),
        };
        let stat = world
            .stats
            .iter()
            .enumerate()
            .find(|(_, (key, _))| column_name(key.get_ref()) == *name);
        let bound = if name == "name" {
            report.gaps *= usize::from(count > 0);
            Ok(())
        } else if let Some(index) = names.iter().position(|known| known == name) {
            let values = binding.attribute(column, &mut specs[index]);
            values.map(|values| {
                supplied.attributes.push((index, supplied.spread(values.into_iter())))
            })
        } else if let Some((index, (_, stat))) = stat {
            let range = [stat.min.unwrap_or(-MAX_ATTRIBUTE), stat.max.unwrap_or(MAX_ATTRIBUTE)];
            let values = binding
                .numbers(column, None)
                .and_then(|values| binding.check_range(column, values, range));
            values.map(|values| supplied.stats.push((index, supplied.spread(values.into_iter()))))
        } else if count > 0 || !(binding.is_first_format || name == Attribute::PERSONA) {
            let mut name = name.clone();
            while taken.contains(&name)
                || compiler.names.name_conflict(&name).is_some()
                || name != column.name && sheet.column(&name).is_some()
            {
                name.insert_str(0, "file_");
            }
            report.renamed_from = Some(column.name.clone()).filter(|original| *original != name);
            report.name.clone_from(&name);
            report.is_declared = false;
            if let Some(similar) = closest(&name, absent())
                .filter(|similar| strsim::damerau_levenshtein(similar, &name) * 4 <= similar.len())
                .or_else(|| absent().find(|similar| name.ends_with(&format!("_{similar}"))))
            {
                binding.warnings.push(format!(
                    "the column `{name}` is not the world's `{similar}`; if it should be, set \
                     `population.columns.{similar} = \"{name}\"`"
                ));
            }
            // A column of nothing but gaps has no texts to compare with.
            let kind = if count == 0 { SheetColumnKind::Number } else { column.kind.clone() };
            let values =
                binding.check_range(column, column.values.clone(), [-MAX_ATTRIBUTE, MAX_ATTRIBUTE]);
            values.map(|values| {
                extra_columns.push(SheetColumn::new(
                    &name,
                    kind,
                    supplied.spread(values.into_iter()),
                ))
            })
        } else {
            continue;
        };
        match bound {
            Ok(()) => reports.push(report),
            Err(problem) => {
                compiler.diagnostics.error_elsewhere(format!("{}: {problem}", people.path))
            }
        }
    }
    let remarks = &mut compiler.diagnostics.remarks;
    remarks
        .warnings
        .extend(binding.warnings.iter().map(|warning| format!("{}: {warning}", people.path)));
    let is_nameless = sheet.column("name").is_none_or(|names| names.given().next().is_none());
    let report = FileReport {
        path: people.path.clone(),
        rows: sheet.len(),
        lacking: is_nameless
            .then_some("name")
            .into_iter()
            .chain(absent())
            .map(String::from)
            .collect(),
        columns: reports,
        notes_before: remarks.notes.len(),
    };
    (extra_columns, report)
}

/// Converts the columns of one file, and collects the warnings about them.
struct ColumnBinding<'a> {
    sheet: &'a Sheet,
    /// Each recoded attribute's name, with a text of the file in lower case and the index of its
    /// value.
    recoded: Vec<(String, String, usize)>,
    is_first_format: bool,
    warnings: Vec<String>,
}

impl ColumnBinding<'_> {
    /// Describes a cell and its text, for a message.
    fn describe_cell(&self, column: &SheetColumn, row: usize) -> String {
        format!(
            "{} has {}",
            self.sheet.place(row, column),
            quoted(&column.text(row).unwrap_or_default())
        )
    }

    /// Converts a column to the values of a declared attribute.
    fn attribute(
        &mut self,
        column: &SheetColumn,
        spec: &mut AttributeSpec,
    ) -> Result<Vec<f64>, String> {
        let AttributeKind::Number { integer, min, max, .. } = spec.kind else {
            return Ok(self.category(column, spec));
        };
        let mut values = self.check_range(column, self.numbers(column, Some(spec))?, [min, max])?;
        self.refuse_outliers(column, &values, spec)?;
        if let Some(row) = values.iter().position(|value| integer && value.fract().abs() > 0.0) {
            self.warnings.push(format!(
                "{}, and the world's is whole, so the column is rounded",
                self.describe_cell(column, row)
            ));
            values.iter_mut().for_each(|value| *value = value.round());
        }
        if let AttributeDistribution::Uniform { min, max, .. } = spec.distribution
            && let Some(row) = values.iter().position(|&value| value < min || value > max)
        {
            self.warnings.push(format!(
                "{}, where the world samples from {min} to {max}; it is kept, unless \
                 `population.missing` lists it",
                self.describe_cell(column, row)
            ));
        }
        let present = || values.iter().filter(|value| !value.is_nan());
        let column_mean = present().sum::<f64>() / present().count() as f64;
        if let AttributeDistribution::Normal { mean, sd, .. } = spec.distribution
            && present().count() >= MIN_VALUES_FOR_SCALE_CHECK
            && (column_mean - mean).abs() > MAX_MEAN_SHIFT * sd
        {
            self.warnings.push(format!(
                "`{}` has a mean of {column_mean:.2}, where the world's rules are written for {mean} with a \
                 standard deviation of {sd}; if it is on another scale, rescale it",
                spec.name
            ));
        }
        Ok(values)
    }

    /// Fails if a value is so far from what the world samples that it must be a typo, a code or on
    /// another scale.
    fn refuse_outliers(
        &self,
        column: &SheetColumn,
        values: &[f64],
        spec: &AttributeSpec,
    ) -> Result<(), String> {
        let (is_far, sampled): (&dyn Fn(&f64) -> bool, _) = match spec.distribution {
            _ if self.is_first_format => return Ok(()),
            AttributeDistribution::Uniform { min, max, .. } => (
                &move |&value| {
                    let excess = (min - value).max(value - max);
                    excess > 0.0 && excess >= max - min || value < 0.0 && min >= 0.0
                },
                format!("from {min} to {max}"),
            ),
            AttributeDistribution::Normal { mean, sd: sd @ 1e-12.., min, max, .. } => (
                &move |&value| {
                    let bound = if value < mean { min } else { max };
                    bound.is_infinite() && (value - mean).abs() > MAX_DEVIATIONS * sd
                },
                format!("around {mean}, with a standard deviation of {sd}"),
            ),
            _ => return Ok(()),
        };
        values.iter().position(is_far).map_or(Ok(()), |row| {
            Err(format!(
                "{}, where the world samples {sampled}; correct it, list it in `population.missing` \
                 if it stands for a gap, or give `population.attributes.{}` a `min` and `max` that allow it",
                self.describe_cell(column, row),
                spec.name
            ))
        })
    }

    /// Converts a column to numbers. For a normal attribute, it also accepts the words in
    /// [`LEVELS`].
    fn numbers(
        &self,
        column: &SheetColumn,
        spec: Option<&AttributeSpec>,
    ) -> Result<Vec<f64>, String> {
        let SheetColumnKind::Text(texts) = &column.kind else { return Ok(column.values.clone()) };
        let level = |text: &str| {
            let AttributeSpec {
                kind,
                distribution: AttributeDistribution::Normal { mean, sd, .. },
                ..
            } = spec?
            else {
                return None;
            };
            // "Medium-high" lies between the two.
            let step = |word: &str| {
                LEVELS
                    .iter()
                    .position(|words| words.contains(&word.trim()))
                    .map(|level| level as f64 - 2.0)
            };
            let steps: Vec<f64> =
                text.to_lowercase().split(['-', '/']).map(step).collect::<Option<_>>()?;
            Some(kind.nearest(mean + sd * steps.iter().sum::<f64>() / steps.len() as f64))
        };
        let number = |text: &String| {
            text.parse().ok().filter(|number: &f64| number.is_finite()).or_else(|| level(text))
        };
        let numbers: Vec<Option<f64>> = texts.iter().map(number).collect();
        let failed =
            |row: &usize| column.value(*row).is_some_and(|index| numbers[index as usize].is_none());
        // A number with a decimal comma fails here too, but only because another cell is no number.
        let is_word = |row: &usize| {
            column.text(*row).is_some_and(|text| {
                text.contains(|character: char| {
                    !character.is_ascii_digit() && !",.-".contains(character)
                })
            })
        };
        let rows = || (0..column.values.len()).filter(failed);
        match rows().find(is_word).or(rows().next()) {
            None => {
                Ok(column
                    .values
                    .iter()
                    .map(|&index| {
                        if index.is_nan() {
                            index
                        } else {
                            numbers[index as usize].unwrap_or(index)
                        }
                    })
                    .collect())
            }
            Some(row) => Err(format!(
                "{}, and the world needs a number; if that stands for a gap, list it in `population.missing`",
                self.describe_cell(column, row)
            )),
        }
    }

    /// Checks that all the values are in a range.
    fn check_range(
        &self,
        column: &SheetColumn,
        values: Vec<f64>,
        [min, max]: [f64; 2],
    ) -> Result<Vec<f64>, String> {
        match values.iter().position(|&value| value < min || value > max) {
            None => Ok(values),
            Some(row) => Err(format!(
                "{}, and the world's is from {min} to {max}; rescale the column, or if that stands \
                 for a gap, list it in `population.missing`",
                self.describe_cell(column, row)
            )),
        }
    }

    /// Converts a column to a category's values. A value that the world lacks is added to the
    /// category, but is never sampled.
    fn category(&mut self, column: &SheetColumn, spec: &mut AttributeSpec) -> Vec<f64> {
        let AttributeKind::Category(known) = &spec.kind else { return Vec::new() };
        let before = known.len();
        let mut all = known.to_vec();
        let mut places: HashMap<String, usize> = HashMap::new();
        places.extend(all.iter().enumerate().map(|(index, text)| (text.to_lowercase(), index)));
        for (word, synonym) in [("yes", "true"), ("no", "false")] {
            places.extend(
                places
                    .get(synonym)
                    .filter(|_| !places.contains_key(word))
                    .map(|&index| (word.into(), index)),
            );
        }
        places.extend(all.iter().cloned().zip(0..));
        let recoded = self.recoded.iter().filter(|(name, ..)| *name == spec.name);
        let recoded: HashMap<&str, usize> =
            recoded.map(|(_, text, index)| (&**text, *index)).collect();
        let mut place = |text: String| {
            let known = recoded.get(&*text.to_lowercase()).or(places.get(&text));
            let index = known.copied().unwrap_or_else(|| {
                *places.entry(text.to_lowercase()).or_insert_with(|| {
                    all.push(text);
                    all.len() - 1
                })
            });
            index as f64
        };
        let values: Vec<f64> =
            column.texts().map(|text| text.map_or(f64::NAN, &mut place)).collect();
        if all.len() > before {
            let name = &spec.name;
            let new = listed(all[before..].iter().map(|text| quoted(text)), 6);
            self.warnings.push(format!(
                "`{name}` has values for which the world has no rules: {new}; \
                 `population.recode.{name}` can map them to {}",
                listed(all[..before].iter().map(|text| quoted(text)), 12)
            ));
        }
        spec.kind = AttributeKind::Category(all.into());
        values
    }
}
