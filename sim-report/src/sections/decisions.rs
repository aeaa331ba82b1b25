//! Reads a sample of decisions in full. If the model answered a decision, its prompt is in `calls`.
//! Any other decision never had a prompt, so one is rebuilt by replaying part of the run.

use sim_runner::{MindUse, RepeatedTick};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::Serialize;
use serde_json::{Map, Value};
use sim_core::Decision;
use sim_data::StoredRun;
use sim_llm::Prompt;
use sim_runner::{AgentNames, Error, History, Stage, Watcher};

use crate::rounding::rounded;
use crate::sampling::HashSample;

/// The limit on the number of agents times the number of ticks that are replayed.
const MAX_REPLAYED_AGENT_TICKS: usize = 400_000;
/// The most agents that a run can have and still be replayed.
const MAX_REPLAYED_AGENTS: usize = 50_000;
/// The most decisions that are kept for all the people who have a page.
const MAX_PEOPLE_DECISIONS: usize = 10_000;
/// The most decisions that are kept of those that the model answered.
const MAX_MODEL_DECISIONS: usize = 500;
const COLUMNS: [&str; 12] = [
    "decision", "call", "other", "tick", "agent", "question", "choice", "source", "options",
    "probs", "cues", "memories",
];

#[derive(Serialize)]
pub(super) struct DecisionsSection {
    /// The ticks that each person's decisions are sampled from.
    ticks: RangeInclusive<u32>,
    /// The reason why some prompts could not be rebuilt.
    problem: Option<String>,
    rows: Vec<Map<String, Value>>,
}

impl DecisionsSection {
    /// Samples the decisions of `agents`, which must be sorted, and those that the model answered.
    /// `from` is the first tick that the agents' decisions are sampled from.
    pub(super) fn read(
        run: &StoredRun,
        agent_names: &AgentNames,
        agents: &[u32],
        from: Option<u32>,
        watcher: &dyn Watcher,
    ) -> Result<Self, Error> {
        let ticks = ticks_to_replay(run, from);
        let per_agent = (MAX_PEOPLE_DECISIONS / agents.len().max(1)).min(100);
        let mut samples: Vec<_> = agents.iter().map(|_| HashSample::new(per_agent)).collect();
        let own_decisions =
            run.scan("decisions").during(ticks.clone()).among("agent", agents.iter().copied());
        own_decisions.each(["decision", "agent"], |[id, agent]| {
            if let (Some(id), Some(Ok(index))) =
                (id.integer(), agent.id().map(|agent| agents.binary_search(&agent)))
            {
                samples[index].offer(id, || id);
            }
        })?;
        let mut model_sample = HashSample::new(MAX_MODEL_DECISIONS);
        run.scan("calls").each(["decision", "logprobs"], |[id, scores]| {
            if let Some(id) = id.integer().filter(|_| scores.list().is_some()) {
                model_sample.offer(id, || id);
            }
        })?;
        let ids = samples.into_iter().chain([model_sample]).flat_map(HashSample::into_vec);

        let mut rows = BTreeMap::<i64, Map<String, Value>>::new();
        let names = COLUMNS.map(String::from);
        run.scan("decisions").among("decision", ids).each_row(&names, |cells| {
            let mut row: Map<_, _> =
                names.iter().cloned().zip(cells.iter().map(|&cell| rounded(cell))).collect();
            row.insert("name".into(), cells[4].id().map(|agent| agent_names.name(agent)).into());
            row.insert(
                "other_name".into(),
                cells[2].id().map(|other| agent_names.name(other)).into(),
            );
            rows.extend(cells[0].integer().map(|id| (id, row)));
        })?;
        let calls = run.scan("calls").among("decision", rows.keys().copied());
        let columns = ["decision", "call", "purpose", "prompt", "student_probs"];
        calls.each(columns, |[id, call, purpose, prompt, student]| {
            let Some(row) = id.integer().and_then(|id| rows.get_mut(&id)) else { return };
            if row["call"] == call.json() {
                row.extend([("prompt".into(), prompt.json()), ("purpose".into(), purpose.json())]);
            }
            row.extend(student.list().map(|_| ("student_probs".into(), rounded(student))));
        })?;
        let problem = match rebuild_prompts(run, &ticks, &mut rows, watcher) {
            Err(error) if error.is_interruption() => return Err(error),
            outcome => outcome.err().map(|error| error.to_string()),
        };
        if let Some(problem) = &problem {
            tracing::warn!("some decisions have no prompt: {problem}");
        }
        Ok(Self { ticks, problem, rows: rows.into_values().collect() })
    }
}

/// Chooses the ticks to replay. Unless `from` is given, they are the whole run if it is short, or
/// else those after the last snapshot that is followed by enough ticks.
fn ticks_to_replay(run: &StoredRun, from: Option<u32>) -> RangeInclusive<u32> {
    let manifest = run.manifest();
    let length = (MAX_REPLAYED_AGENT_TICKS / manifest.agents.max(1)).clamp(1, 2000) as u32;
    let intact = manifest.snapshots.iter().filter(|record| run.verify_snapshot(record).is_ok());
    let mut starts = intact.map(|record| record.tick);
    let default_start =
        || starts.rfind(|&tick| tick.saturating_add(length) <= manifest.tick).unwrap_or(0);
    let start = from.map_or_else(default_start, |tick| tick.saturating_sub(1));
    start + 1..=manifest.tick.min(start + length)
}

/// Replays `ticks`, and adds a `rebuilt` prompt to each of `rows` that has no recorded one.
fn rebuild_prompts(
    run: &StoredRun,
    ticks: &RangeInclusive<u32>,
    rows: &mut BTreeMap<i64, Map<String, Value>>,
    watcher: &dyn Watcher,
) -> Result<(), Error> {
    if rows.values().all(|row| row.contains_key("prompt")) {
        return Ok(());
    } else if run.manifest().agents > MAX_REPLAYED_AGENTS {
        return Err(Error::Usage(format!(
            "a run of over {MAX_REPLAYED_AGENTS} agents is not replayed for them"
        )));
    }
    let mut history = History::before(run, ticks.start() - 1, MindUse::Skip)?;
    history.step_to(ticks.start() - 1, watcher)?;
    let without_prompt = rows.iter().filter(|(_, row)| !row.contains_key("prompt"));
    let wanted: BTreeSet<u64> = without_prompt.map(|(&id, _)| id as u64).collect();
    watcher.started(Stage::new("rebuilding prompts", history.tick(), *ticks.end()));
    while history.tick() < *ticks.end() {
        if watcher.stopping() {
            return Err(Error::Interrupted);
        }
        let RepeatedTick { log, prompts: rebuilt, .. } =
            history.step_with_prompts(&|decision, _| wanted.contains(&decision), None)?;
        watcher.ticked(log.tick);
        for Decision { id, question, pick, .. } in log.each_decision() {
            let (Some(row), Some(prompts)) = (rows.get_mut(&(id.0 as i64)), rebuilt.get(&id.0))
            else {
                continue;
            };
            let Prompt { system, user, begun, .. } =
                prompts[question.situation_index(pick)].prompt.clone();
            row.insert("rebuilt".into(), vec![system, user, begun].into());
        }
    }
    Ok(())
}
