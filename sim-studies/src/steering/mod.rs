//! Finds each role's direction in a model's hidden states, and tries it at several strengths.

mod prompts;
mod roles;
mod trial;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use sim_data::ResultTable;
use sim_llm::{LanguageModel, Steer};
use sim_runner::{Error, Stage, Watcher};

use self::prompts::SteeringPrompts;
use self::roles::RoleContrast;
use self::trial::SteeringTrial;

pub struct SteeringSweep {
    /// A path or a built-in name.
    pub roles: String,
    pub model: String,
    pub judge: Option<String>,
    pub coefficients: Vec<f64>,
    /// If not the middle one.
    pub layer: Option<usize>,
    /// How many find a direction, and how many others try it.
    pub questions: usize,
    pub seed: u64,
    pub threads: Option<usize>,
    pub out: PathBuf,
}

#[derive(Debug, Serialize)]
pub struct SteeringReport {
    pub out: String,
    pub model: String,
    pub judge: Option<String>,
    pub layer: usize,
    pub questions: Vec<String>,
    pub roles: Vec<SteeredRole>,
}

#[derive(Debug, Serialize)]
pub struct SteeredRole {
    pub name: String,
    pub vector: String,
    /// It has one or the other.
    pub coefficient: Option<f64>,
    pub flag: Option<&'static str>,
    pub unsteered: SteeringTrial,
    /// One of each for each coefficient.
    pub trials: Vec<SteeringTrial>,
    pub controls: Vec<SteeringTrial>,
}

struct TrialRunner<'a> {
    script: &'a SteeringPrompts,
    model: Box<dyn LanguageModel>,
    judge: Option<Box<dyn LanguageModel>>,
}

impl SteeringSweep {
    pub fn run(&self, watcher: Arc<dyn Watcher>) -> Result<SteeringReport, Error> {
        let (contrasts, remarks) = RoleContrast::read_all(&self.roles)?;
        remarks.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        sim_data::check_new_folder(&self.out)?;
        if sim_llm::is_server(&self.model) {
            return Err(sim_llm::Error::Unsteerable.into());
        }
        let (pool, script) = (
            sim_runner::thread_pool(self.threads)?,
            &SteeringPrompts::new(self.questions, self.seed),
        );
        let load =
            |reference: &String| sim_runner::load_model(reference, &[], &pool, watcher.clone());
        let mut bench = TrialRunner {
            script,
            model: load(&self.model)?,
            judge: self.judge.as_ref().map(load).transpose()?,
        };
        let info = bench.model.info().clone();
        let last = info.shape.ok_or(sim_llm::Error::Unsteerable)?[0].saturating_sub(2);
        let layer = self.layer.unwrap_or(last / 2 + 1);
        if !(1..=last).contains(&layer) {
            return Err(Error::Usage(format!(
                "this model can be steered from layer 1 to {last}, and not at {layer}"
            )));
        }
        let mut coefficients = self.coefficients.clone();
        coefficients.sort_by(f64::total_cmp);
        coefficients.dedup();

        watcher.started(Stage::new("finding the control", 0, 0));
        let assistant = script.centre(&mut *bench.model, &[], layer)?;
        let anyone = less(&script.centre(&mut *bench.model, &script.anyone, layer)?, &assistant);
        let (plain, mut roles) = (script.perform(&mut *bench.model, &[])?, Vec::new());
        watcher
            .started(Stage { unit: "role", ..Stage::new("steering", 0, contrasts.len() as u32) });
        // Nothing is written until the end, so that the same command can follow an interrupted one.
        let mut vectors = Vec::new();
        for contrast in &contrasts {
            let mut centre = |roles| script.centre(&mut *bench.model, roles, layer);
            let from =
                if contrast.from.is_empty() { assistant.clone() } else { centre(&contrast.from)? };
            let direction = less(&centre(&contrast.to)?, &from);
            let scale = length(&direction) / length(&anyone);
            let control: Vec<f32> = anyone.iter().map(|it| it * scale).collect();
            let [vector, control] =
                [direction, control].map(|it| sim_llm::control_vector(&info, layer, &it));
            let (vector, path) = (vector?, self.out.join(format!("{}.gguf", contrast.name)));
            vectors.push((path.clone(), vector.clone()));
            let unsteered = bench.judged(contrast, 0.0, plain.clone())?;
            let trials = bench.sweep(contrast, vector, &coefficients, &*watcher)?;
            let controls = bench.sweep(contrast, control?, &coefficients, &*watcher)?;
            let chosen = trial::choose(&unsteered, &trials, &controls);
            let (name, vector) = (contrast.name.clone(), path.display().to_string());
            roles.push(SteeredRole {
                name,
                vector,
                coefficient: chosen.ok(),
                flag: chosen.err(),
                unsteered,
                trials,
                controls,
            });
            watcher.ticked(roles.len() as u32);
        }
        let (out, judge) = (self.out.display().to_string(), self.judge.clone());
        let swept = SteeringReport {
            out,
            model: info.reference,
            judge,
            layer,
            questions: script.test.clone(),
            roles,
        };
        vectors.iter().try_for_each(|(path, vector)| sim_data::write_new_file(path, vector))?;
        swept.save(&self.out, script)?;
        Ok(swept)
    }
}

impl TrialRunner<'_> {
    fn sweep(
        &mut self,
        contrast: &RoleContrast,
        vector: Vec<u8>,
        coefficients: &[f64],
        watcher: &dyn Watcher,
    ) -> Result<Vec<SteeringTrial>, Error> {
        let vector: Arc<[u8]> = vector.into();
        let trial = |&coefficient: &f64| {
            if watcher.stopping() {
                return Err(Error::Interrupted);
            }
            let steer = Steer {
                name: contrast.name.clone(),
                vector: vector.clone(),
                coefficient: coefficient as f32,
            };
            let answers = self.script.perform(&mut *self.model, &[steer])?;
            self.judged(contrast, coefficient, answers)
        };
        coefficients.iter().map(trial).collect()
    }

    fn judged(
        &mut self,
        contrast: &RoleContrast,
        coefficient: f64,
        answers: Vec<String>,
    ) -> Result<SteeringTrial, Error> {
        let fits = self.script.fits(&mut *self.model, contrast, &answers)?;
        let ratings = self
            .judge
            .as_mut()
            .map(|it| self.script.ratings(&mut **it, contrast, &answers))
            .transpose()?;
        let ratings = self.script.judge.dimensions.keys().cloned().zip(ratings.unwrap_or_default());
        Ok(SteeringTrial::new(coefficient, answers, fits, ratings.collect()))
    }
}

impl SteeringReport {
    fn save(&self, out: &Path, script: &SteeringPrompts) -> Result<(), Error> {
        let mut trials = Vec::new();
        for role in &self.roles {
            trials.push((role, "none", &role.unsteered));
            trials.extend(role.trials.iter().map(|it| (role, "role", it)));
            trials.extend(role.controls.iter().map(|it| (role, "control", it)));
        }
        let table = ResultTable::of(&trials)
            .text("role", |it| &*it.0.name)
            .text("direction", |it| it.1)
            .number("coefficient", |it| it.2.coefficient)
            .boolean("chosen", |it| {
                Some(it.1 == "role" && it.0.coefficient == Some(it.2.coefficient))
            })
            .text("flag", |it| it.0.flag)
            .number("fit", |it| it.2.fit)
            .number("diversity", |it| it.2.diversity)
            .number("rating", |it| it.2.rating);
        let dimensions = script.judge.dimensions.keys();
        let table = dimensions
            .fold(table, |table, name| table.number(name, |it| it.2.ratings.get(name).copied()));
        table.write(&out.join("sweep.parquet"))?;
        let answers: Vec<_> = trials
            .iter()
            .flat_map(|it| (0..self.questions.len()).map(move |at| (it, at)))
            .collect();
        ResultTable::of(&answers)
            .text("role", |(it, _)| &*it.0.name)
            .text("direction", |(it, _)| it.1)
            .number("coefficient", |(it, _)| it.2.coefficient)
            .text("question", |(_, at)| &*self.questions[*at])
            .text("answer", |(it, at)| &*it.2.answers[*at])
            .number("fit", |(it, at)| it.2.fits[*at])
            .write(&out.join("answers.parquet"))?;
        Ok(())
    }
}

fn less(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

fn length(vector: &[f32]) -> f32 {
    vector.iter().map(|it| it * it).sum::<f32>().sqrt()
}
