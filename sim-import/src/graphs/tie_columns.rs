//! Says which columns of a list of ties are its source, its targets and its weight, where the world
//! or the usual headers name them.

use indexmap::IndexMap;

use super::tie_table::TieTable;
use crate::context::ReadResult;
use crate::tie_options::{TieLayout, TieOptions};

/// These pairs of headers name the two ends of a tie, perhaps followed by `id` or `name`. They are
/// compared without spaces or `_`.
const END_HEADERS: [[&str; 2]; 17] = [
    ["source", "target"],
    ["from", "to"],
    ["src", "dst"],
    ["ego", "alter"],
    ["agent", "other"],
    ["sender", "receiver"],
    ["sender", "recipient"],
    ["caller", "callee"],
    ["follower", "followee"],
    ["nominator", "nominee"],
    ["fromnode", "tonode"],
    ["node1", "node2"],
    ["id1", "id2"],
    ["name1", "name2"],
    ["person1", "person2"],
    ["i", "j"],
    ["u", "v"],
];

/// The indices of a table's columns, by what they hold.
pub(crate) struct TieColumns {
    pub(crate) source: usize,
    /// There are several if each row has a person's nominations.
    pub(crate) targets: Vec<usize>,
    pub(crate) weight: Option<usize>,
    /// Whether an empty weight means that there is no tie, as under a column of ticks.
    pub(crate) is_ticked: bool,
}

/// Returns the source and target columns, if they have their usual names.
pub(crate) fn end_columns(names: &[String]) -> Option<[usize; 2]> {
    let names: Vec<String> = names.iter().map(|name| name.replace('_', "")).collect();
    ["", "id", "name"].iter().find_map(|suffix| {
        let position = |end| names.iter().position(|name| name.strip_suffix(suffix) == Some(end));
        END_HEADERS.iter().find_map(|&[from, to]| Some([position(from)?, position(to)?]))
    })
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
    pub(super) fn pair([source, target]: [usize; 2]) -> Self {
        Self { source, targets: vec![target], weight: None, is_ticked: false }
    }

    /// Returns the ends that the world names, if it names any. A column that it leaves open is the
    /// first that is left, or for nominations all that are left.
    pub(super) fn named(table: &TieTable<'_>, options: &TieOptions) -> ReadResult<Option<Self>> {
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
}
