//! Who answered each question, what was chosen, and how far the student was from the model.

use std::collections::BTreeMap;

use serde::Serialize;
use sim_core::Source;
use sim_data::StoredRun;
use sim_runner::{Error, QuestionSummary};

use crate::sampling::{Named, entry};

#[derive(Serialize)]
pub(crate) struct Answers {
    questions: Named<Question>,
    /// By the calls' purpose.
    tokens: Named<u64>,
}

#[derive(Default, Serialize)]
struct Question {
    #[serde(skip)]
    sources: Named<u64>,
    /// Empty in a choice among people.
    choices: Named<u64>,
    student: Mean,
    average: Mean,
}

/// Welford's running mean and spread.
#[derive(Default, Serialize)]
struct Mean {
    count: u64,
    mean: f64,
    /// Half the width of its 95% interval.
    interval: Option<f64>,
    #[serde(skip)]
    squares: f64,
}

impl Mean {
    fn add(&mut self, value: f64) {
        self.count += 1;
        let (count, gap) = (self.count as f64, value - self.mean);
        self.mean += gap / count;
        self.squares += gap * (value - self.mean);
    }
}

impl Answers {
    pub(super) fn read(run: &StoredRun) -> Result<Self, Error> {
        let (mut questions, mut tokens) = (Named::<Question>::default(), Named::default());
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
            *entry(&mut tokens, purpose.text().unwrap_or("")) += count.whole().unwrap_or(0) as u64;
            if let (Some(student), Some(average)) = (student.number(), average.number()) {
                let question = entry(&mut questions, question.text().unwrap_or(""));
                question.student.add(student);
                question.average.add(average);
            }
        })?;
        for mean in questions.values_mut().flat_map(|it| [&mut it.student, &mut it.average]) {
            mean.interval = crate::confidence_interval::half_width(mean.count as f64, mean.squares);
        }
        Ok(Self { questions, tokens })
    }

    pub(super) fn summaries(&self) -> Vec<QuestionSummary> {
        let summary = |(name, its): (&String, &Question)| {
            let counted = |source: Source| Some((source, *its.sources.get(source.name())?));
            let sources: BTreeMap<_, _> = Source::ALL.into_iter().filter_map(counted).collect();
            let audits = its.student.count;
            QuestionSummary {
                name: name.clone(),
                decisions: sources.values().sum(),
                sources,
                audits,
                student_error: (audits > 0).then_some(its.student.mean),
                average_error: (audits > 0).then_some(its.average.mean),
            }
        };
        self.questions.iter().map(summary).collect()
    }
}
