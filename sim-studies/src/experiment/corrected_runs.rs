//! Measures the students' bias. One seed for each student is run again, with no model and no
//! tables, and with the student corrected by its audits. The change in an effect is its bias.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use sim_agents::{AuditRecord, CorrectedMind, MindRouter, RecordedIdeasMind};
use sim_core::{Catalog, Mind, MindId};
use sim_data::stored::design::StoredCorrections;
use sim_data::{Cell, ExperimentFolder, StoredRun};
use sim_llm::Quiet;
use sim_runner::{Error, History, MindUse, Stage, Watcher};
use sim_worlds::MindKind;

use super::config::OutcomeMeasure;
use super::design::{ExperimentDesign, ExperimentTask};
use super::run_finding::{OutcomeSeries, RunFinding};

/// Returns what the corrected values depend on: the outcomes and the runs.
fn inputs(design: &ExperimentDesign, runs: &[RunFinding]) -> Vec<String> {
    let digests = runs.iter().map(|run| run.digest.map(String::from).unwrap_or_default());
    design.outcomes.iter().map(ToString::to_string).chain(digests).collect()
}

/// Returns the saved outcomes of the corrected runs by their folders, unless they are out of date.
pub(super) fn read(
    folder: &Path,
    design: &ExperimentDesign,
    runs: &[RunFinding],
) -> Option<BTreeMap<String, Vec<Option<f64>>>> {
    let saved = ExperimentFolder::read_corrections(folder)?;
    (saved.inputs == inputs(design, runs)).then_some(saved.values)
}

/// Makes and saves the corrected runs of a complete experiment, if it has audits and lacks them.
pub(super) fn update(
    folder: &ExperimentFolder,
    design: &ExperimentDesign,
    runs: &[RunFinding],
    watcher: &dyn Watcher,
) -> Result<(), Error> {
    let replicates = design.replicates();
    if replicates < 2
        || runs.iter().any(|run| run.digest.is_none())
        || runs.iter().all(|run| run.audits.count == 0)
        || read(folder.path(), design, runs).is_some()
    {
        return Ok(());
    }
    watcher.started(Stage::new("measuring the students' bias", 0, 0));
    let mut values = BTreeMap::new();
    // They run one at a time, so that they fit wherever one of the experiment's own runs does.
    for (task, run) in design.runs().zip(runs).take(replicates * design.arms.len()) {
        let corrected = corrected_outcomes(folder.path(), design, task, run, watcher)?;
        values.extend(corrected.map(|corrected| (run.run.clone(), corrected)));
    }
    Ok(folder.save_corrections(&StoredCorrections { inputs: inputs(design, runs), values })?)
}

/// Returns a run's outcomes with its students corrected. Returns `None` if that would need the
/// model, or if the run had no audits to correct them with.
fn corrected_outcomes(
    folder: &Path,
    design: &ExperimentDesign,
    task: ExperimentTask,
    finding: &RunFinding,
    watcher: &dyn Watcher,
) -> Result<Option<Vec<Option<f64>>>, Error> {
    let open = |task| StoredRun::open_unlocked(&folder.join(design.run_folder(task)));
    let run = open(task)?;
    // The minds at the run's end have the vectors of all its texts.
    let (world, final_minds) = {
        let ended = History::before(&run, design.ticks, MindUse::Follow)?.simulation;
        (ended.world, ended.minds)
    };
    if !world.has_mind(MindKind::Hybrid) {
        return Ok(Some(finding.values.clone()));
    }
    let mut audits: Vec<Vec<AuditRecord>> = final_minds.iter().map(|_| Vec::new()).collect();
    for seed in (task.seed..design.seeds().end).step_by(design.replicates()) {
        let run = open(ExperimentTask { seed, ..task })?;
        for (mind, audit) in read_audits(&run, design, &world.catalog)? {
            audits[mind.index()].push(audit);
        }
    }
    if world.has_mind(MindKind::Model) || audits.iter().all(Vec::is_empty) {
        return Ok(None);
    }
    let catalog = &world.catalog;
    let mut corrected: Vec<_> = (final_minds.iter().zip(&audits))
        .map(|(mind, audits)| Some(CorrectedMind::new(mind.as_ref()?.frozen(), catalog, audits)))
        .collect();
    let minds = corrected.iter_mut().map(|mind| Some(mind.as_mut()? as &mut dyn Mind)).collect();
    let mut router = MindRouter { minds, only: world.mind.only.as_deref(), external: None };

    let after_warm_up = || {
        let mut history = History::before(&run, design.warm_up, MindUse::Skip)?;
        history.step_to(design.warm_up, &Quiet)?;
        history.begin_due_legs()?;
        Ok::<_, Error>(history)
    };
    let mut engine = after_warm_up()?.simulation.engine;
    let mut real_run = catalog.has_inventions().then(after_warm_up).transpose()?;
    let mut series = OutcomeSeries::new(design);
    series.read(&run, design.warm_up)?;
    let mut of_minorities = BTreeSet::new();
    for _ in design.warm_up..design.ticks {
        if watcher.stopping() {
            return Err(Error::Interrupted);
        }
        let log = match &mut real_run {
            Some(history) => {
                let real = history.step_with_prompts(&|_, _| false, None)?;
                let ideas = &real.log.utterances;
                engine.step(&mut RecordedIdeasMind::new(&mut router, catalog, &real.answers, ideas))
            }
            None => engine.step(&mut router),
        };
        // A rule may fail in a society that no real run had. That run then measures nothing.
        let Ok(log) = log else { return Ok(None) };
        for metric in &log.metrics {
            let name = &world.catalog.metrics[metric.name.index()];
            series.add(log.tick, name, metric.value);
            of_minorities.extend(metric.is_of_minority.then_some(name));
        }
    }
    // The correction is one for the whole arm, and says little of the student's error in a small
    // group.
    let values = series.values().into_iter().zip(&design.outcomes);
    let unless_of_minority = |(value, outcome): (Option<f64>, &OutcomeMeasure)| {
        value.filter(|_| !of_minorities.contains(&outcome.metric))
    };
    Ok(Some(values.map(unless_of_minority).collect()))
}

/// Reads a run's audits of choices among fixed options, each with the mind that it audited.
fn read_audits(
    run: &StoredRun,
    design: &ExperimentDesign,
    catalog: &Catalog,
) -> Result<Vec<(MindId, AuditRecord)>, Error> {
    let floats = |cell: Cell<'_>| -> Option<Vec<f32>> {
        cell.list()?.map(|value| Some(value.number()? as f32)).collect()
    };
    let ticks = design.warm_up + 1..=design.ticks;
    let mut answers = BTreeMap::new();
    let columns = ["decision", "logprobs", "student_probs"];
    run.scan("calls").during(ticks.clone()).each(columns, |[decision, scores, student]| {
        answers.extend(decision.integer().zip(floats(scores).zip(floats(student))));
    })?;
    let mut audits = Vec::new();
    let columns = ["decision", "question", "options", "cues", "group"];
    run.scan("decisions").during(ticks).each(columns, |row| {
        let [decision, question, options, cues, group] = row;
        let mut audit = || {
            let (scores, student_probs) = answers.remove(&decision.integer()?)?;
            let id =
                catalog.questions.iter().position(|kind| Some(&*kind.name) == question.text())?;
            let kind = Some(&catalog.questions[id]).filter(|kind| !kind.has_shortlist)?;
            let index = |name: Cell<'_>| {
                kind.options.iter().position(|option| Some(&*option.name) == name.text())
            };
            let legal = options.list()?.map(index).collect::<Option<_>>()?;
            let cue = |name: Cell<'_>| {
                kind.cues
                    .iter()
                    .copied()
                    .find(|cue| Some(&*catalog.cues[cue.index()].name) == name.text())
            };
            let cues = cues.list()?.filter_map(cue).collect();
            let group = catalog.groups.iter().position(|name| Some(&**name) == group.text());
            let mind = MindId::from(group.map_or(0, |group| group + 1));
            Some((mind, AuditRecord { question: id.into(), legal, cues, scores, student_probs }))
        };
        audits.extend(audit());
    })?;
    Ok(audits)
}
