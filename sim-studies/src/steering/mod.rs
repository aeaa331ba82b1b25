//! Finds each role's direction in a model's hidden states, and tries steering the model along it at
//! several strengths.

mod prompts;
pub(crate) mod report;
mod roles;
pub(crate) mod trial;

use std::path::PathBuf;
use std::sync::Arc;

use sim_llm::{LanguageModel, Steer};
use sim_runner::{Error, Stage, Watcher};

use self::prompts::SteeringPrompts;
use self::report::{SteeredRole, SteeringReport};
use self::roles::RoleContrast;
use self::trial::SteeringTrial;

/// The settings of a search for each role's steering vector and coefficient.
pub struct SteeringSweep {
    /// The path of a file of roles, or the name of a built-in one.
    pub roles: String,
    pub model: String,
    /// A model that rates how well the answers fit a role.
    pub judge: Option<String>,
    pub coefficients: Vec<f64>,
    /// The layer to read and to steer. The default is the middle one.
    pub layer: Option<usize>,
    /// This many questions find each direction, and as many others test it.
    pub questions: usize,
    pub seed: u64,
    pub threads: Option<usize>,
    /// A new or empty folder for the vectors and the tables.
    pub out: PathBuf,
}

/// Has the model answer the test questions, and scores its answers.
struct TrialRunner<'a> {
    prompts: &'a SteeringPrompts,
    model: Box<dyn LanguageModel>,
    judge: Option<Box<dyn LanguageModel>>,
}

impl SteeringSweep {
    /// Runs the sweep, and writes the vectors and the tables.
    pub fn run(&self, watcher: Arc<dyn Watcher>) -> Result<SteeringReport, Error> {
        let (contrasts, remarks) = RoleContrast::read_all(&self.roles)?;
        remarks.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let mut files = sim_data::NewFiles::in_empty_folder(&self.out)?;
        if sim_llm::is_server(&self.model) {
            return Err(sim_llm::Error::Unsteerable.into());
        }
        let pool = sim_runner::thread_pool(self.threads)?;
        let prompts = &SteeringPrompts::new(self.questions, self.seed);
        let load =
            |reference: &String| sim_runner::load_model(reference, &[], &pool, watcher.clone());
        let mut runner = TrialRunner {
            prompts,
            model: load(&self.model)?,
            judge: self.judge.as_ref().map(load).transpose()?,
        };
        let info = runner.model.info().clone();
        let last_layer = info.shape.ok_or(sim_llm::Error::Unsteerable)?[0].saturating_sub(2);
        let layer = self.layer.unwrap_or(last_layer / 2 + 1);
        if !(1..=last_layer).contains(&layer) {
            return Err(Error::Usage(format!(
                "this model can be steered from layer 1 to {last_layer}, and not at {layer}"
            )));
        }
        let mut coefficients = self.coefficients.clone();
        coefficients.sort_by(f64::total_cmp);
        coefficients.dedup();

        watcher.started(Stage::new("finding the control", 0, 0));
        // The control is the mean direction of some generic roles, scaled to each role's own
        // length.
        let assistant = prompts.mean_activation(&mut *runner.model, &[], layer)?;
        let anyone = difference(
            &prompts.mean_activation(&mut *runner.model, &prompts.anyone, layer)?,
            &assistant,
        );
        let unsteered_answers = prompts.test_answers(&mut *runner.model, &[])?;
        let mut roles = Vec::new();
        watcher
            .started(Stage { unit: "role", ..Stage::new("steering", 0, contrasts.len() as u32) });
        // Nothing is written until the end, so that the same command can be run again after an
        // interruption.
        let mut vectors = Vec::new();
        for contrast in &contrasts {
            let mut mean_activation =
                |roles| prompts.mean_activation(&mut *runner.model, roles, layer);
            let from = if contrast.from.is_empty() {
                assistant.clone()
            } else {
                mean_activation(&contrast.from)?
            };
            let direction = difference(&mean_activation(&contrast.to)?, &from);
            let scale = norm(&direction) / norm(&anyone);
            let control: Vec<f32> = anyone.iter().map(|value| value * scale).collect();
            let [vector, control] =
                [direction, control].map(|values| sim_llm::control_vector(&info, layer, &values));
            let vector = vector?;
            let path = self.out.join(format!("{}.gguf", contrast.name));
            vectors.push((path.clone(), vector.clone()));
            let unsteered = runner.score(contrast, 0.0, unsteered_answers.clone())?;
            let trials = runner.sweep(contrast, vector, &coefficients, &*watcher)?;
            let controls = runner.sweep(contrast, control?, &coefficients, &*watcher)?;
            let chosen = trial::choose(&unsteered, &trials, &controls);
            roles.push(SteeredRole {
                name: contrast.name.clone(),
                vector: path.display().to_string(),
                coefficient: chosen.ok(),
                flag: chosen.err(),
                unsteered,
                trials,
                controls,
            });
            watcher.ticked(roles.len() as u32);
        }
        let report = SteeringReport {
            out: self.out.display().to_string(),
            model: info.reference,
            judge: self.judge.clone(),
            layer,
            questions: prompts.test.clone(),
            roles,
        };
        for (path, vector) in vectors {
            files.write(&path.file_name().unwrap_or_default().to_string_lossy(), &vector)?;
        }
        report.save(files, prompts)?;
        Ok(report)
    }
}

impl TrialRunner<'_> {
    /// Runs one trial of a steering `vector` at each coefficient.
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
            let answers = self.prompts.test_answers(&mut *self.model, &[steer])?;
            self.score(contrast, coefficient, answers)
        };
        coefficients.iter().map(trial).collect()
    }

    /// Scores the answers that the model gave at one coefficient.
    fn score(
        &mut self,
        contrast: &RoleContrast,
        coefficient: f64,
        answers: Vec<String>,
    ) -> Result<SteeringTrial, Error> {
        let fits = self.prompts.fits(&mut *self.model, contrast, &answers)?;
        let ratings = self
            .judge
            .as_mut()
            .map(|judge| self.prompts.ratings(&mut **judge, contrast, &answers))
            .transpose()?;
        let ratings =
            self.prompts.judge.dimensions.keys().cloned().zip(ratings.unwrap_or_default());
        Ok(SteeringTrial::new(coefficient, answers, fits, ratings.collect()))
    }
}

fn difference(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

fn norm(vector: &[f32]) -> f32 {
    vector.iter().map(|value| value * value).sum::<f32>().sqrt()
}
