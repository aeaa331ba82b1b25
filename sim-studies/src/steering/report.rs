//! Holds a steering sweep's results, and writes them as Parquet tables.

use serde::Serialize;
use sim_data::{NewFiles, ResultTable};
use sim_runner::Error;

use super::prompts::SteeringPrompts;
use super::trial::SteeringTrial;

/// The results of a steering sweep.
#[derive(Debug, Serialize)]
pub struct SteeringReport {
    pub out: String,
    pub model: String,
    pub judge: Option<String>,
    pub layer: usize,
    /// The questions on which the directions were tested.
    pub questions: Vec<String>,
    pub roles: Vec<SteeredRole>,
}

/// The results for one role or axis.
#[derive(Debug, Serialize)]
pub struct SteeredRole {
    pub name: String,
    /// The path of the role's control vector.
    pub vector: String,
    /// The coefficient to use, if any works.
    pub coefficient: Option<f64>,
    /// The reason that no coefficient works, if none does.
    pub flag: Option<&'static str>,
    pub unsteered: SteeringTrial,
    /// `trials` and `controls` each have one trial for each coefficient, in rising order.
    pub trials: Vec<SteeringTrial>,
    pub controls: Vec<SteeringTrial>,
}

/// One row of `sweep.parquet`.
struct TrialRow<'a> {
    role: &'a SteeredRole,
    /// The direction is `none`, `role` or `control`.
    direction: &'static str,
    trial: &'a SteeringTrial,
}

impl SteeringReport {
    /// Writes `sweep.parquet` and `answers.parquet` to the folder `out`.
    pub(super) fn save(&self, mut files: NewFiles, prompts: &SteeringPrompts) -> Result<(), Error> {
        let mut rows = Vec::new();
        for role in &self.roles {
            let row = |direction, trial| TrialRow { role, direction, trial };
            rows.push(row("none", &role.unsteered));
            rows.extend(role.trials.iter().map(|trial| row("role", trial)));
            rows.extend(role.controls.iter().map(|trial| row("control", trial)));
        }
        let mut table = ResultTable::of(&rows)
            .text("role", |row| &*row.role.name)
            .text("direction", |row| row.direction)
            .number("coefficient", |row| row.trial.coefficient)
            .boolean("chosen", |row| {
                Some(row.direction == "role" && row.role.coefficient == Some(row.trial.coefficient))
            })
            .text("flag", |row| row.role.flag)
            .number("fit", |row| row.trial.fit)
            .number("diversity", |row| row.trial.diversity)
            .number("rating", |row| row.trial.rating);
        for name in prompts.judge.dimensions.keys() {
            table = table.number(name, |row| row.trial.ratings.get(name).copied());
        }
        table.write(&mut files, "sweep.parquet")?;

        let answers: Vec<_> = rows
            .iter()
            .flat_map(|row| (0..self.questions.len()).map(move |question| (row, question)))
            .collect();
        ResultTable::of(&answers)
            .text("role", |(row, _)| &*row.role.name)
            .text("direction", |(row, _)| row.direction)
            .number("coefficient", |(row, _)| row.trial.coefficient)
            .text("question", |(_, question)| &*self.questions[*question])
            .text("answer", |(row, question)| &*row.trial.answers[*question])
            .number("fit", |(row, question)| row.trial.fits[*question])
            .write(&mut files, "answers.parquet")?;
        Ok(files.finish()?)
    }
}
