//! The people whom a world is given rather than samples: its cast, and then its file's rows.

use std::collections::HashMap;

use super::input_files::InputFiles;
use crate::compile::Compiler;
use crate::config::PopulationConfig;

#[derive(Default)]
pub(crate) struct SuppliedAgents {
    /// One for each of them. The cast's come first.
    pub(crate) names: Vec<Option<String>>,
    pub(crate) cast: usize,
    /// For each row of the file, which of them it is.
    pub(crate) rows: Vec<u32>,
    /// Each attribute that some are given, by index, with a value or NaN for each of them.
    pub(crate) attributes: Vec<(usize, Vec<f64>)>,
    /// The same for the stats' first values.
    pub(crate) stats: Vec<(usize, Vec<f64>)>,
}

impl SuppliedAgents {
    /// With no values yet. A row that has the name of one of the cast is that person.
    pub(crate) fn named(
        compiler: &mut Compiler<'_>,
        file: &PopulationConfig,
        files: &InputFiles,
    ) -> Self {
        let mut given = Self { cast: file.cast.len(), ..Self::default() };
        let mut cast = HashMap::new();
        for (place, name) in (0..).zip(file.cast.keys()) {
            let text = name.get_ref();
            let is_name = !text.is_empty() && text.trim() == text;
            compiler.diagnostics.require(
                is_name,
                name.span(),
                "a name cannot be blank, or start or end with a space",
            );
            given.names.push(Some(text.clone()));
            cast.insert(text, place);
        }
        let sheet = files.sheet().unwrap_or_default();
        let names = sheet.column("name");
        for name in (0..sheet.len()).map(|row| names?.text(row)) {
            let place = name.as_ref().and_then(|name| cast.remove(name));
            given.rows.push(place.unwrap_or(given.len() as u32));
            given.names.extend(place.is_none().then_some(name));
        }
        given
    }

    pub(crate) fn len(&self) -> usize {
        self.names.len()
    }

    /// From a value for each of the file's rows to one for each person.
    pub(crate) fn spread(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut spread = vec![f64::NAN; self.len()];
        self.rows.iter().zip(values).for_each(|(&place, value)| spread[place as usize] = value);
        spread
    }
}

/// The values that the person at `place` has of some attributes or stats, each with its index.
pub(crate) fn values_of(
    columns: &[(usize, Vec<f64>)],
    place: Option<u32>,
) -> impl Iterator<Item = (usize, f64)> {
    let each =
        columns.iter().filter_map(move |(index, values)| Some((*index, values[place? as usize])));
    each.filter(|(_, value)| !value.is_nan())
}
