//! Gives each column of a table a name of its own.

use std::collections::HashSet;

use super::sheet::{Sheet, SheetColumn, SheetColumnKind};
use crate::column_names::column_name;
use crate::context::{ReadContext, ReadResult};
use crate::wording::{quoted, unknown};

/// Replaces each header with a column name, and applies the renamings in the options. Where headers
/// would share a name, the later ones get `_2`, `_3` and so on.
pub(crate) fn name_columns(mut sheet: Sheet, context: &mut ReadContext<'_>) -> ReadResult<Sheet> {
    let headers: Vec<String> = sheet.columns.iter().map(|column| column.name.clone()).collect();
    let mut names: Vec<String> = headers.iter().map(|header| column_name(header)).collect();
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut seen = HashSet::new();
    let mut repeats = Vec::new();
    for (index, name) in names.iter_mut().enumerate() {
        if !name.is_empty() && !seen.insert(name.clone()) {
            let mut numbered = (2..).map(|number| format!("{name}_{number}"));
            let free = numbered.find(|free| taken.insert(free.clone())).unwrap_or_default();
            repeats.push((std::mem::replace(name, free), index));
        }
    }
    let default_names = names.clone();
    for (name, header) in &context.options.columns {
        let exact = headers.iter().position(|known| known == header.trim());
        let index =
            exact.or_else(|| default_names.iter().position(|known| *known == column_name(header)));
        let index =
            index.ok_or_else(|| unknown("column", header, headers.iter().map(String::as_str)))?;
        names[index] = column_name(name);
    }
    for (shared, index) in repeats {
        if let Some(first) = names.iter().position(|name| *name == shared) {
            sheet.columns[first].remarks.warnings.push(format!(
                "`{shared}` is the first of the columns {} and {}, and the other is `{}`",
                quoted(&headers[first]),
                quoted(&headers[index]),
                names[index]
            ));
        }
    }
    if let Some(name) =
        context.options.no_gaps.iter().find(|name| !default_names.contains(&column_name(name)))
    {
        return Err(unknown("column", name, headers.iter().map(String::as_str)));
    }
    // An index that pandas or R wrote is dropped if it only counts the rows.
    let counts_rows = |column: &SheetColumn| {
        [0, 1]
            .into_iter()
            .any(|first| (first..).zip(&column.values).all(|(n, &value)| f64::from(n) == value))
            && column.kind == SheetColumnKind::Number
    };
    let mut kept: Vec<(SheetColumn, &String)> = Vec::new();
    for ((mut column, name), header) in sheet.columns.into_iter().zip(&names).zip(&headers) {
        let is_index = ["", "unnamed_0", "index_level_0"].contains(&&**name);
        column.name = match name {
            _ if is_index && counts_rows(&column) => continue,
            _ if is_index && kept.is_empty() && !names.iter().any(|name| name == "id") => {
                "id".into()
            }
            _ if is_index => format!("column_{}", kept.len() + 1),
            name => name.clone(),
        };
        if let Some((_, first)) = kept.iter().find(|(other, _)| other.name == column.name) {
            let first = quoted(first);
            let second = quoted(header);
            let name = quoted(&column.name);
            return Err(format!(
                "the columns {first} and {second} would both be {name}; rename one"
            ));
        }
        kept.push((column, header));
    }
    sheet.columns = kept.into_iter().map(|(column, _)| column).collect();
    Ok(sheet)
}
