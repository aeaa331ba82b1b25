//! `population.recode`: maps the texts in a people file to the values of the world's categories.

use std::collections::HashSet;

use sim_core::AttributeKind;
use sim_import::wording::{find, quoted};
use sim_import::{Sheet, column_name};

use super::attributes::AttributeSpec;
use crate::compile::Compiler;
use crate::config::PopulationConfig;

/// Returns each mapping as an attribute's name, a text of the file in lower case, and the index of
/// the world's value.
pub(crate) fn recoded(
    compiler: &mut Compiler<'_>,
    config: &PopulationConfig,
    sheet: &Sheet,
    specs: &[AttributeSpec],
) -> Vec<(String, String, usize)> {
    let categories = specs.iter().filter_map(|spec| match &spec.kind {
        AttributeKind::Category(values) => {
            Some((&*spec.name, values, sheet.column(&column_name(&spec.name))?))
        }
        _ => None,
    });
    let categories: Vec<_> = categories.collect();
    let mut recoded = Vec::new();
    for (name, pairs) in compiler.entries(&config.recode) {
        let what = "category that the world and the file share called";
        let (_, values, column) =
            match find(what, name.get_ref(), categories.iter().map(|&(name, ..)| name)) {
                Ok(index) => categories[index],
                Err(problem) => {
                    compiler.diagnostics.error(name.span(), problem);
                    continue;
                }
            };
        let texts: HashSet<String> =
            column.texts().flatten().map(|text| text.to_lowercase()).collect();
        for (from, to) in compiler.limited_entries(pairs) {
            let text = from.get_ref().to_lowercase();
            if !texts.contains(&text) {
                compiler.diagnostics.remarks.warnings.push(format!(
                    "`population.recode.{name}` names {}, which no row has",
                    quoted(from.get_ref())
                ));
            }
            match find("value", to.get_ref(), values.iter().map(String::as_str)) {
                Ok(index) => recoded.push((name.to_string(), text, index)),
                Err(problem) => compiler.diagnostics.error(to.span(), problem),
            }
        }
    }
    recoded
}
