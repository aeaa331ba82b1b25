//! Reads the overview of a run: its summary, and its metrics over time.

use std::path::Path;

use serde::Serialize;
use sim_data::StoredRun;
use sim_runner::{AgentNames, Error, MetricSummary, RunSummary, open_run};

use super::answers::AnswersSection;
use super::conversations::ConversationsSection;
use crate::name_map::{NameMap, entry};
use crate::sampling::evenly_spaced;

/// The most points that are kept of one metric.
const MAX_SERIES_POINTS: usize = 1000;
/// The most points that are kept of all the metrics together.
const MAX_TOTAL_POINTS: usize = 50_000;

/// Computes the summary of the stored run at `path` from its tables.
pub fn summarise_run(path: &Path) -> Result<RunSummary, Error> {
    let run = open_run(path)?;
    Ok(OverviewSection::read(&run, &AgentNames::read(&run)?)?.summary)
}

/// A run's summary, with the sections that it is computed from.
#[derive(Serialize)]
pub(super) struct OverviewSection {
    pub(super) summary: RunSummary,
    metrics: Vec<MetricSeries>,
    answers: AnswersSection,
    talk: ConversationsSection,
}

/// One metric's values over time.
#[derive(Default, Serialize)]
struct MetricSeries {
    name: String,
    /// The number of rows that the metric has in the table, which may exceed the number of points.
    rows: u64,
    points: Vec<(u32, Option<f64>)>,
}

impl MetricSeries {
    /// Adds a point. A long series keeps only the latest row and the rows at multiples of a step,
    /// which doubles as the series grows.
    fn add(&mut self, point: (u32, Option<f64>)) {
        let step = |rows: u64| (rows / MAX_SERIES_POINTS as u64 + 1).next_power_of_two();
        let old_step = step(self.rows.saturating_sub(1));
        let new_step = step(self.rows);
        if !self.rows.saturating_sub(1).is_multiple_of(old_step) {
            self.points.pop();
        }
        if new_step > old_step {
            self.points = self.points.iter().copied().step_by(2).collect();
        }
        self.points.push(point);
        self.rows += 1;
    }
}

impl OverviewSection {
    pub(super) fn read(run: &StoredRun, agent_names: &AgentNames) -> Result<Self, Error> {
        let mut events = NameMap::<u64>::default();
        let mut metrics = NameMap::<MetricSeries>::default();
        let (answers, talk) = rayon::join(
            || AnswersSection::read(run),
            || ConversationsSection::read(run, agent_names),
        );
        let answers = answers?;
        let talk = talk?;
        run.scan("events")
            .each(["kind"], |[kind]| *entry(&mut events, kind.text().unwrap_or("")) += 1)?;
        run.scan("metrics").each(["tick", "name", "value"], |[tick, name, value]| {
            entry(&mut metrics, name.text().unwrap_or(""))
                .add((tick.id().unwrap_or(0), value.number()));
        })?;
        let points_each = (MAX_TOTAL_POINTS / metrics.len().max(1)).max(2);
        let thinned = |(name, series): (String, MetricSeries)| MetricSeries {
            name,
            points: evenly_spaced(&series.points, points_each),
            ..series
        };
        let metrics: Vec<MetricSeries> = metrics.into_iter().map(thinned).collect();
        let first_and_last = |MetricSeries { name, points, .. }: &MetricSeries| MetricSummary {
            name: name.clone(),
            first: points.first().filter(|&&(tick, _)| tick == 0).and_then(|&(_, value)| value),
            last: points.last().and_then(|&(_, value)| value),
            last_tick: points.last().map(|&(tick, _)| tick),
        };
        let summary = RunSummary {
            events: events.into_iter().collect(),
            metrics: metrics.iter().map(first_and_last).collect(),
            questions: answers.summaries(),
            conversations: talk.conversations,
            turns: talk.turns,
            voiced_turns: talk.voiced_turns,
            dialogues: talk.latest.clone(),
            in_use: run.is_in_use(),
            ..RunSummary::from_manifest(run.manifest(), run.path())
        };
        Ok(Self { summary, metrics, answers, talk })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_is_thinned_evenly_and_keeps_its_ends() {
        let mut series = MetricSeries::default();
        for tick in 0..9000 {
            series.add((tick, None));
            let ticks: Vec<u32> = series.points.iter().map(|&(tick, _)| tick).collect();
            assert!(
                ticks[0] == 0
                    && ticks.last() == Some(&tick)
                    && ticks.len() <= MAX_SERIES_POINTS + 1
            );
            let mut gaps = ticks[..ticks.len() - 1].windows(2).map(|pair| pair[1] - pair[0]);
            assert!(gaps.all(|gap| gap == ticks[1]) && ticks.len() > (tick as usize).min(490));
        }
    }
}
