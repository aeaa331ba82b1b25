//! Mistakes that show only once a whole world is compiled: what can never happen, or is never used.

use sim_import::wording::{listed, quoted};

use super::compiler::{Compiler, OptionConditions};
use crate::config::WorldConfig;
use crate::expr::{ConditionSolver, Expr, Satisfiability};

/// The most conditions that are judged, so that a vast world is still checked quickly.
const JUDGED: usize = 3000;

/// An option's condition that has a mistake stands in as true, so that brings no second error.
pub(crate) fn check_world(compiler: &mut Compiler<'_>, file: &WorldConfig) {
    let Compiler { diagnostics, catalog, names, cues, ranges, menus, .. } = compiler;
    let (logic, mut left) = (ConditionSolver { names, catalog, ranges }, JUDGED);
    let mut judge = |holding: &Expr, failing: &[&Expr]| {
        left = left.saturating_sub(1);
        if left == 0 {
            Satisfiability::Unknown
        } else {
            logic.judge(holding, failing.iter().copied())
        }
    };
    for OptionConditions { name, span, asked_when, options } in menus {
        let conditions: Vec<&Expr> = options.iter().map(|option| &option.1).collect();
        if let Satisfiability::Possible { example, is_sure } = judge(asked_when, &conditions)
            && !options.is_empty()
        {
            let when = if example.is_empty() { example } else { format!(", as when {example}") };
            let message = |can| {
                format!(
                    "`{name}` {can} be left with no open option{when}; leave one option without a `when`"
                )
            };
            match is_sure {
                true => diagnostics.error(span.clone(), message("can")),
                false => diagnostics.warn(span.clone(), message("may")),
            }
        }
        for (span, condition) in options.iter().filter(|option| option.1.is_beyond_switches()) {
            if let Satisfiability::Never = judge(condition, &[]) {
                diagnostics
                    .warn(span.clone(), "this can never hold, so the option is never open".into());
            }
        }
    }
    if diagnostics.has_errors() {
        return;
    }
    for (id, (name, cue)) in file.cues.iter().enumerate() {
        let shown_in = || catalog.questions.iter().filter(|kind| kind.cues.contains(&id.into()));
        if shown_in().next().is_none() && !names.is_used(name.get_ref()) {
            diagnostics.warn(
                name.span(),
                format!(
                    "no question lists the cue `{name}` in its `cues`, and no expression uses it"
                ),
            );
        } else if !cues[id].is_beyond_switches() {
            continue;
        } else if let Satisfiability::Never = judge(&cues[id], &[]) {
            diagnostics.warn(cue.when.span(), format!("the cue `{name}` can never hold"));
        } else if let Some(group) = catalog.cues[id].group {
            for kind in shown_in() {
                let earlier =
                    kind.cues.iter().map(|cue| cue.index()).take_while(|&other| other != id);
                let earlier: Vec<usize> =
                    earlier.filter(|&other| catalog.cues[other].group == Some(group)).collect();
                let conditions: Vec<&Expr> = earlier.iter().map(|&other| &cues[other]).collect();
                if !earlier.is_empty()
                    && matches!(judge(&cues[id], &conditions), Satisfiability::Never)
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
    for name in file.params.keys().filter(|name| !names.is_used(name.get_ref())) {
        diagnostics.warn(name.span(), format!("nothing uses the parameter `{name}`"));
    }
}
