//! Shows what a model makes of prompts, for the tests and for the scripts that check scores.
//!
//! Run it as `inspect MODEL [VECTOR COEFFICIENT]`. Each line of standard input is a JSON list of
//! requests, `{system, user, begun, options}`, and is scored as one batch. Each line of standard
//! output is the list of results, `{text, tokens, logprobs, evaluated}`, where `evaluated` counts
//! the tokens that the model has evaluated so far.
//!
//! If no request on a line has options, each is continued instead, from its `seed`. With `LAYER`
//! set in the environment, a result also has the `activations` of its first option.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use sim_llm::{
    GenerateRequest, LanguageModel, Llama, OutputFormat, Prompt, Quiet, ScoreRequest, Steer,
};

#[derive(Deserialize)]
struct Request {
    system: String,
    user: String,
    begun: String,
    #[serde(default)]
    options: Vec<String>,
    #[serde(default)]
    seed: u64,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let reference = std::env::args().nth(1).ok_or("usage: inspect MODEL [VECTOR COEFFICIENT]")?;
    let mut steering = Vec::new();
    if let Some((name, coefficient)) = std::env::args().nth(2).zip(std::env::args().nth(3)) {
        let vector = std::fs::read(&name)?.into();
        let coefficient = coefficient.parse()?;
        steering.push(Steer { name, vector, coefficient });
    }
    let threads = std::thread::available_parallelism()?.get();
    let mut model = Llama::load(&reference, &[], threads, Arc::new(Quiet))
        .map_err(|error| error.to_string())?;
    for line in std::io::stdin().lines() {
        let split = |Request { system, user, begun, options, seed }| {
            let prompt = Prompt { system, user, begun, steering: steering.clone() };
            (seed, ScoreRequest::new(prompt, options))
        };
        let (seeds, requests): (Vec<u64>, Vec<ScoreRequest>) =
            serde_json::from_str::<Vec<Request>>(&line?)?.into_iter().map(split).unzip();
        let results: Vec<_> = if requests.iter().all(|request| request.options.is_empty()) {
            let continuation = |(seed, request): (u64, ScoreRequest)| GenerateRequest {
                prompt: request.prompt,
                max_tokens: 40,
                enough_tokens: 12,
                stop: &['"', '\n'],
                format: OutputFormat::FreeText,
                temperature: 0.8,
                seed,
            };
            let requests: Vec<_> = seeds.into_iter().zip(requests).map(continuation).collect();
            model.generate(&requests)?.iter().map(|line| json!({ "text": line.text })).collect()
        } else {
            let scores = model.score(&requests)?;
            let passage =
                |request: &ScoreRequest| (request.prompt.clone(), request.options[0].clone());
            let passages: Vec<_> = requests.iter().map(passage).collect();
            let mut activations = match std::env::var("LAYER") {
                Ok(layer) => model.activations(&passages, layer.parse()?)?.into_iter(),
                Err(_) => Vec::new().into_iter(),
            };
            let result =
                |(ScoreRequest { prompt, .. }, scored): (&ScoreRequest, sim_llm::Scored)| {
                    let text = model.render(prompt);
                    let tokens = model.tokens(prompt);
                    json!({
                        "text": text,
                        "tokens": tokens,
                        "logprobs": scored.logprobs,
                        "evaluated": model.tokens_evaluated(),
                        "activations": activations.next(),
                    })
                };
            requests.iter().zip(scores).map(result).collect()
        };
        println!("{}", json!(results));
    }
    Ok(())
}
