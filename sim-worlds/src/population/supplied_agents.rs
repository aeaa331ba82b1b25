//! The people whom a world supplies rather than samples: its cast, and then the rows of its file.

use std::collections::HashMap;

use super::input_files::InputFiles;
use crate::compile::Compiler;
use crate::config::PopulationConfig;

#[derive(Default)]
pub(crate) struct SuppliedAgents {
    /// Each supplied agent's name, if it has one. The cast comes first.
    pub(crate) names: Vec<Option<String>>,
    /// The number of agents in the cast.
    pub(crate) cast: usize,
    /// The index of the supplied agent for each row of the file.
    pub(crate) rows: Vec<u32>,
    /// The index of each attribute that is supplied, with a value or NaN for each agent.
    pub(crate) attributes: Vec<(usize, Vec<f64>)>,
    /// The index of each stat whose starting value is supplied, with a value or NaN for each agent.
    pub(crate) stats: Vec<(usize, Vec<f64>)>,
}

impl SuppliedAgents {
    /// Lists the supplied agents, with no values yet. A row with the name of a cast member is that
    /// member.
    pub(crate) fn named(
        compiler: &mut Compiler<'_>,
        config: &PopulationConfig,
        files: &InputFiles,
    ) -> Self {
        let mut supplied = Self { cast: config.cast.len(), ..Self::default() };
        let mut cast = HashMap::new();
        for (place, name) in (0..).zip(config.cast.keys()) {
            let text = name.get_ref();
            let is_name = !text.is_empty() && text.trim() == text;
            compiler.diagnostics.require(
                is_name,
                name.span(),
                "a name cannot be blank, or start or end with a space",
            );
            supplied.names.push(Some(text.clone()));
            cast.insert(text, place);
        }
        let sheet = files.sheet().unwrap_or_default();
        let names = sheet.column("name");
        for name in (0..sheet.len()).map(|row| names?.text(row)) {
            let place = name.as_ref().and_then(|name| cast.remove(name));
            supplied.rows.push(place.unwrap_or(supplied.len() as u32));
            supplied.names.extend(place.is_none().then_some(name));
        }
        supplied
    }

    pub(crate) fn len(&self) -> usize {
        self.names.len()
    }

    /// Converts a value for each row of the file to a value for each supplied agent. The others get
    /// NaN.
    pub(crate) fn spread(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut spread = vec![f64::NAN; self.len()];
        self.rows.iter().zip(values).for_each(|(&place, value)| spread[place as usize] = value);
        spread
    }
}

/// Returns the values that the supplied agent at `place` has in `columns`, each with its column's
/// index.
pub(crate) fn values_of(
    columns: &[(usize, Vec<f64>)],
    place: Option<u32>,
) -> impl Iterator<Item = (usize, f64)> {
    let values =
        columns.iter().filter_map(move |(index, values)| Some((*index, values[place? as usize])));
    values.filter(|(_, value)| !value.is_nan())
}
