//! Finds a tie's ends and weight under a header. Where a table has two readings, the error gives
//! both, and the key that settles it.

use std::collections::HashSet;

use super::graph::{WEIGHTS, person};
use super::tie_columns::{TieColumns, end_columns, nomination_groups};
use super::tie_table::TieTable;
use crate::context::ReadResult;
use crate::tables::cell::RawCell;
use crate::tables::raw_table::RawTable;
use crate::tie_options::{TieOptions, WeightField};
use crate::wording::listed;

/// A numbered column with one of these words in its header holds nominations.
const NOMINATION_WORDS: [&str; 5] = ["friend", "nom", "alter", "choice", "best"];
const NAME_ENDS: &str = "name the two with `network.source` and `network.target`";

pub(crate) fn find(table: &RawTable, options: &TieOptions) -> ReadResult<TieColumns> {
    let table = TieTable::new(table);
    let mut columns = match TieColumns::named(&table, options)? {
        Some(named) => named,
        None => table.infer_ends(options)?,
    };
    match &options.weight {
        WeightField::Named(key) => columns.weight = Some(table.find(key)?),
        WeightField::Usual if columns.targets.len() == 1 => table.infer_weight(&mut columns)?,
        _ => {}
    }
    Ok(columns)
}

impl TieTable<'_> {
    fn infer_ends(&self, options: &TieOptions) -> ReadResult<TieColumns> {
        let mut possible = self.possible_ends();
        if let WeightField::Named(key) = &options.weight {
            let weight = self.find(key)?;
            possible.retain(|&column| column != weight);
        }
        let groups = nomination_groups(&self.names);
        let is_in_long_group = |ends: &[usize; 2]| {
            groups.iter().any(|group| group.len() > 2 && group.contains(&ends[0]))
        };
        if let Some(ends) = end_columns(&self.names).filter(|ends| !is_in_long_group(ends)) {
            return Ok(TieColumns::pair(ends));
        }
        if let ([group], None) = (&groups[..], options.layout)
            && let Some(nominations) = self.infer_nominations(group, &possible)?
        {
            return Ok(nominations);
        }
        let texts: Vec<usize> = possible
            .iter()
            .copied()
            .filter(|&column| {
                !self.is_numeric(column)
                    && !self.values(column).all(|cell| cell.as_bool().is_some())
            })
            .collect();
        let shares_people = |&[a, b]: &[usize; 2]| self.overlap(a, b) > 0.0;
        let ends = match (&possible[..], &texts[..]) {
            (&[a, b], _) => Some([a, b]),
            (_, &[a, b]) => Some([a, b]).filter(shares_people),
            _ if options.layout.is_some() && possible.len() > 1 => Some([possible[0], possible[1]]),
            _ => None,
        };
        match ends.filter(|&ends| options.layout.is_some() || self.could_be_ends(ends)) {
            Some(ends) => Ok(TieColumns::pair(ends)),
            None if self.names.len() < 2 => {
                Err("it needs two columns, `source` and `target`".into())
            }
            None => Err(format!(
                "nothing shows which of its columns ({}) are a tie's two ends; {NAME_ENDS}, or \
                 `network.targets` for nominations, or set `network.layout = \"matrix\"`",
                self.describe(&Vec::from_iter(
                    (0..self.names.len()).filter(|&column| !self.names[column].is_empty())
                ))
            )),
        }
    }

    /// Reads a `group` of numbered columns as the nominations of the person in another column.
    fn infer_nominations(
        &self,
        group: &[usize],
        possible: &[usize],
    ) -> ReadResult<Option<TieColumns>> {
        let is_nominator = |column: &usize| {
            !group.contains(column)
                && self.people(*column, usize::MAX).len() == self.table.len()
                && group.iter().any(|&nominees| self.overlap(*column, nominees) > 0.0)
        };
        let nominators: Vec<usize> = possible.iter().copied().filter(is_nominator).collect();
        let &[source, ..] = &nominators[..] else { return Ok(None) };
        let has_word = NOMINATION_WORDS.iter().any(|word| self.names[group[0]].contains(word));
        // Ratings may match ids by chance, and two columns may be the ends of a numbered tie.
        let are_names = group.len() > 2 && !self.is_numeric(source);
        if (has_word || are_names) && (nominators.len() == 1 || source == 0) {
            return Ok(Some(TieColumns { targets: group.into(), ..TieColumns::pair([source; 2]) }));
        }
        Err(format!(
            "{} could be the nominations of {}, or something else; set `network.layout = \
             \"nominations\"`, or {NAME_ENDS}",
            self.describe(group),
            self.describe(&[source])
        ))
    }

    /// Finds the weight by its name. Failing that, a list of all pairs may have a column that says
    /// which are ties.
    fn infer_weight(&self, columns: &mut TieColumns) -> ReadResult<()> {
        let ends = [columns.source, columns.targets[0]];
        let others = || (0..self.names.len()).filter(|column| !ends.contains(column));
        let named: Vec<usize> =
            others().filter(|&column| WEIGHTS.contains(&&*self.names[column])).collect();
        let choose = |columns: &[usize]| {
            format!(
                "set `network.weight` to {}, or to false",
                listed(columns.iter().map(|&column| format!("{:?}", self.header(column))), 4)
                    .replace("\" and \"", "\" or \"")
            )
        };
        columns.weight = named.iter().copied().find(|&column| self.names[column] == "weight");
        match named[..] {
            _ if columns.weight.is_some() => return Ok(()),
            [only] => columns.weight = Some(only),
            [] => {}
            _ => {
                return Err(format!(
                    "{} could each be the weight; {}",
                    self.describe(&named),
                    choose(&named)
                ));
            }
        }
        let possible = self.possible_ends();
        let number = |cell: &RawCell| cell.as_bool().map(f64::from).or(cell.as_plain_number());
        let numbers = |column: usize| self.values(column).map(number);
        let is_measure = |column: &usize| {
            possible.contains(column)
                && !["id", "key", "directed", "index"].contains(&&*self.names[*column])
                && numbers(*column).all(|number| number.is_some())
                && numbers(*column).next().is_some()
        };
        let has_zero = |column: &usize| numbers(*column).any(|number| number == Some(0.0));
        let is_flag = |column: &usize| {
            numbers(*column).flatten().all(|number| number == 0.0 || number == 1.0)
        };
        let mut marks: Vec<usize> = others()
            .filter(is_measure)
            .filter(|column| has_zero(column) || is_flag(column) && self.has_gaps(*column))
            .collect();
        if columns.weight.is_some() || marks.is_empty() {
            return Ok(());
        }
        let has_all_pairs = self.has_all_pairs(ends);
        marks.retain(|column| has_all_pairs || is_flag(column) && has_zero(column));
        match marks[..] {
            [] => {}
            [only] if has_all_pairs && is_flag(&only) => {
                columns.weight = Some(only);
                columns.is_ticked = !has_zero(&only);
            }
            _ => {
                return Err(format!(
                    "every row could be a tie, or a zero in {} could mean that there is none; {}",
                    self.describe(&marks),
                    choose(&marks)
                ));
            }
        }
        Ok(())
    }

    fn has_all_pairs(&self, [source, target]: [usize; 2]) -> bool {
        let count = self.people(source, usize::MAX).union(&self.people(target, usize::MAX)).count();
        let rows = self.cells(source).iter().zip(self.cells(target));
        let pairs = rows.filter_map(|(a, b)| person(a).zip(person(b))).filter(|(a, b)| a != b);
        let pairs: HashSet<_> = pairs.map(|(a, b)| if a < b { (a, b) } else { (b, a) }).collect();
        count > 2 && pairs.len() == count * (count - 1) / 2
    }
}
