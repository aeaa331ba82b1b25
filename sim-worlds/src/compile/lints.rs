//! Finds the mistakes that show only once a whole world is compiled: what can never happen, and
//! what is never used.

use sim_import::wording::{listed, quoted};

use super::compiler::{ChoiceOutline, Compiler};
use super::memory_use::{MemoryUse, RecallUse};
use crate::config::WorldConfig;
use crate::expr::{ConditionSolver, Expr, Satisfiability};

/// The largest number of conditions that are solved, so that a huge world is still checked quickly.
const MAX_SOLVED: usize = 3000;
/// In a population up to this size, people who are paired at random soon know each other.
const MAX_ACQUAINTED: u32 = 12;

/// Reports questions that can have no open option, conditions that never hold, and unused cues and
/// parameters.
///
/// An option's condition that has a mistake was compiled as true, so it causes no second error.
pub(crate) fn check_world(compiler: &mut Compiler<'_>, config: &WorldConfig) {
    let Compiler {
        diagnostics,
        catalog,
        names,
        cue_conditions: cues,
        attribute_ranges,
        choices,
        ..
    } = compiler;
    let solver = ConditionSolver { names, catalog, attribute_ranges };
    let mut remaining = MAX_SOLVED;
    let mut solve = |holding: &Expr, failing: &[&Expr]| {
        remaining = remaining.saturating_sub(1);
        if remaining == 0 {
            Satisfiability::Unknown
        } else {
            solver.solve(holding, failing.iter().copied())
        }
    };
    for ChoiceOutline { name, span, asked_when, options, .. } in choices {
        let conditions: Vec<&Expr> = options.iter().map(|(_, condition)| condition).collect();
        if let Satisfiability::Possible { example, is_certain } = solve(asked_when, &conditions)
            && !options.is_empty()
        {
            let when = if example.is_empty() { example } else { format!(", as when {example}") };
            let message = |can| {
                format!(
                    "`{name}` {can} be left with no open option{when}; leave one option without a `when`"
                )
            };
            match is_certain {
                true => diagnostics.error(span.clone(), message("can")),
                false => diagnostics.warn(span.clone(), message("may")),
            }
        }
        for (span, condition) in options.iter().filter(|(_, condition)| !condition.is_switch()) {
            if let Satisfiability::Never = solve(condition, &[]) {
                diagnostics
                    .warn(span.clone(), "this can never hold, so the option is never open".into());
            }
        }
    }
    if diagnostics.has_errors() {
        return;
    }
    for (id, (name, cue)) in config.cues.iter().enumerate() {
        let shown_in = || catalog.questions.iter().filter(|kind| kind.cues.contains(&id.into()));
        if shown_in().next().is_none() && !names.is_used(name.get_ref()) {
            diagnostics.warn(
                name.span(),
                format!(
                    "no question lists the cue `{name}` in its `cues`, and no expression uses it"
                ),
            );
        } else if cues[id].is_switch() {
            continue;
        } else if let Satisfiability::Never = solve(&cues[id], &[]) {
            diagnostics.warn(cue.when.span(), format!("the cue `{name}` can never hold"));
        } else if let Some(group) = catalog.cues[id].group {
            for kind in shown_in() {
                let earlier =
                    kind.cues.iter().map(|cue| cue.index()).take_while(|&other| other != id);
                let earlier: Vec<usize> =
                    earlier.filter(|&other| catalog.cues[other].group == Some(group)).collect();
                let conditions: Vec<&Expr> = earlier.iter().map(|&other| &cues[other]).collect();
                if !earlier.is_empty()
                    && matches!(solve(&cues[id], &conditions), Satisfiability::Never)
                {
                    let earlier =
                        listed(earlier.iter().map(|&other| quoted(&catalog.cues[other].name)), 4);
                    let message = format!(
                        "`{}` never shows `{name}`: of its group, {earlier} will always come first",
                        kind.name
                    );
                    diagnostics.warn(name.span(), message);
                }
            }
        }
    }
    for name in config.params.keys().filter(|name| !names.is_used(name.get_ref())) {
        diagnostics.warn(name.span(), format!("nothing uses the parameter `{name}`"));
    }
}

/// Warns of each `recall` and `history` that can find nothing, or next to nothing, in a world of
/// this many `agents`.
pub(crate) fn check_memories(compiler: &mut Compiler<'_>, agents: u32) {
    let Compiler { diagnostics, catalog, memory_use, .. } = compiler;
    if diagnostics.has_errors() {
        return;
    }
    let MemoryUse { sources, recalls, histories, about_strangers } = memory_use;
    let how_to_form = "add an effect such as `remember('KIND')`";
    for (span, window) in histories {
        if !sources.iter().any(|source| window.includes(source.kind)) {
            let of = if window.of.is_some() { " of these kinds" } else { "" };
            let message = format!(
                "this history is always empty, since nothing forms a memory{of}; {how_to_form}"
            );
            diagnostics.warn(span.clone(), message);
        }
    }
    let names_anyone =
        sources.iter().any(|source| catalog.memories[source.kind.index()].text.mentions_other());
    for RecallUse { question, span, is_about_person } in recalls {
        let kind = catalog.question(*question);
        let only_about_them = |problem: &str| {
            format!(
                "`{}` recalls only memories about the other person, {problem}; write `history = {}` to \
                 show the latest events, whoever they were about",
                kind.name, kind.recall
            )
        };
        let message = if sources.is_empty() {
            format!("`{}` recalls nothing, since nothing forms a memory; {how_to_form}", kind.name)
        } else if *is_about_person && !sources.iter().any(|source| source.is_about_person) {
            only_about_them("and no memory that is formed is about a person")
        } else if about_strangers.contains(question)
            && agents > MAX_ACQUAINTED
            && kind.linked == 0.0
            && !names_anyone
        {
            only_about_them("who is drawn anew from everyone for each game")
        } else {
            continue;
        };
        diagnostics.warn(span.clone(), message);
    }
}
