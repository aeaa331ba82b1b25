//! The names, verbs and columns that a world has because it has families.

use sim_core::{AgentId, AgentTable, Cells, EngineBuilder, SocietyView};

use super::family::{Families, Family, FamilyChange, FamilyStep, Kinship};
use crate::compile::Compiler;
use crate::expr::{
    CircleLister, FieldReading, FieldSubject, FieldValues, Verb, VerbArguments, VerbCall,
};

fn together(step: FamilyStep, call: VerbCall) -> FamilyChange {
    FamilyChange(step, [call.actor, call.other], call.cause.decision)
}

const VERBS: &[Verb] = &[
    Verb {
        name: "couple",
        needs_other: true,
        arguments: VerbArguments::None,
        act: |call, out| out.act(together(FamilyStep::Couple, call)),
    },
    Verb {
        name: "marry",
        needs_other: true,
        arguments: VerbArguments::None,
        act: |call, out| out.act(together(FamilyStep::Marry, call)),
    },
    Verb {
        name: "separate",
        needs_other: true,
        arguments: VerbArguments::None,
        act: |call, out| out.act(together(FamilyStep::Separate, call)),
    },
    Verb {
        name: "move_out",
        needs_other: false,
        arguments: VerbArguments::None,
        act: |call, out| {
            out.act(FamilyChange(FamilyStep::MoveOut, [call.actor; 2], call.cause.decision))
        },
    },
];

/// Makes the lister of a circle, from an expression for one agent's.
macro_rules! circle {
    (|$families:ident, $agent:ident| $members:expr) => {
        |society, agents, receive| {
            let $families = Families::new(society);
            agents.iter().for_each(|&$agent| receive($members));
        }
    };
}

const CIRCLES: &[(&str, CircleLister)] = &[
    ("household", circle!(|families, agent| &families.household(agent))),
    ("housemates", circle!(|families, agent| &families.housemates(agent))),
    ("partner", circle!(|families, agent| families.of(agent).partner.as_slice())),
    ("parents", circle!(|families, agent| &families.of(agent).parents)),
    ("children", circle!(|families, agent| &families.of(agent).children)),
];

pub(crate) fn declare(compiler: &mut Compiler<'_>, has_block: bool) {
    use FieldSubject::{Agent, Pair};
    use FieldValues::{Count, Truth};
    fn each<T: Into<f64>>(
        read: FieldReading<'_>,
        value: impl Fn(&Families<'_>, AgentId, AgentId) -> T,
    ) {
        let families = Families::new(read.society);
        read.each_pair(|agent, other| value(&families, agent, other));
    }
    let names = &mut compiler.names;
    names.add_block("life", has_block, VERBS, CIRCLES);
    if !has_block {
        return;
    }
    compiler.catalog.layouts.insert("families", Vec::new());
    names.columns.extend(["partner", "married", "household", "parents"].map(String::from));
    names.add_field("family.partnered", Agent, Truth, |read| {
        each(read, |all, agent, _| all.of(agent).partner.is_some())
    });
    names.add_field("family.married", Agent, Truth, |read| {
        each(read, |all, agent, _| all.of(agent).is_married)
    });
    names.add_field("family.children", Agent, Count, |read| {
        each(read, |all, agent, _| all.of(agent).children.len() as u32)
    });
    names.add_field("family.dependants", Agent, Count, |read| {
        each(read, |all, agent, _| all.dependants(agent).count() as u32)
    });
    names.add_field("family.housemates", Agent, Count, |read| {
        each(read, |all, agent, _| all.housemate_count(agent) as u32)
    });
    names.add_field("family.with_parent", Agent, Truth, |read| {
        each(read, |all, agent, _| {
            all.of(agent).parents.iter().any(|&parent| all.are_housemates(agent, parent))
        });
    });
    names.add_field("tie.partner", Pair, Truth, |read| {
        each(read, |all, agent, other| all.of(agent).partner == Some(other))
    });
    names.add_field("tie.parent", Pair, Truth, |read| {
        each(read, |all, agent, other| all.of(agent).parents.contains(&other))
    });
    names.add_field("tie.child", Pair, Truth, |read| {
        each(read, |all, agent, other| all.of(agent).children.contains(&other))
    });
    names.add_field("tie.kin", Pair, Truth, |read| {
        each(read, |all, agent, other| all.are_kin(agent, other))
    });
    names.add_field("tie.housemate", Pair, Truth, |read| {
        each(read, |all, agent, other| all.are_housemates(agent, other))
    });
}

pub(super) fn add_table_columns(engine: &mut EngineBuilder) {
    fn cells<T>(society: &SocietyView<'_>, agents: &[AgentId], cell: fn(&Family) -> T) -> Vec<T> {
        let families = society.agents::<Family>();
        agents.iter().map(|&agent| cell(families.get(agent))).collect()
    }
    engine.add_table_column(AgentTable::Agents, "parents", |society, agents| {
        Cells::AgentLists(cells(society, agents, |family| family.parents.to_vec()))
    });
    engine.add_table_column(AgentTable::States, "partner", |society, agents| {
        Cells::OptionalCounts(cells(society, agents, |family| Some(family.partner?.0)))
    });
    engine.add_table_column(AgentTable::States, "married", |society, agents| {
        Cells::Flags(cells(society, agents, |family| family.is_married))
    });
    engine.add_table_column(AgentTable::States, "household", |society, agents| {
        Cells::Counts(cells(society, agents, |family| family.household))
    });
}
