//! Acts as `populace run`, with a model that caches every score in a file. Runs that share prompts
//! then share their cost and their exact answers. Budgets are charged as if nothing had been
//! cached.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Parser;
use sim_llm::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, Prompt, Quiet, ScoreRequest,
    Scored,
};
use sim_runner::RunSpec;
use sim_worlds::WorldText;

#[derive(Parser)]
struct Arguments {
    world: String,
    #[arg(long)]
    scores: PathBuf,
    #[arg(long)]
    out: PathBuf,
    #[arg(long)]
    seed: u64,
    #[arg(long)]
    ticks: u32,
    #[arg(long)]
    threads: usize,
    #[arg(long)]
    students: Option<PathBuf>,
    #[arg(long)]
    set: Vec<String>,
}

struct ScoreCachingModel {
    model: Box<dyn LanguageModel>,
    scores: HashMap<String, Vec<f32>>,
    file: File,
}

impl ScoreCachingModel {
    fn key(&self, ScoreRequest { prompt, options, .. }: &ScoreRequest) -> String {
        format!("{} {} {options:?}", self.info().sha256, self.render(prompt))
    }
}

impl LanguageModel for ScoreCachingModel {
    fn info(&self) -> &ModelInfo {
        self.model.info()
    }

    fn render(&self, prompt: &Prompt) -> String {
        self.model.render(prompt)
    }

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        let is_new = |request: &&ScoreRequest| !self.scores.contains_key(&self.key(request));
        let new: Vec<ScoreRequest> = requests.iter().filter(is_new).cloned().collect();
        for (request, scored) in new.iter().zip(self.model.score(&new)?) {
            let key = self.key(request);
            let line = format!("{}\n", serde_json::json!([key, scored.logprobs]));
            self.file
                .write_all(line.as_bytes())
                .map_err(|error| Error::Backend(error.to_string()))?;
            self.scores.insert(key, scored.logprobs);
        }
        let cost = self.score_cost(requests)?;
        let scored = |(index, request)| Scored {
            logprobs: self.scores[&self.key(request)].clone(),
            tokens: (cost + index) / requests.len(),
        };
        Ok(requests.iter().enumerate().map(scored).collect())
    }

    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error> {
        self.model.score_cost(requests)
    }

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error> {
        self.model.generate(requests)
    }

    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error> {
        self.model.generate_cost(requests)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Arguments::parse();
    let mut world = WorldText::read(&arguments.world)?;
    for setting in &arguments.set {
        let (key, value) = setting.split_once('=').ok_or("write KEY=VALUE")?;
        world.set(key, value)?;
    }
    let mut spec =
        RunSpec::new(world, arguments.seed, Some(arguments.threads))?.until(arguments.ticks);
    if let Some(students) = &arguments.students {
        spec = spec.with_students(students)?;
    }
    let file = File::options().create(true).append(true).open(&arguments.scores)?;
    let cached = fs::read_to_string(&arguments.scores)?;
    let model = ScoreCachingModel {
        model: sim_llm::load(&spec.world().mind.model, &[], arguments.threads, Arc::new(Quiet))?,
        scores: cached.lines().map(serde_json::from_str).collect::<Result<_, _>>()?,
        file,
    };
    let model = spec.with_encoder(&spec.world().mind, Box::new(model), Arc::new(Quiet))?;
    let summary = spec.run_with(&arguments.out, vec![Some(model)], &Quiet)?;
    println!("{}", serde_json::json!(summary));
    Ok(())
}
