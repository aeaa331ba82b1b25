//! Counts who answered each question and what was chosen, and measures how far the student was from
//! the model.

use std::collections::BTreeMap;

use serde::Serialize;
use sim_core::Source;
use sim_data::StoredRun;
use sim_runner::{Error, QuestionSummary};

use crate::confidence_interval::half_width;
use crate::name_map::{NameMap, entry};

#[derive(Serialize)]
pub(super) struct AnswersSection {
    questions: NameMap<QuestionStats>,
    /// The number of tokens that the model evaluated, for each purpose of a call.
    tokens: NameMap<u64>,
}

#[derive(Default, Serialize)]
struct QuestionStats {
    #[serde(skip)]
    sources: NameMap<u64>,
    /// How often each option was chosen. It is empty for a choice among people.
    choices: NameMap<u64>,
    /// The student's error in the audits.
    student: RunningMean,
    /// The error, in the same audits, of always giving the model's average answer.
    average: RunningMean,
}

/// A running mean and variance, by Welford's algorithm.
#[derive(Default, Serialize)]
struct RunningMean {
    count: u64,
    mean: f64,
    /// Half the width of the mean's 95% confidence interval.
    interval: Option<f64>,
    /// The sum of squared deviations from the mean.
    #[serde(skip)]
    squares: f64,
}

impl RunningMean {
    fn add(&mut self, value: f64) {
        self.count += 1;
        let deviation = value - self.mean;
        self.mean += deviation / self.count as f64;
        self.squares += deviation * (value - self.mean);
    }
}

impl AnswersSection {
    pub(super) fn read(run: &StoredRun) -> Result<Self, Error> {
        let mut questions = NameMap::<QuestionStats>::default();
        let mut tokens = NameMap::default();
        let columns = ["question", "source", "choice", "candidates"];
        run.scan("decisions").each(columns, |[question, source, choice, candidates]| {
            let question = entry(&mut questions, question.text().unwrap_or(""));
            *entry(&mut question.sources, source.text().unwrap_or("")) += 1;
            if candidates.list().is_none() {
                *entry(&mut question.choices, choice.text().unwrap_or("")) += 1;
            }
        })?;
        let columns = ["question", "purpose", "tokens", "student_error", "average_error"];
        run.scan("calls").each(columns, |[question, purpose, count, student, average]| {
            *entry(&mut tokens, purpose.text().unwrap_or("")) +=
                count.integer().unwrap_or(0) as u64;
            if let (Some(student), Some(average)) = (student.number(), average.number()) {
                let question = entry(&mut questions, question.text().unwrap_or(""));
                question.student.add(student);
                question.average.add(average);
            }
        })?;
        for mean in
            questions.values_mut().flat_map(|stats| [&mut stats.student, &mut stats.average])
        {
            mean.interval = half_width(mean.count as f64, mean.squares);
        }
        Ok(Self { questions, tokens })
    }

    /// Returns each question's entry in the run's summary.
    pub(super) fn summaries(&self) -> Vec<QuestionSummary> {
        let summary = |(name, stats): (&String, &QuestionStats)| {
            let counted = |source: Source| Some((source, *stats.sources.get(source.name())?));
            let sources: BTreeMap<_, _> = Source::ALL.into_iter().filter_map(counted).collect();
            let audits = stats.student.count;
            QuestionSummary {
                name: name.clone(),
                decisions: sources.values().sum(),
                sources,
                audits,
                student_error: (audits > 0).then_some(stats.student.mean),
                average_error: (audits > 0).then_some(stats.average.mean),
            }
        };
        self.questions.iter().map(summary).collect()
    }
}
