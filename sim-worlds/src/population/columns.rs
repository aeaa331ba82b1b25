//! Binds each column of a people file to one of the world's attributes, to a stat's starting value,
//! or to a new attribute.

use std::collections::HashMap;
use std::sync::Arc;

use sim_core::AttributeKind;
use sim_import::wording::{closest, counted, listed, quoted};
use sim_import::{Sheet, SheetColumn, SheetColumnKind, column_name};

use super::attributes::{AttributeDistribution, AttributeSpec, MAX_ATTRIBUTE, PERSONA};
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

/// Adds the values of the columns that the world knows to `supplied`. Returns the other columns,
/// each with a value for every supplied agent.
pub(crate) fn bind(
    compiler: &mut Compiler<'_>,
    world: &WorldConfig,
    people: &LoadedFile<Arc<Sheet>>,
    specs: &mut [AttributeSpec],
    supplied: &mut SuppliedAgents,
) -> Vec<SheetColumn> {
    let sheet = &*people.contents;
    let mut extra_columns = Vec::new();
    let recoded = recoded(compiler, &world.population, sheet, specs);
    let mut binding = ColumnBinding { sheet, recoded, warnings: Vec::new() };
    let names: Vec<String> = specs.iter().map(|spec| column_name(&spec.name)).collect();
    let absent = || names.iter().map(String::as_str).filter(|name| sheet.column(name).is_none());
    // These blocks declare their names later.
    let taken = world.cues.keys().chain(world.choices.keys());
    let taken = taken.chain(world.games.keys()).chain(world.claims.keys());
    let taken = taken.chain(world.steering.keys()).chain(world.base_rates.keys());
    let mut taken: Vec<String> = taken.map(|name| name.get_ref().to_lowercase()).collect();
    taken.extend(world.feed.iter().flat_map(|_| FEED_STATS).map(String::from));
    let mut renamed = Vec::new();
    let mut gaps = Vec::new();
    let mut filled_from_others = Vec::new();
    for column in sheet.columns.iter().filter(|column| column.name != "name") {
        let name = &column.name;
        let count = column.given().count();
        let stat = world
            .stats
            .iter()
            .enumerate()
            .find(|(_, (key, _))| column_name(key.get_ref()) == *name);
        gaps.extend((count < sheet.len()).then(|| (name, sheet.len() - count)));
        let bound = if let Some(index) = names.iter().position(|known| known == name) {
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
        } else if count > 0 {
            let mut name = name.clone();
            while taken.contains(&name)
                || compiler.names.name_conflict(&name).is_some()
                || name != column.name && sheet.column(&name).is_some()
            {
                name.insert_str(0, "file_");
            }
            renamed.extend((name != column.name).then(|| format!("`{}` as `{name}`", column.name)));
            if let Some(similar) = closest(&name, absent())
                .filter(|similar| strsim::damerau_levenshtein(similar, &name) * 4 <= similar.len())
                .or_else(|| absent().find(|similar| name.ends_with(&format!("_{similar}"))))
            {
                binding.warnings.push(format!(
                    "the column `{name}` is not the world's `{similar}`; if it should be, set \
                     `population.columns.{similar} = \"{name}\"`"
                ));
            }
            let is_personal = column.name == PERSONA || column.is_identifier();
            if matches!(column.kind, SheetColumnKind::Text(_))
                && count < sheet.len()
                && !is_personal
            {
                filled_from_others.push(quoted(&column.name));
            }
            let values =
                binding.check_range(column, column.values.clone(), [-MAX_ATTRIBUTE, MAX_ATTRIBUTE]);
            values.map(|values| {
                extra_columns.push(SheetColumn {
                    name,
                    kind: column.kind.clone(),
                    values: supplied.spread(values.into_iter()),
                })
            })
        } else {
            Ok(())
        };
        bound.unwrap_or_else(|problem| {
            compiler.diagnostics.error_elsewhere(format!("{}: {problem}", people.path))
        });
    }
    binding.warnings.extend((!filled_from_others.is_empty()).then(|| {
        format!(
            "the gaps in {} take other rows' values; if an empty cell means none, or `NA` is a \
             value, list the column in `population.no_gaps`",
            listed(filled_from_others, 8)
        )
    }));
    let nameless = supplied.names.iter().filter(|name| name.is_none()).count();
    let lacking = (nameless == sheet.len()).then_some("name").into_iter().chain(absent());
    let name = "name".to_owned();
    gaps.extend((0 < nameless && nameless < sheet.len()).then_some((&name, nameless)));
    let list_of_kind = |is_kind: fn(&SheetColumnKind) -> bool, what: &str| {
        let names: Vec<_> = extra_columns
            .iter()
            .filter(|column| is_kind(&column.kind))
            .map(|column| quoted(&column.name))
            .collect();
        (!names.is_empty()).then(|| format!("{} ({what})", listed(names, 12)))
    };
    let kept = [
        list_of_kind(|kind| *kind == SheetColumnKind::Number, "numbers"),
        list_of_kind(|kind| *kind == SheetColumnKind::Truth, "true or false"),
        list_of_kind(|kind| matches!(kind, SheetColumnKind::Text(_)), "text"),
    ];
    let known = supplied.attributes.iter().map(|&(index, _)| &*specs[index].name);
    let known = known.chain(supplied.stats.iter().filter_map(|&(index, _)| {
        let (name, _) = world.stats.get_index(index)?;
        Some(&**name.get_ref())
    }));
    let lists = [
        ("it gives the world's", listed(known.map(quoted), 20)),
        ("sampled, since it lacks them:", listed(lacking.map(quoted), 20)),
        (
            "kept as attributes, for cues and sentences; those who come later draw them from its rows:",
            kept.into_iter().flatten().collect::<Vec<_>>().join("; "),
        ),
        ("the world has other uses for some names, so it keeps", listed(renamed, 12)),
        (
            "gaps were filled in",
            listed(gaps.iter().map(|(name, count)| format!("`{name}` ({count})")), 12),
        ),
    ];
    let lists = lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(start, list)| format!("{start} {list}"));
    let remarks = &mut compiler.diagnostics.remarks;
    let about = |remark| format!("{}: {remark}", people.path);
    remarks.notes.extend([counted(sheet.len(), "person")].into_iter().chain(lists).map(about));
    remarks.warnings.extend(binding.warnings.into_iter().map(about));
    extra_columns
}

/// Converts the columns of one file, and collects the warnings about them.
struct ColumnBinding<'a> {
    sheet: &'a Sheet,
    /// Each recoded attribute's name, with a text of the file in lower case and the index of its
    /// value.
    recoded: Vec<(String, String, usize)>,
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
