//! A model whose answers are known: each word of a prompt pushes each option by a fixed amount.

use std::hash::{DefaultHasher, Hash, Hasher};

use sim_llm::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, Prompt, ScoreRequest, Scored,
};

#[derive(Default)]
pub(crate) struct FakeModel {
    info: ModelInfo,
    /// It dies once it has evaluated this many tokens.
    lifetime: Option<usize>,
    /// Added to the score of " rest" whoever is asked.
    bias: f32,
    /// The most that a score differs by chance, from one prompt to another.
    noise: f32,
    /// Options with the only probabilities that it gives them.
    certain: Vec<(&'static str, f32)>,
    /// What it always says.
    line: Option<String>,
    /// The whole of an option's score.
    actor: Option<Actor>,
    pub(crate) evaluated: usize,
}

type Actor = Box<dyn Fn(&Prompt, &str) -> f32 + Send>;

impl FakeModel {
    pub(crate) fn dying_after(tokens: usize) -> Self {
        Self { lifetime: Some(tokens), ..Self::default() }
    }

    pub(crate) fn biased(bias: f32) -> Self {
        let info = ModelInfo { sha256: format!("bias {bias}"), ..ModelInfo::default() };
        Self { bias, info, ..Self::default() }
    }

    pub(crate) fn giving(certain: &[(&'static str, f32)]) -> Self {
        Self { certain: certain.into(), ..Self::default() }
    }

    pub(crate) fn noisy() -> Self {
        Self { noise: 2.0, ..Self::default() }
    }

    pub(crate) fn saying(line: &str) -> Self {
        Self { line: Some(line.into()), ..Self::default() }
    }

    pub(crate) fn acting(self, actor: impl Fn(&Prompt, &str) -> f32 + Send + 'static) -> Self {
        Self { actor: Some(Box::new(actor)), ..self }
    }

    fn tokens(&self, prompt: &Prompt) -> usize {
        self.render(prompt).split_whitespace().count()
    }

    fn evaluate(&mut self, tokens: usize) -> Result<(), Error> {
        self.evaluated += tokens;
        match self.lifetime {
            Some(lifetime) if self.evaluated > lifetime => {
                Err(Error::Backend("it ran out of memory".into()))
            }
            _ => Ok(()),
        }
    }

    fn logprob(&self, prompt: &Prompt, option: &str) -> f32 {
        if let Some((_, prob)) = self.certain.iter().find(|it| it.0 == option.trim()) {
            return prob.ln();
        }
        if let Some(actor) = &self.actor {
            return actor(prompt, option.trim());
        }
        let push = |word| match (word, option.trim()) {
            ("exhausted.", "rest") => 2.0,
            ("bold.", "rest") => -1.0,
            ("weaver.", "swim") => 1.0,
            ("greeted", "rest") => 0.5,
            _ => 0.0,
        };
        let bias = if option.trim() == "rest" { self.bias } else { 0.0 };
        let (text, mut hasher) = (self.render(prompt), DefaultHasher::new());
        (option, &text).hash(&mut hasher);
        let chance = self.noise * (hasher.finish() % 1000) as f32 / 1000.0;
        text.split_whitespace().map(push).sum::<f32>() + bias + chance - 20.0
    }
}

impl LanguageModel for FakeModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn render(&self, Prompt { system, user, begun, .. }: &Prompt) -> String {
        format!("{system}\n{user}\n{begun}")
    }

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        self.evaluate(self.score_cost(requests)?)?;
        let score = |ScoreRequest { prompt, options }: &ScoreRequest| Scored {
            logprobs: options.iter().map(|option| self.logprob(prompt, option)).collect(),
            tokens: self.tokens(prompt),
        };
        Ok(requests.iter().map(score).collect())
    }

    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error> {
        Ok(requests.iter().map(|request| self.tokens(&request.prompt)).sum())
    }

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error> {
        self.evaluate(self.generate_cost(requests)?)?;
        let line = |request: &GenerateRequest| {
            let mut hasher = DefaultHasher::new();
            request.seed.hash(&mut hasher);
            let tokens = self.tokens(&request.prompt) + request.max_tokens;
            let text = self.line.clone().unwrap_or(format!("Line{:x}.", hasher.finish()));
            Generated { text, finished: true, tokens }
        };
        Ok(requests.iter().map(line).collect())
    }

    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error> {
        Ok(requests.iter().map(|request| self.tokens(&request.prompt) + request.max_tokens).sum())
    }
}
