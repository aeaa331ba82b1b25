//! Decides which columns of a list of ties are its source, its targets and its weight. Where a
//! table has two readings, the error gives both, and the key that settles it.

use std::borrow::Cow;
use std::collections::HashSet;

use indexmap::IndexMap;

use super::graph::{ImportedEdge, WEIGHTS, node_id};
use super::options::{TieLayout, TieOptions, WeightField};
use crate::column_names::column_name;
use crate::context::ReadResult;
use crate::tables::cell::RawCell;
use crate::tables::raw_table::RawTable;
use crate::wording::{listed, quoted, unknown};

/// These pairs of headers name the two ends of a tie. They are compared without spaces or `_`.
const END_HEADERS: [[&str; 2]; 18] = [
    ["source", "target"],
    ["from", "to"],
    ["src", "dst"],
    ["ego", "alter"],
    ["agent", "other"],
    ["sender", "receiver"],
    ["sender", "recipient"],
    ["caller", "callee"],
    ["follower", "followee"],
    ["fromnodeid", "tonodeid"],
    ["sourceid", "targetid"],
    ["fromid", "toid"],
    ["node1", "node2"],
    ["id1", "id2"],
    ["name1", "name2"],
    ["person1", "person2"],
    ["i", "j"],
    ["u", "v"],
];
/// A column with one of these words in its header says when a tie was seen.
const TIME_WORDS: [&str; 11] =
    ["t", "time", "timestamp", "date", "datetime", "day", "year", "wave", "tick", "start", "end"];
/// A numbered column with one of these words in its header holds nominations.
const NOMINATION_WORDS: [&str; 5] = ["friend", "nom", "alter", "choice", "best"];
/// These ids mean "nobody", as the usual gaps do. Other spellings that are gaps among numbers, such
/// as "Na", are names here.
const NOBODY: [&str; 5] = ["none", "None", "-", "?", "."];
/// Whether two columns hold the same people is judged from this many rows.
const COMPARED_ROWS: usize = 20_000;
const NAME_ENDS: &str = "name the two with `network.source` and `network.target`";

/// The indices of a table's columns, by what they hold.
pub(crate) struct TieColumns {
    pub(crate) source: usize,
    /// There are several if each row has a person's nominations.
    pub(crate) targets: Vec<usize>,
    pub(crate) weight: Option<usize>,
    /// Whether an empty weight means that there is no tie, as under a column of ticks.
    pub(crate) is_ticked: bool,
}

/// Returns the id of the person in a cell, if it names anyone.
pub(crate) fn person(cell: &RawCell) -> Option<Cow<'_, str>> {
    match cell {
        _ if cell.is_gap() || NOBODY.contains(&cell.as_text()) => None,
        RawCell::Text(text) => Some(node_id(text)),
        other => Some(other.to_string().into()),
    }
}

/// Returns the source and target columns, if they have their usual names.
pub(crate) fn end_columns(names: &[String]) -> Option<[usize; 2]> {
    let position = |end: &str| names.iter().position(|name| name.replace('_', "") == end);
    END_HEADERS.iter().find_map(|[from, to]| Some([position(from)?, position(to)?]))
}

/// Returns each group of columns whose names differ only in a number, as `friend1` and `friend2`.
pub(crate) fn nomination_groups(names: &[String]) -> Vec<Vec<usize>> {
    let mut groups = IndexMap::<_, Vec<usize>>::new();
    for (column, name) in names.iter().enumerate() {
        let stem = name.trim_end_matches(char::is_numeric);
        if stem.len() < name.len() && stem != "column_" {
            groups.entry(stem).or_default().push(column);
        }
    }
    groups.into_values().filter(|group| group.len() > 1).collect()
}

impl TieColumns {
    fn pair([source, target]: [usize; 2]) -> Self {
        Self { source, targets: vec![target], weight: None, is_ticked: false }
    }

    /// Returns the ends that the world names, if it names any. A column that it leaves open is the
    /// first that is left, or for nominations all that are left.
    fn named(table: &TieTable<'_>, options: &TieOptions) -> ReadResult<Option<Self>> {
        let are_nominations = options.layout == Some(TieLayout::Nominations);
        if options.source.is_none() && options.targets.is_empty() && !are_nominations {
            return Ok(None);
        }
        let targets = options.targets.iter().map(|key| table.find(key));
        let mut targets: Vec<usize> = targets.collect::<ReadResult<_>>()?;
        let mut left = table.possible_ends().into_iter().filter(|column| !targets.contains(column));
        let source = match &options.source {
            Some(key) => table.find(key)?,
            None => left.next().ok_or("no column is left for `network.source`")?,
        };
        let left: Vec<usize> = left.filter(|&column| column != source).collect();
        if targets.is_empty() {
            let mut groups = nomination_groups(&table.names);
            groups.retain(|group| !group.contains(&source));
            targets = match (&groups[..], left.len()) {
                ([group], _) if options.layout != Some(TieLayout::EdgeList) => group.clone(),
                ([], 1..) if are_nominations => left,
                (_, 1) => left,
                _ => return Err("name the column of a tie's other end with `network.target`, or several with `network.targets`".into()),
            };
        }
        if targets.contains(&source) {
            return Err("`network.source` and `network.target` name the same column".into());
        }
        Ok(Some(Self { targets, ..Self::pair([source; 2]) }))
    }

    /// Finds the columns of a table that has a header.
    pub(crate) fn under_header(table: &RawTable, options: &TieOptions) -> ReadResult<Self> {
        let table = TieTable::new(table);
        let mut columns = match Self::named(&table, options)? {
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

    /// Finds the columns of a table that has no header. A row is two people and perhaps a weight,
    /// unless its values suggest something else.
    pub(crate) fn by_position(
        raw: &RawTable,
        is_konect: bool,
        options: &TieOptions,
    ) -> ReadResult<Self> {
        let table = TieTable::new(raw);
        let named = Self::named(&table, options)?;
        let has_named_ends = named.is_some();
        let mut columns = named.unwrap_or(Self::pair([0, 1]));
        if let WeightField::Named(key) = &options.weight {
            columns.weight = Some(table.find(key)?);
        }
        let is_list = is_konect || options.layout.is_some() || columns.weight.is_some();
        if !has_named_ends && !is_list {
            table.check_pairs(options)?;
        }
        if options.header.is_none() && !is_konect && columns.targets.len() == 1 {
            table.check_first_row([columns.source, columns.targets[0]])?;
        }
        let is_third_free = columns.source < 2 && columns.targets.iter().all(|&target| target < 2);
        if options.weight == WeightField::Usual
            && is_third_free
            && raw.columns.len() > 2
            && table.is_numeric(2)
        {
            if table.holds_times(2) {
                return Err("its third column could be weights or times; set `network.weight = 3`, or `network.weight = false`".into());
            }
            columns.weight = Some(2);
        }
        Ok(columns)
    }
}

/// A table of ties, with the tests that tell its columns apart.
struct TieTable<'a> {
    table: &'a RawTable,
    names: Vec<String>,
}

impl<'a> TieTable<'a> {
    fn new(table: &'a RawTable) -> Self {
        Self { table, names: table.columns.iter().map(|(header, _)| column_name(header)).collect() }
    }

    fn cells(&self, column: usize) -> &'a [RawCell] {
        let (_, cells) = &self.table.columns[column];
        cells
    }

    fn header(&self, column: usize) -> &'a str {
        let (header, _) = &self.table.columns[column];
        header
    }

    fn describe(&self, columns: &[usize]) -> String {
        listed(columns.iter().map(|&column| quoted(self.header(column))), 6)
    }

    fn values(&self, column: usize) -> impl Iterator<Item = &'a RawCell> + Clone + use<'a> {
        self.cells(column).iter().filter(|cell| !cell.is_gap_among_numbers())
    }

    fn has_gaps(&self, column: usize) -> bool {
        self.values(column).count() < self.table.len()
    }

    fn is_numeric(&self, column: usize) -> bool {
        self.values(column).all(RawCell::is_number)
    }

    fn people(&self, column: usize, rows: usize) -> HashSet<Cow<'a, str>> {
        self.cells(column).iter().take(rows).filter_map(person).collect()
    }

    /// Returns the share of two columns' values that both have.
    fn overlap(&self, a: usize, b: usize) -> f64 {
        let [a, b] = [a, b].map(|column| self.people(column, COMPARED_ROWS));
        a.intersection(&b).count() as f64 / a.union(&b).count().max(1) as f64
    }

    /// Finds the column that a key names, by its header or by its position from 1.
    fn find(&self, key: &str) -> ReadResult<usize> {
        let columns = || 0..self.names.len();
        let exact = columns().find(|&column| self.header(column) == key);
        let similar = || columns().find(|&column| self.names[column] == column_name(key));
        let position = || columns().find(|column| key.parse() == Ok(column + 1));
        let found = exact.or_else(similar).or_else(position);
        found.ok_or_else(|| unknown("column", key, columns().map(|column| self.header(column))))
    }

    /// Returns the columns that are neither an index nor, by their headers, a weight or a time.
    fn possible_ends(&self) -> Vec<usize> {
        let is_possible = |&column: &usize| {
            let name = &*self.names[column];
            !["", "unnamed_0"].contains(&name)
                && !WEIGHTS.contains(&name)
                && !ImportedEdge::VALUES.contains(&name)
                && !name.split('_').any(|word| TIME_WORDS.contains(&word))
        };
        (0..self.names.len()).filter(is_possible).collect()
    }

    /// Returns whether two columns could hold the ids of the same people.
    fn could_be_ends(&self, [a, b]: [usize; 2]) -> bool {
        let numbers = || {
            let cells =
                self.values(a).take(COMPARED_ROWS).chain(self.values(b).take(COMPARED_ROWS));
            cells.filter_map(RawCell::as_plain_number)
        };
        let are_flags =
            self.table.len() > 2 && numbers().all(|number| number == 0.0 || number == 1.0);
        let is_numeric = self.is_numeric(a);
        (is_numeric == self.is_numeric(b) || self.overlap(a, b) > 0.0)
            && !(is_numeric && (are_flags || numbers().any(|number| number.fract() != 0.0)))
    }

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
                "nothing shows which of its columns ({}) are a tie's two ends; {NAME_ENDS}, or set \
                 `network.layout` to \"matrix\" or \"nominations\"",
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

    /// Returns whether a column's numbers look like years, dates or Unix times, or only ever rise.
    fn holds_times(&self, column: usize) -> bool {
        let numbers = self.values(column).filter_map(RawCell::as_plain_number);
        let are_within = |low: f64, high: f64| {
            numbers.clone().all(|number| number.fract() == 0.0 && (low..high).contains(&number))
        };
        let rises = numbers.clone().zip(numbers.clone().skip(1)).filter(|(a, b)| a < b);
        numbers.clone().next().is_some()
            && (are_within(1900.0, 2100.0)
                || are_within(19e6, 21e6)
                || numbers.clone().all(|number| number >= 1e8)
                || numbers.clone().is_sorted() && rises.count() >= 20)
    }

    /// Returns whether three columns look as much like a time and two people as like two people and
    /// a weight.
    fn may_start_with_times(&self) -> bool {
        let numbers = |column| self.values(column).filter_map(RawCell::as_plain_number);
        let are_contacts = self.is_numeric(0)
            && numbers(0).is_sorted()
            && numbers(2).all(|number| number.fract() == 0.0)
            && self.cells(1).iter().zip(self.cells(2)).all(|(a, b)| a != b);
        let [first_pair, last_pair] = [self.overlap(0, 1), self.overlap(1, 2)];
        last_pair > 2.0 * first_pair
            || are_contacts && last_pair >= first_pair
            || self.holds_times(0) && !self.holds_times(1)
    }

    /// Fails unless the rows of a table with no header can only be pairs, with or without weights.
    fn check_pairs(&self, options: &TieOptions) -> ReadResult<()> {
        let width = self.names.len();
        let are_numbered = self.is_numeric(0) && self.is_numeric(1);
        let doubt = |readings: &str| {
            Err(format!(
                "it has no header, and {readings}; set `network.layout` to \"edge_list\", \
                 \"adjacency_list\" or \"matrix\", or give the columns' positions in \
                 `network.source`, `network.target` and `network.weight`"
            ))
        };
        if width > 3 || width == 3 && !self.is_numeric(2) {
            let row = self
                .cells(width - 1)
                .iter()
                .position(|cell| cell.is_filled() && (width > 3 || !cell.is_number()));
            let row = self.table.locations.describe(row.unwrap_or(0));
            return doubt(&format!(
                "{row} could be a person and their ties, a tie with more columns, or names with \
                 spaces that need quotes"
            ));
        } else if width == 3 && self.may_start_with_times() {
            return doubt("a row could be two people and a weight, or a time and two people");
        } else if !self.could_be_ends([0, 1]) {
            return doubt("its first two columns do not look like the same kind of people");
        } else if width == 3 && are_numbered && options.weight == WeightField::Usual {
            let rows = self.table.len();
            let is_known =
                |cell: &RawCell| self.cells(0).contains(cell) || self.cells(1).contains(cell);
            let repeats_in_row = |(row, third): (usize, &RawCell)| {
                (0..2).any(|column| self.cells(column).get(row) == Some(third))
            };
            // In an adjacency list everyone has one row, and lists others.
            if self.people(0, COMPARED_ROWS).len() == rows.min(COMPARED_ROWS)
                && !self.cells(2).iter().enumerate().any(repeats_in_row)
                && self.values(2).take(100).all(is_known)
            {
                return doubt(
                    "a row could be two people and a weight, or a person and their two ties",
                );
            }
        }
        Ok(())
    }

    /// Fails if the first row is two words that no other row has, since it may then be a header.
    fn check_first_row(&self, ends: [usize; 2]) -> ReadResult<()> {
        let first = ends.map(|column| self.cells(column).first().unwrap_or(&RawCell::Empty));
        let mut later = ends.into_iter().flat_map(|column| self.cells(column).iter().skip(1));
        let has_weight = (0..self.names.len()).any(|column| {
            !ends.contains(&column) && self.cells(column).first().is_some_and(RawCell::is_number)
        });
        if self.table.len() > 1
            && !has_weight
            && !first.iter().all(|cell| cell.is_number())
            && !later.any(|cell| first.contains(&cell))
        {
            return Err(format!(
                "{} could be a header, or a tie between {} and {}; set `network.header` to true or false",
                self.table.locations.describe(0),
                quoted(&first[0].to_string()),
                quoted(&first[1].to_string())
            ));
        }
        Ok(())
    }
}
