//! `population.recode`: which of the world's values a file's texts stand for.

use std::collections::HashSet;

use sim_core::AttributeKind;
use sim_import::wording::{find, quoted};
use sim_import::{Sheet, column_name};

use super::attributes::AttributeSpec;
use crate::compile::Compiler;
use crate::config::PopulationConfig;

/// Each attribute's name, a text of the file in lower case, and its value's place.
pub(crate) fn recoded(
    compiler: &mut Compiler<'_>,
    file: &PopulationConfig,
    sheet: &Sheet,
    traits: &[AttributeSpec],
) -> Vec<(String, String, usize)> {
    let given = traits.iter().filter_map(|its| match &its.kind {
        AttributeKind::Category(values) => {
            Some((&*its.name, values, sheet.column(&column_name(&its.name))?))
        }
        _ => None,
    });
    let (given, mut recoded): (Vec<_>, _) = (given.collect(), Vec::new());
    for (name, pairs) in compiler.entries(&file.recode) {
        let what = "category that the world and the file share called";
        let (_, values, column) = match find(what, name.get_ref(), given.iter().map(|it| it.0)) {
            Ok(at) => given[at],
            Err(problem) => {
                compiler.diagnostics.error(name.span(), problem);
                continue;
            }
        };
        let texts: HashSet<String> = column.texts().flatten().map(|it| it.to_lowercase()).collect();
        for (from, to) in compiler.limited(pairs) {
            let text = from.get_ref().to_lowercase();
            if !texts.contains(&text) {
                compiler.diagnostics.remarks.warnings.push(format!(
                    "`population.recode.{name}` names {}, which no row has",
                    quoted(from.get_ref())
                ));
            }
            match find("value", to.get_ref(), values.iter().map(String::as_str)) {
                Ok(at) => recoded.push((name.to_string(), text, at)),
                Err(problem) => compiler.diagnostics.error(to.span(), problem),
            }
        }
    }
    recoded
}
