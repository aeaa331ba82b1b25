//! Turns an experiment's file into its design, and finds every mistake before a model is loaded.

use std::collections::BTreeSet;
use std::sync::Arc;

use sim_core::QuestionKind;
use sim_runner::{Error, RunSpec};
use sim_worlds::{MindKind, MindSettings, World, WorldText};

use super::config::{ArmSetting, ExperimentText};
use super::design::{ExperimentDesign, MAX_RUNS, PlannedArm, TeachingRecord};

/// Validates every arm. Returns the design, the spec of the shared world, and the spec of each arm.
pub(super) fn validate(
    mut text: ExperimentText,
    settings: &[ArmSetting],
    threads: Option<usize>,
) -> Result<(ExperimentDesign, RunSpec, Vec<RunSpec>), Error> {
    let pool = Arc::new(sim_runner::thread_pool(threads)?);
    let original = RunSpec::in_pool(text.world, 0, pool.clone())?;
    text.world = original.source;
    for name in original.world.unscheduled_interventions() {
        text.world.set(&format!("interventions.'{name}'.at"), &(text.warm_up + 1).to_string())?;
    }
    // A warm-up counts towards no arm's student error, so it has no audits.
    text.world.set("mind.budget", "0")?;
    let shared = with_action_tokens(RunSpec::in_pool(text.world.clone(), 0, pool.clone())?)?;
    text.world.set("mind.budget", &text.audit_budget.to_string())?;
    let warm_up = text.warm_up;
    let ticks = text.ticks.unwrap_or(shared.ticks);
    if ticks <= warm_up {
        return Err(Error::Usage(format!(
            "the experiment stops at tick {ticks}, and its warm-up takes {warm_up}; `ticks` counts the warm-up too"
        )));
    }
    let arms = text.arms()?;
    if let Some(ArmSetting { arm: name, .. }) =
        settings.iter().find(|setting| !arms.iter().any(|(arm, _)| setting.applies_to(arm)))
    {
        return Err(Error::Usage(format!("--set names the arm `{name}`, and there is none")));
    }
    let mut planned = Vec::new();
    let mut specs = Vec::new();
    let mut warnings = Vec::new();
    let mut overridden = BTreeSet::new();
    for (arm, mut source) in arms {
        let is_default_start = |key: &String| {
            original
                .world
                .unscheduled_interventions()
                .any(|name| *key == format!("interventions.{name}.at"))
        };
        overridden
            .extend(text.overridden(&source).into_iter().filter(|key| !is_default_start(key)));
        for ArmSetting { key, value, .. } in
            settings.iter().filter(|setting| setting.applies_to(&arm))
        {
            source.set(key, value)?;
        }
        let spec = RunSpec::in_pool(source, 0, pool.clone()).and_then(|spec| {
            spec.check_external_mind()?;
            check_arm(&spec.world, &shared.world, &text)?;
            with_action_tokens(spec)
        });
        let name = arm.label();
        let spec = spec.map_err(|error| match error.is_bad_input() {
            true => Error::Usage(format!("in the arm `{name}`, {error}")),
            false => error,
        })?;
        warnings.extend(specs.first().and_then(|baseline: &RunSpec| {
            reworded_options_warning(&name, &spec.world, &baseline.world)
        }));
        planned.push(PlannedArm { arm, fingerprint: fingerprint(&spec)?, models: Vec::new() });
        specs.push(spec);
    }
    warnings.extend(overridden.iter().map(|key| {
        format!("a flag sets `{key}`, and an arm or the grid has its own value, which stands")
    }));
    let worlds: Vec<&World> = specs.iter().map(RunSpec::world).collect();
    let remarks =
        worlds.iter().flat_map(|world| &world.remarks.warnings).cloned().collect::<BTreeSet<_>>();
    // A parameter may be meant for only some arms, so it counts as unused only if no arm uses it.
    let is_common =
        |warning: &String| worlds.iter().all(|world| world.remarks.warnings.contains(warning));
    warnings.extend(
        remarks
            .into_iter()
            .filter(|warning| !warning.starts_with("nothing uses") || is_common(warning)),
    );
    let minds = || {
        worlds.iter().copied().chain((warm_up > 0).then_some(shared.world())).flat_map(World::minds)
    };
    let default_budget =
        || sim_agents::default_teaching_budget(worlds.iter().map(|world| &*world.catalog));
    let budget = minds()
        .any(|mind| mind.kind == MindKind::Hybrid)
        .then(|| original.world.mind.budget.unwrap_or_else(default_budget));
    if budget.is_some() && !shared.world.mind.focal.is_empty() {
        warnings.push("in an experiment the student answers the focal agents too; to have the model answer them, put them in a group of [minds]".into());
    }
    let design = ExperimentDesign {
        populace: sim_data::VERSION.into(),
        is_first_format: shared.source.is_first_format,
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
        teaching: minds().any(needs_teaching).then_some(TeachingRecord {
            taught: Default::default(),
            budget,
            replicates: 0,
            tokens: 0,
            warnings: Vec::new(),
        }),
        warnings,
    };
    if !design.is_within_limits() {
        return Err(Error::Usage(format!(
            "an experiment may have {MAX_RUNS} runs at most, and seeds below 2^63"
        )));
    }
    Ok((design, shared, specs))
}

/// Adds the tokens for open actions to a run's budget, which its `hybrid` minds share equally.
fn with_action_tokens(mut spec: RunSpec) -> Result<RunSpec, Error> {
    let hybrids = || spec.world.minds().filter(|mind| mind.kind == MindKind::Hybrid);
    let tokens = sim_agents::action_tokens(&spec.world.catalog) * hybrids().count() as u64;
    if tokens == 0 || hybrids().all(|mind| mind.speech == 0.0) {
        return Ok(spec);
    }
    let budget = spec.world.mind.budget.unwrap_or(0).saturating_add(tokens);
    spec.source.set("mind.budget", &budget.to_string())?;
    RunSpec::in_pool(spec.source, 0, spec.pool)
}

/// Returns whether a mind needs a student or a calibration panel before the runs start.
pub(super) fn needs_teaching(mind: &MindSettings) -> bool {
    mind.kind == MindKind::Hybrid || (mind.kind == MindKind::Model && mind.calibrate)
}

/// Returns a hash of a spec's world. It covers the files of people and ties too, because a packed
/// world names them by their contents.
fn fingerprint(spec: &RunSpec) -> Result<String, Error> {
    Ok(WorldText::new("", &spec.packed_world()?.text).fingerprint().unwrap_or_default())
}

/// Fails if an arm differs from the shared world in a way that would spoil the comparison.
fn check_arm(arm: &World, shared: &World, text: &ExperimentText) -> Result<(), Error> {
    let warm_up = text.warm_up;
    let is_new = |name: &str| {
        shared.scheduled_interventions().all(|(other, start)| other != name || start > warm_up)
    };
    let problem = if arm.ticks != shared.ticks || arm.mind.budget != Some(text.audit_budget) {
        "`ticks` and `mind.budget` cannot differ from the other arms'".into()
    } else if let Some((name, at)) =
        arm.scheduled_interventions().find(|&(name, start)| start <= warm_up && is_new(name))
    {
        format!(
            "the intervention `{name}` is for tick {at}, within the shared warm-up; give it a later `at`, or none"
        )
    } else if let Some((name, _)) =
        arm.redefined_interventions(shared).find(|&(_, start)| start <= warm_up)
    {
        format!(
            "the intervention `{name}` differs from the one that begins in the shared warm-up; give it a later `at`, or none"
        )
    } else if let Some(group) = shared.catalog.groups.iter().find(|group| {
        arm.has_intervention_for_group(group) && !shared.has_intervention_for_group(group)
    }) {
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

/// Warns if an arm words a question's options differently from the baseline, since the two then
/// cannot share a calibration.
fn reworded_options_warning(name: &str, arm: &World, baseline: &World) -> Option<String> {
    let texts = |kind: &QuestionKind| {
        kind.options.iter().map(|option| option.text.clone()).collect::<Vec<_>>()
    };
    let is_reworded = |kind: &&QuestionKind| {
        let mut others = baseline.catalog.questions.iter();
        kind.is_choice()
            && others.any(|other| other.name == kind.name && texts(other) != texts(kind))
    };
    let reworded: Vec<_> = arm
        .catalog
        .questions
        .iter()
        .filter(is_reworded)
        .map(|kind| format!("`{}`", kind.name))
        .collect();
    let is_calibrated = arm.minds().any(|mind| mind.kind != MindKind::Rules && mind.calibrate);
    (is_calibrated && !reworded.is_empty()).then(|| {
        format!(
            "the arm `{name}` changes the options of {}, which are then calibrated on its own \
             panel, so their overall levels stay at the base rates; to measure those, set mind.calibrate = false",
            reworded.join(", ")
        )
    })
}
