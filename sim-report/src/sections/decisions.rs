//! Some decisions in full. The prompt of one that the model answered is in `calls`. That of any other
//! was never made, and is rebuilt by replaying a stretch of the run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::Serialize;
use serde_json::{Map, Value};
use sim_data::StoredRun;
use sim_runner::{Error, History, Roster, Stage, Watcher};

use crate::sampling::{Sample, rounded};

/// The most agents times ticks that are replayed, and the most agents.
const REPLAYED: (usize, usize) = (400_000, 50_000);
/// The most that are kept: of the people's own, and of the model's.
const KEPT: (usize, usize) = (10_000, 500);
const COLUMNS: [&str; 12] = [
    "decision", "call", "other", "tick", "agent", "question", "choice", "source", "options",
    "probs", "cues", "memories",
];

#[derive(Serialize)]
pub(crate) struct Decisions {
    /// The ticks that the people's own are drawn from.
    ticks: RangeInclusive<u32>,
    /// Why some have no prompt.
    problem: Option<String>,
    rows: Vec<Map<String, Value>>,
}

impl Decisions {
    /// Of these `agents`, who are sorted, and of the model.
    pub(crate) fn read(
        run: &StoredRun,
        roster: &Roster,
        agents: &[u32],
        from: Option<u32>,
        watcher: &dyn Watcher,
    ) -> Result<Self, Error> {
        let ticks = stretch(run, from);
        let each = (KEPT.0 / agents.len().max(1)).min(100);
        let mut samples: Vec<_> = agents.iter().map(|_| Sample::new(each)).collect();
        let theirs =
            run.scan("decisions").during(ticks.clone()).among("agent", agents.iter().copied());
        theirs.each(["decision", "agent"], |[id, agent]| {
            if let (Some(id), Some(Ok(at))) =
                (id.whole(), agent.id().map(|it| agents.binary_search(&it)))
            {
                samples[at].offer(id, || id);
            }
        })?;
        let mut models = Sample::new(KEPT.1);
        run.scan("calls").each(["decision", "logprobs"], |[id, scores]| {
            id.whole()
                .filter(|_| scores.list().is_some())
                .into_iter()
                .for_each(|id| models.offer(id, || id));
        })?;
        let ids = samples.into_iter().chain([models]).flat_map(Sample::into_vec);

        let (mut rows, names) =
            (BTreeMap::<i64, Map<String, Value>>::new(), COLUMNS.map(String::from));
        run.scan("decisions").among("decision", ids).each_row(&names, |cells| {
            let mut row: Map<_, _> =
                names.iter().cloned().zip(cells.iter().map(|&it| rounded(it))).collect();
            row.insert("name".into(), cells[4].id().map(|it| roster.name(it)).into());
            row.insert("other_name".into(), cells[2].id().map(|it| roster.name(it)).into());
            rows.extend(cells[0].whole().map(|id| (id, row)));
        })?;
        let calls = run.scan("calls").among("decision", rows.keys().copied());
        let columns = ["decision", "call", "purpose", "prompt", "student_probs"];
        calls.each(columns, |[id, call, purpose, prompt, student]| {
            let Some(row) = id.whole().and_then(|id| rows.get_mut(&id)) else { return };
            if row["call"] == call.json() {
                row.extend([("prompt".into(), prompt.json()), ("purpose".into(), purpose.json())]);
            }
            row.extend(student.list().map(|_| ("student_probs".into(), rounded(student))));
        })?;
        let problem = match rebuild(run, &ticks, &mut rows, watcher) {
            Err(error) if error.is_interruption() => return Err(error),
            outcome => outcome.err().map(|error| error.to_string()),
        };
        problem
            .iter()
            .for_each(|problem| tracing::warn!("some decisions have no prompt: {problem}"));
        Ok(Self { ticks, problem, rows: rows.into_values().collect() })
    }
}

/// By default the whole run if it is short, or else the ticks after the last snapshot that has enough.
fn stretch(run: &StoredRun, from: Option<u32>) -> RangeInclusive<u32> {
    let manifest = run.manifest();
    let length = (REPLAYED.0 / manifest.agents.max(1)).clamp(1, 2000) as u32;
    let mut starts =
        manifest.snapshots.iter().filter(|it| run.verify_snapshot(it).is_ok()).map(|it| it.tick);
    let usual = || starts.rfind(|&tick| tick.saturating_add(length) <= manifest.tick).unwrap_or(0);
    let start = from.map_or_else(usual, |tick| tick.saturating_sub(1));
    start + 1..=manifest.tick.min(start + length)
}

fn rebuild(
    run: &StoredRun,
    ticks: &RangeInclusive<u32>,
    rows: &mut BTreeMap<i64, Map<String, Value>>,
    watcher: &dyn Watcher,
) -> Result<(), Error> {
    if rows.values().all(|row| row.contains_key("prompt")) {
        return Ok(());
    } else if run.manifest().agents > REPLAYED.1 {
        return Err(Error::Usage(format!(
            "a run of over {} agents is not replayed for them",
            REPLAYED.1
        )));
    }
    let mut history = History::before(run, ticks.start() - 1)?;
    history.reach(ticks.start() - 1, watcher)?;
    let unseen = rows.iter().filter(|it| !it.1.contains_key("prompt"));
    let wanted: BTreeSet<u64> = unseen.map(|it| *it.0 as u64).collect();
    watcher.started(Stage::new("rebuilding prompts", history.tick(), *ticks.end()));
    while history.tick() < *ticks.end() {
        if watcher.stopping() {
            return Err(Error::Interrupted);
        }
        history.prepare()?;
        let (log, worded, _) =
            history.step_and_word(&|decision, _| wanted.contains(&decision), None)?;
        watcher.ticked(log.tick);
        for sim_core::Decision { id, question, pick, .. } in log.each_decision() {
            let (Some(row), Some(prompts)) = (rows.get_mut(&(id.0 as i64)), worded.get(&id.0))
            else {
                continue;
            };
            let sim_llm::Prompt { system, user, begun, .. } =
                prompts[question.situation_index(pick)].prompt.clone();
            row.insert("rebuilt".into(), vec![system, user, begun].into());
        }
    }
    Ok(())
}
