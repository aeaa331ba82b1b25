//! The society as a whole: its summary, and its metrics over time.

use serde::Serialize;
use sim_data::StoredRun;
use sim_runner::{Error, MetricSummary, Roster, Summary};

use super::answers::Answers;
use super::conversations::Talk;
use crate::sampling::{Named, entry, evenly};

/// The most points of one metric, and of all together.
const POINTS: (usize, usize) = (1000, 50_000);

#[derive(Serialize)]
pub(crate) struct Overview {
    pub(crate) summary: Summary,
    metrics: Vec<Series>,
    answers: Answers,
    talk: Talk,
}

#[derive(Default, Serialize)]
struct Series {
    name: String,
    /// In the table. There may be fewer points.
    rows: u64,
    points: Vec<(u32, Option<f64>)>,
}

impl Series {
    /// It keeps the rows at multiples of a power of two, and the latest.
    fn add(&mut self, point: (u32, Option<f64>)) {
        let step = |rows: u64| (rows / POINTS.0 as u64 + 1).next_power_of_two();
        let (old, new) = (step(self.rows.saturating_sub(1)), step(self.rows));
        if !self.rows.saturating_sub(1).is_multiple_of(old) {
            self.points.pop();
        }
        if new > old {
            self.points = self.points.iter().copied().step_by(2).collect();
        }
        self.points.push(point);
        self.rows += 1;
    }
}

impl Overview {
    pub(crate) fn read(run: &StoredRun, roster: &Roster) -> Result<Self, Error> {
        let (mut events, mut metrics) = (Named::<u64>::default(), Named::<Series>::default());
        let (answers, talk) = rayon::join(|| Answers::read(run), || Talk::read(run, roster));
        let (answers, talk) = (answers?, talk?);
        run.scan("events")
            .each(["kind"], |[kind]| *entry(&mut events, kind.text().unwrap_or("")) += 1)?;
        run.scan("metrics").each(["tick", "name", "value"], |[tick, name, value]| {
            entry(&mut metrics, name.text().unwrap_or(""))
                .add((tick.id().unwrap_or(0), value.number()));
        })?;
        let most = (POINTS.1 / metrics.len().max(1)).max(2);
        let series = |(name, its): (String, Series)| Series {
            name,
            points: evenly(&its.points, most),
            ..its
        };
        let metrics: Vec<Series> = metrics.into_iter().map(series).collect();
        let ends = |Series { name, points, .. }: &Series| MetricSummary {
            name: name.clone(),
            first: points.first().filter(|first| first.0 == 0).and_then(|first| first.1),
            last: points.last().and_then(|last| last.1),
        };
        let summary = Summary {
            events: events.into_iter().collect(),
            metrics: metrics.iter().map(ends).collect(),
            questions: answers.summaries(),
            conversations: talk.conversations,
            turns: talk.turns,
            voiced_turns: talk.voiced_turns,
            dialogues: talk.latest(),
            in_use: run.is_in_use(),
            ..Summary::of(run.manifest(), run.path())
        };
        Ok(Self { summary, metrics, answers, talk })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_is_thinned_evenly_and_keeps_its_ends() {
        let mut series = Series::default();
        for tick in 0..9000 {
            series.add((tick, None));
            let ticks: Vec<u32> = series.points.iter().map(|point| point.0).collect();
            assert!(ticks[0] == 0 && ticks.last() == Some(&tick) && ticks.len() <= POINTS.0 + 1);
            let mut gaps = ticks[..ticks.len() - 1].windows(2).map(|pair| pair[1] - pair[0]);
            assert!(gaps.all(|gap| gap == ticks[1]) && ticks.len() > (tick as usize).min(490));
        }
    }
}
