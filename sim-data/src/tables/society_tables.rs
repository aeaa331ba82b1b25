//! Defines the tables that are read from the society itself: `agents`, `states` and `ties`.

use sim_core::{AgentId, AgentTable, Attribute, Cells, SocietyView, TickLog};

use super::builder::{Columns, TableResult};

/// Builds a table's rows for some of the agents.
pub(super) type AgentRows = fn(&[AgentId], &TickLog, &SocietyView<'_>) -> TableResult;

pub(super) fn agents(agents: &[AgentId], log: &TickLog, society: &SocietyView<'_>) -> TableResult {
    let mut columns = Columns::of(agents)
        .add("agent", |&agent| agent)
        .add("name", |&agent| society.persona(agent).name.as_str())
        .add("arrived", |_| log.tick);
    columns = with_plugins(columns, society, AgentTable::Agents);
    columns = with_attributes(columns, society, |_| true);
    if society.catalog.records_sampled {
        let attributes = &society.catalog.attributes;
        // The column gives way to an attribute of its name.
        let is_taken =
            attributes.iter().any(|attribute| attribute.name.eq_ignore_ascii_case("sampled"));
        columns = columns.list(if is_taken { "_sampled" } else { "sampled" }, |&agent| {
            let is_sampled = move |&(index, attribute): &(usize, &Attribute)| {
                !attribute.has_gaps
                    && log.supplied.get(agent.index() * attributes.len() + index) != Some(&true)
            };
            Some(
                attributes
                    .iter()
                    .enumerate()
                    .filter(is_sampled)
                    .map(|(_, attribute)| &attribute.name),
            )
        });
    }
    columns.finish()
}

/// Adds a column for each attribute that `is_wanted`.
fn with_attributes<'a>(
    mut columns: Columns<'a, AgentId>,
    society: &SocietyView<'_>,
    is_wanted: fn(&Attribute) -> bool,
) -> Columns<'a, AgentId> {
    let attributes = society.catalog.attributes.iter().enumerate();
    for (index, attribute) in attributes.filter(|(_, attribute)| is_wanted(attribute)) {
        columns = columns.attribute(attribute, |&agent| society.persona(agent).attribute(index));
    }
    columns
}

pub(super) fn states(agents: &[AgentId], log: &TickLog, society: &SocietyView<'_>) -> TableResult {
    let catalog = society.catalog;
    let mut columns = Columns::of(agents).add("tick", |_| log.tick).add("agent", |&agent| agent);
    for (index, stat) in catalog.stats.iter().enumerate().filter(|(_, stat)| !stat.hidden) {
        let value = society.stat_reader(index.into());
        columns = columns.add(&stat.name, |&agent| value(agent));
    }
    columns = with_plugins(columns, society, AgentTable::States);
    with_attributes(columns, society, |attribute| attribute.changes).finish()
}

pub(super) fn ties(agents: &[AgentId], log: &TickLog, society: &SocietyView<'_>) -> TableResult {
    let held = |agent| society.network.ties_of(agent).map(move |(other, tie)| (agent, other, tie));
    let mut rows = Vec::new();
    agents.iter().for_each(|&agent| rows.extend(held(agent)));
    Columns::of(&rows)
        .add("tick", |_| log.tick)
        .add("agent", |&(agent, _, _)| agent)
        .add("other", |&(_, other, _)| other)
        .add("kind", |(_, _, tie)| &society.catalog.tie_kinds[tie.kind.index()])
        .add("affection", |(_, _, tie)| tie.affection)
        .add("respect", |(_, _, tie)| tie.respect)
        .finish()
}

/// Adds the columns that the world's plugins give a table.
fn with_plugins<'a>(
    mut columns: Columns<'a, AgentId>,
    society: &SocietyView<'_>,
    table: AgentTable,
) -> Columns<'a, AgentId> {
    for (name, cells) in society.table_columns(table, columns.rows()) {
        columns = columns.append(match &cells {
            Cells::Flags(cells) => Columns::of(cells).add(name, |&cell| cell).into_built(),
            Cells::Amounts(cells) => Columns::of(cells).add(name, |&cell| cell).into_built(),
            Cells::Counts(cells) => Columns::of(cells).add(name, |&cell| cell).into_built(),
            Cells::OptionalCounts(cells) => Columns::of(cells).add(name, |&cell| cell).into_built(),
            Cells::Names(names, cells) => {
                Columns::of(cells).add(name, |&cell| Some(&names[cell?])).into_built()
            }
            Cells::AgentLists(cells) => {
                Columns::of(cells).list(name, |cell| Some(cell.iter().copied())).into_built()
            }
        });
    }
    columns
}
