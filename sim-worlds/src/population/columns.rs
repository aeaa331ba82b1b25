//! What the columns of a people file mean to a world: its attributes, its stats' first values, or
//! attributes of their own.

use std::collections::HashMap;

use sim_core::AttributeKind;
use sim_import::wording::{closest, counted, listed, quoted};
use sim_import::{Sheet, SheetColumn, SheetColumnKind, column_name};

use super::attributes::{AttributeDistribution, AttributeSpec, LARGEST, PERSONA};
use super::input_files::LoadedFile;
use super::recode::recoded;
use super::supplied_agents::SuppliedAgents;
use crate::compile::Compiler;
use crate::config::{FEED_STATS, WorldConfig};

/// Words for a normal attribute, a standard deviation apart.
const LEVELS: [&[&str]; 5] =
    [&["very low"], &["low"], &["medium", "moderate", "average"], &["high"], &["very high"]];
/// A column of so many values, whose mean is so many standard deviations from the world's, may be on
/// another scale.
const OFF_SCALE: (usize, f64) = (30, 0.75);

/// Adds the values of known columns to `given`, and returns the others, with a value for each person.
pub(crate) fn bind(
    compiler: &mut Compiler<'_>,
    world: &WorldConfig,
    people: &LoadedFile<std::sync::Arc<Sheet>>,
    traits: &mut [AttributeSpec],
    given: &mut SuppliedAgents,
) -> Vec<SheetColumn> {
    let (sheet, mut own) = (&*people.contents, Vec::new());
    let recoded = recoded(compiler, &world.population, sheet, traits);
    let mut binding = ColumnBinding { sheet, recoded, warnings: Vec::new() };
    let names: Vec<String> = traits.iter().map(|it| column_name(&it.name)).collect();
    let absent = || names.iter().map(String::as_str).filter(|name| sheet.column(name).is_none());
    // These blocks claim their names later.
    let taken = world.cues.keys().chain(world.choices.keys());
    let taken = taken.chain(world.games.keys()).chain(world.claims.keys());
    let taken = taken.chain(world.steering.keys()).chain(world.base_rates.keys());
    let mut taken: Vec<String> = taken.map(|name| name.get_ref().to_lowercase()).collect();
    taken.extend(world.feed.iter().flat_map(|_| FEED_STATS).map(String::from));
    let (mut renamed, mut gaps, mut borrowed) = (Vec::new(), Vec::new(), Vec::new());
    for column in sheet.columns.iter().filter(|column| column.name != "name") {
        let (name, count) = (&column.name, column.given().count());
        let stat =
            world.stats.iter().enumerate().find(|(_, it)| column_name(it.0.get_ref()) == *name);
        gaps.extend((count < sheet.len()).then(|| (name, sheet.len() - count)));
        let bound = if let Some(index) = names.iter().position(|known| known == name) {
            let values = binding.attribute(column, &mut traits[index]);
            values.map(|values| given.attributes.push((index, given.spread(values.into_iter()))))
        } else if let Some((index, (_, stat))) = stat {
            let range = [stat.min.unwrap_or(-LARGEST), stat.max.unwrap_or(LARGEST)];
            let values =
                binding.numbers(column, None).and_then(|it| binding.within(column, it, range));
            values.map(|values| given.stats.push((index, given.spread(values.into_iter()))))
        } else if count > 0 {
            let mut name = name.clone();
            while taken.contains(&name)
                || compiler.names.objection(&name).is_some()
                || name != column.name && sheet.column(&name).is_some()
            {
                name.insert_str(0, "file_");
            }
            renamed.extend((name != column.name).then(|| format!("`{}` as `{name}`", column.name)));
            if let Some(like) = closest(&name, absent())
                .filter(|like| strsim::damerau_levenshtein(like, &name) * 4 <= like.len())
                .or_else(|| absent().find(|like| name.ends_with(&format!("_{like}"))))
            {
                binding.warnings.push(format!(
                    "the column `{name}` is not the world's `{like}`; if it should be, set \
                     `population.columns.{like} = \"{name}\"`"
                ));
            }
            let is_personal = column.name == PERSONA || column.is_identifier();
            if matches!(column.kind, SheetColumnKind::Text(_))
                && count < sheet.len()
                && !is_personal
            {
                borrowed.push(quoted(&column.name));
            }
            let values = binding.within(column, column.values.clone(), [-LARGEST, LARGEST]);
            values.map(|it| {
                own.push(SheetColumn {
                    name,
                    kind: column.kind.clone(),
                    values: given.spread(it.into_iter()),
                })
            })
        } else {
            Ok(())
        };
        bound.unwrap_or_else(|problem| {
            compiler.diagnostics.error_elsewhere(format!("{}: {problem}", people.path))
        });
    }
    binding.warnings.extend((!borrowed.is_empty()).then(|| {
        format!(
            "the gaps in {} take other rows' values; if an empty cell means none, or `NA` is a \
             value, list the column in `population.no_gaps`",
            listed(borrowed, 8)
        )
    }));
    let nameless = given.names.iter().filter(|name| name.is_none()).count();
    let lacking = (nameless == sheet.len()).then_some("name").into_iter().chain(absent());
    let name = "name".to_owned();
    gaps.extend((0 < nameless && nameless < sheet.len()).then_some((&name, nameless)));
    let sorted = |sort: fn(&SheetColumnKind) -> bool, what: &str| {
        let names: Vec<_> =
            own.iter().filter(|it| sort(&it.kind)).map(|it| quoted(&it.name)).collect();
        (!names.is_empty()).then(|| format!("{} ({what})", listed(names, 12)))
    };
    let kept = [
        sorted(|kind| *kind == SheetColumnKind::Number, "numbers"),
        sorted(|kind| *kind == SheetColumnKind::Truth, "true or false"),
        sorted(|kind| matches!(kind, SheetColumnKind::Text(_)), "text"),
    ];
    let known = given.attributes.iter().map(|it| &*traits[it.0].name);
    let known = known.chain(
        given.stats.iter().filter_map(|it| Some(&**world.stats.get_index(it.0)?.0.get_ref())),
    );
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
        .filter(|it| !it.1.is_empty())
        .map(|(start, list)| format!("{start} {list}"));
    let remarks = &mut compiler.diagnostics.remarks;
    let about = |remark| format!("{}: {remark}", people.path);
    remarks.notes.extend([counted(sheet.len(), "person")].into_iter().chain(lists).map(about));
    remarks.warnings.extend(binding.warnings.into_iter().map(about));
    own
}

struct ColumnBinding<'a> {
    sheet: &'a Sheet,
    recoded: Vec<(String, String, usize)>,
    warnings: Vec<String>,
}

impl ColumnBinding<'_> {
    fn shown(&self, column: &SheetColumn, row: usize) -> String {
        format!(
            "{} has {}",
            self.sheet.place(row, column),
            quoted(&column.text(row).unwrap_or_default())
        )
    }

    fn attribute(
        &mut self,
        column: &SheetColumn,
        its: &mut AttributeSpec,
    ) -> Result<Vec<f64>, String> {
        let AttributeKind::Number { integer, min, max, .. } = its.kind else {
            return Ok(self.category(column, its));
        };
        let mut values = self.within(column, self.numbers(column, Some(its))?, [min, max])?;
        if let Some(row) = values.iter().position(|value| integer && value.fract().abs() > 0.0) {
            self.warnings.push(format!(
                "{}, and the world's is whole, so the column is rounded",
                self.shown(column, row)
            ));
            values.iter_mut().for_each(|value| *value = value.round());
        }
        if let AttributeDistribution::Uniform { min, max, .. } = its.distribution
            && let Some(row) = values.iter().position(|&value| value < min || value > max)
        {
            self.warnings.push(format!(
                "{}, where the world samples from {min} to {max}; it is kept, unless \
                 `population.missing` lists it",
                self.shown(column, row)
            ));
        }
        let given = || values.iter().filter(|value| !value.is_nan());
        let own = given().sum::<f64>() / given().count() as f64;
        if let AttributeDistribution::Normal { mean, sd, .. } = its.distribution
            && given().count() >= OFF_SCALE.0
            && (own - mean).abs() > OFF_SCALE.1 * sd
        {
            self.warnings.push(format!(
                "`{}` has a mean of {own:.2}, where the world's rules are written for {mean} with a \
                 standard deviation of {sd}; if it is on another scale, rescale it",
                its.name
            ));
        }
        Ok(values)
    }

    fn numbers(
        &self,
        column: &SheetColumn,
        its: Option<&AttributeSpec>,
    ) -> Result<Vec<f64>, String> {
        let SheetColumnKind::Text(texts) = &column.kind else { return Ok(column.values.clone()) };
        let level = |text: &str| {
            let AttributeSpec {
                kind,
                distribution: AttributeDistribution::Normal { mean, sd, .. },
                ..
            } = its?
            else {
                return None;
            };
            // "Medium-high" lies between the two.
            let step = |word: &str| {
                LEVELS.iter().position(|it| it.contains(&word.trim())).map(|it| it as f64 - 2.0)
            };
            let steps: Vec<f64> =
                text.to_lowercase().split(['-', '/']).map(step).collect::<Option<_>>()?;
            Some(kind.nearest(mean + sd * steps.iter().sum::<f64>() / steps.len() as f64))
        };
        let number = |text: &String| {
            text.parse().ok().filter(|it: &f64| it.is_finite()).or_else(|| level(text))
        };
        let numbers: Vec<Option<f64>> = texts.iter().map(number).collect();
        let failed =
            |row: &usize| column.value(*row).is_some_and(|at| numbers[at as usize].is_none());
        // A number with a decimal comma fails here too, but only because another cell is no number.
        let is_word = |row: &usize| {
            column
                .text(*row)
                .is_some_and(|it| it.contains(|c: char| !c.is_ascii_digit() && !",.-".contains(c)))
        };
        let rows = || (0..column.values.len()).filter(failed);
        match rows().find(is_word).or(rows().next()) {
            None => Ok(column
                .values
                .iter()
                .map(|&at| if at.is_nan() { at } else { numbers[at as usize].unwrap_or(at) })
                .collect()),
            Some(row) => Err(format!(
                "{}, and the world needs a number; if that stands for a gap, list it in `population.missing`",
                self.shown(column, row)
            )),
        }
    }

    fn within(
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
                self.shown(column, row)
            )),
        }
    }

    /// A value that the world lacks is added to its own, and is never sampled.
    fn category(&mut self, column: &SheetColumn, its: &mut AttributeSpec) -> Vec<f64> {
        let AttributeKind::Category(known) = &its.kind else { return Vec::new() };
        let (before, mut all) = (known.len(), known.to_vec());
        let mut places: HashMap<String, usize> = HashMap::new();
        places.extend(all.iter().enumerate().map(|(at, text)| (text.to_lowercase(), at)));
        for (word, synonym) in [("yes", "true"), ("no", "false")] {
            places.extend(
                places
                    .get(synonym)
                    .filter(|_| !places.contains_key(word))
                    .map(|&at| (word.into(), at)),
            );
        }
        places.extend(all.iter().cloned().zip(0..));
        let recoded = self.recoded.iter().filter(|it| it.0 == its.name);
        let recoded: HashMap<&str, usize> = recoded.map(|it| (&*it.1, it.2)).collect();
        let mut place = |text: String| {
            let known = recoded.get(&*text.to_lowercase()).or(places.get(&text));
            let at = known.copied().unwrap_or_else(|| {
                *places.entry(text.to_lowercase()).or_insert_with(|| {
                    all.push(text);
                    all.len() - 1
                })
            });
            at as f64
        };
        let values: Vec<f64> =
            column.texts().map(|text| text.map_or(f64::NAN, &mut place)).collect();
        if all.len() > before {
            let (name, new) = (&its.name, listed(all[before..].iter().map(|it| quoted(it)), 6));
            self.warnings.push(format!(
                "`{name}` has values for which the world has no rules: {new}; \
                 `population.recode.{name}` can map them to {}",
                listed(all[..before].iter().map(|it| quoted(it)), 12)
            ));
        }
        its.kind = AttributeKind::Category(all.into());
        values
    }
}
