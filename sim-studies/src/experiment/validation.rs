//! From an experiment's file to its design, with every mistake found before a model is loaded.

use std::collections::BTreeSet;
use std::sync::Arc;

use sim_agents::PromptDifference;
use sim_runner::{Error, RunSpec};
use sim_worlds::{MindKind, MindSettings, World, WorldText};

use super::config::ExperimentText;
use super::design::{Design, MAX_RUNS, Planned, Teaching};

/// The design, the spec of the shared world, and then each arm's. `settings` are each an arm's name,
/// a key and a value.
pub(super) fn validate(
    mut text: ExperimentText,
    settings: &[[String; 3]],
    threads: Option<usize>,
) -> Result<(Design, RunSpec, Vec<RunSpec>), Error> {
    let pool = Arc::new(sim_runner::thread_pool(threads)?);
    let first = RunSpec::in_pool(text.world, 0, pool.clone())?;
    text.world = first.source;
    for name in first.world.untimed() {
        text.world.set(&format!("interventions.'{name}'.at"), &(text.warm_up + 1).to_string())?;
    }
    // A warm-up is in no arm's error, so it has no audits.
    text.world.set("mind.budget", "0")?;
    let shared = RunSpec::in_pool(text.world.clone(), 0, pool.clone())?;
    text.world.set("mind.budget", &text.audit_budget.to_string())?;
    let (warm_up, ticks) = (text.warm_up, text.ticks.unwrap_or(shared.ticks));
    if ticks <= warm_up {
        return Err(Error::Usage(format!(
            "the experiment stops at tick {ticks}, and its warm-up takes {warm_up}; `ticks` counts the warm-up too"
        )));
    }
    let all = text.arms()?;
    if let Some([name, ..]) =
        settings.iter().find(|it| all.iter().all(|(arm, _)| arm.arm.as_ref() != Some(&it[0])))
    {
        return Err(Error::Usage(format!("--set names the arm `{name}`, and there is none")));
    }
    let (mut planned, mut specs, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    let mut overridden = BTreeSet::new();
    for (arm, mut source) in all {
        let is_ours = |key: &String| {
            first.world.untimed().any(|name| *key == format!("interventions.{name}.at"))
        };
        overridden.extend(text.overridden(&source).into_iter().filter(|key| !is_ours(key)));
        for [_, key, value] in settings.iter().filter(|it| arm.arm.as_ref() == Some(&it[0])) {
            source.set(key, value)?;
        }
        let spec = RunSpec::in_pool(source, 0, pool.clone()).and_then(|spec| {
            spec.check_external_mind()?;
            check_arm(&spec.world, &shared.world, &text)?;
            Ok(spec)
        });
        let name = arm.label();
        let spec = spec.map_err(|error| match error.is_bad_input() {
            true => Error::Usage(format!("in the arm `{name}`, {error}")),
            false => error,
        })?;
        warnings.extend(unseen(
            &name,
            &spec.world,
            [&shared].into_iter().chain(&specs).map(RunSpec::world),
        )?);
        planned.push(Planned { arm, fingerprint: fingerprint(&spec)?, models: Vec::new() });
        specs.push(spec);
    }
    warnings.extend(overridden.iter().map(|key| {
        format!("a flag sets `{key}`, and an arm or the grid has its own value, which stands")
    }));
    let worlds: Vec<&World> = specs.iter().map(RunSpec::world).collect();
    let remarks =
        worlds.iter().flat_map(|it| &it.remarks.warnings).cloned().collect::<BTreeSet<_>>();
    // A parameter may be there for some of the arms alone.
    let is_common = |it: &String| worlds.iter().all(|world| world.remarks.warnings.contains(it));
    warnings
        .extend(remarks.into_iter().filter(|it| !it.starts_with("nothing uses") || is_common(it)));
    let minds = || {
        worlds.iter().copied().chain((warm_up > 0).then_some(shared.world())).flat_map(World::minds)
    };
    let budget = minds().any(|it| it.kind == MindKind::Hybrid).then_some(first.world.mind.budget);
    if budget.is_some() && !shared.world.mind.focal.is_empty() {
        warnings.push("in an experiment the student answers the focal agents too; to have the model answer them, put them in a group of [minds]".into());
    }
    let design = Design {
        populace: sim_data::VERSION.into(),
        outcomes: text.outcomes(&worlds, ticks)?,
        name: text.name,
        warm_up,
        ticks,
        first_seed: text.first_seed,
        seeds: text.seeds,
        shared: fingerprint(&shared)?,
        arms: planned,
        warm_up_models: Vec::new(),
        models: Vec::new(),
        teaching: minds().any(is_taught).then_some(Teaching {
            taught: Default::default(),
            budget,
            tokens: 0,
            warnings: Vec::new(),
        }),
        warnings,
    };
    if !design.fits() {
        return Err(Error::Usage(format!(
            "an experiment may have {MAX_RUNS} runs at most, and seeds below 2^63"
        )));
    }
    Ok((design, shared, specs))
}

/// Whether it needs a student or a panel.
pub(super) fn is_taught(mind: &MindSettings) -> bool {
    mind.kind == MindKind::Hybrid || (mind.kind == MindKind::Model && mind.calibrate)
}

/// It covers the files of people and ties too, which a packed world names by their contents.
fn fingerprint(spec: &RunSpec) -> Result<String, Error> {
    Ok(WorldText::new("", &spec.packed_world()?.text).fingerprint().unwrap_or_default())
}

fn check_arm(arm: &World, shared: &World, text: &ExperimentText) -> Result<(), Error> {
    let warm_up = text.warm_up;
    let is_new = |name: &str| shared.timetable().all(|it| it.0 != name || it.1 > warm_up);
    let problem = if arm.ticks != shared.ticks || arm.mind.budget != text.audit_budget {
        "`ticks` and `mind.budget` cannot differ from the other arms'".into()
    } else if let Some((name, at)) = arm.timetable().find(|it| it.1 <= warm_up && is_new(it.0)) {
        format!(
            "the intervention `{name}` is for tick {at}, within the shared warm-up; give it a later `at`, or none"
        )
    } else if let Some((name, _)) = arm.redefined(shared).find(|it| it.1 <= warm_up) {
        format!(
            "the intervention `{name}` differs from the one that begins in the shared warm-up; give it a later `at`, or none"
        )
    } else if let Some(group) =
        shared.catalog.groups.iter().find(|it| arm.swaps_in(it) && !shared.swaps_in(it))
    {
        format!(
            "an intervention limits the group `{group}`, which answers for more in the other arms; declare the group in this arm alone"
        )
    } else if let Some(what) =
        sim_runner::world_incompatibility(arm, shared).filter(|_| warm_up > 0)
    {
        format!(
            "the world changes its {what}, which it cannot after a warm-up; make that change for all the arms in [set], or set `warm_up = 0`"
        )
    } else {
        return Ok(());
    };
    Err(Error::Usage(problem))
}

/// What an arm changes in the prompts, and its mind will miss. Each question is set beside that of the
/// first of the `earlier` worlds that has it.
fn unseen<'a>(
    name: &str,
    arm: &World,
    earlier: impl Iterator<Item = &'a World>,
) -> Result<Vec<String>, Error> {
    let (is_hybrid, mut worded, mut met) =
        (arm.has_mind(MindKind::Hybrid), Vec::new(), BTreeSet::new());
    for other in earlier.filter(|_| arm.minds().any(is_taught)) {
        let mut new = other.catalog.questions.iter().map(|it| &it.name).collect::<Vec<_>>();
        new.retain(|&question| met.insert(question));
        let found = if new.is_empty() {
            Vec::new()
        } else {
            sim_agents::prompt_differences(&other.catalog, &arm.catalog)?
        };
        for (question, unlike) in found.into_iter().filter(|it| new.contains(&&it.0)) {
            if unlike == PromptDifference::Shape && is_hybrid {
                return Err(Error::Usage(format!(
                    "the arm `{name}` gives `{question}` other cues, kinds of memory, options or attributes, and \
                     under `hybrid` all the arms share one student; declare them for all in [set], with a \
                     condition that holds only in this arm, or use --mind model"
                )));
            }
            if unlike == PromptDifference::Steering && is_hybrid {
                return Err(Error::Usage(format!(
                    "the arm `{name}` has another vector or coefficient in [steering], and under `hybrid` all the \
                     arms share one student; declare a table for each strength in [set], and change only their \
                     `when` in the arms, or use --mind model"
                )));
            }
            let options = |world: &World| {
                let kinds = world.catalog.questions.iter().filter(|it| it.name == question);
                kinds.flat_map(|it| &it.options).map(|it| it.text.clone()).collect::<Vec<_>>()
            };
            worded.extend(
                (is_hybrid || options(arm) != options(other)).then(|| format!("`{question}`")),
            );
        }
    }
    let questions = worded.join(", ");
    let warning = match is_hybrid {
        true => format!(
            "the arm `{name}` changes the text of {questions} but no cue, and the student cannot see text, so \
             that change has no effect here; give it a cue of its own, or use --mind model"
        ),
        false => format!(
            "the arm `{name}` changes the options of {questions}, which are then calibrated on its own \
             panel, so their overall levels stay at the base rates; to measure those, set mind.calibrate = false"
        ),
    };
    Ok(Vec::from_iter((!worded.is_empty()).then_some(warning)))
}
