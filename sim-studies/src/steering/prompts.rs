//! Prompts a model in and out of a role, and scores its answers. The wording is in
//! `data/steering.toml`.

use indexmap::IndexMap;
use rand::RngExt;
use serde::Deserialize;
use sim_core::{RngDomain, RngKey};
use sim_llm::{GenerateRequest, LanguageModel, OutputFormat, Prompt, ScoreRequest, Steer};
use sim_runner::Error;

use super::roles::RoleContrast;
use super::trial::expected_rating;

#[derive(Deserialize)]
pub(super) struct SteeringPrompts {
    assistant: String,
    in_role: String,
    /// These generic roles give the control direction.
    pub(super) anyone: Vec<String>,
    /// These questions find a direction.
    extract: Vec<String>,
    /// These questions test a direction.
    pub(super) test: Vec<String>,
    pub(super) judge: JudgePrompts,
    #[serde(skip)]
    seed: u64,
}

#[derive(Deserialize)]
pub(super) struct JudgePrompts {
    system: String,
    ask: String,
    ratings: Vec<String>,
    pub(super) dimensions: IndexMap<String, String>,
}

impl SteeringPrompts {
    /// Loads the prompts, and keeps this many `questions` for finding and as many for testing.
    pub(super) fn new(questions: usize, seed: u64) -> Self {
        let prompts = toml::from_str(include_str!("../../../data/steering.toml"));
        let mut prompts = Self { seed, ..prompts.expect("the script is built in, and tested") };
        prompts.extract.truncate(questions);
        prompts.test.truncate(questions);
        prompts
    }

    /// Builds the prompt for a question. With no role, the plain assistant is asked.
    fn prompt(&self, role: Option<&String>, question: &str) -> Prompt {
        let system =
            role.map_or(self.assistant.clone(), |role| self.in_role.replace("{role}", role));
        Prompt { system, user: question.into(), ..Prompt::default() }
    }

    /// Generates an answer to each prompt. A question has the same random draws in every role.
    fn answers(
        &self,
        model: &mut dyn LanguageModel,
        prompts: &[Prompt],
    ) -> Result<Vec<String>, Error> {
        let request = |prompt: &Prompt| GenerateRequest {
            prompt: prompt.clone(),
            max_tokens: 36,
            enough_tokens: 20,
            stop: &['\n'],
            format: OutputFormat::FreeText,
            temperature: 0.7,
            seed: RngKey::new(self.seed, RngDomain::new("steer").and(&prompt.user), 0)
                .stream()
                .random(),
        };
        let answers = model.generate(&prompts.iter().map(request).collect::<Vec<_>>())?;
        Ok(answers.into_iter().map(|answer| answer.text.trim().into()).collect())
    }

    /// Returns the mean output of `layer` over the answers of these `roles`, or of the plain
    /// assistant if there are no roles.
    pub(super) fn mean_activation(
        &self,
        model: &mut dyn LanguageModel,
        roles: &[String],
        layer: usize,
    ) -> Result<Vec<f32>, Error> {
        let speakers = roles.iter().map(Some).chain(roles.is_empty().then_some(None));
        let prompts: Vec<_> = speakers
            .flat_map(|role| self.extract.iter().map(move |question| self.prompt(role, question)))
            .collect();
        let answers = self.answers(model, &prompts)?;
        let passages: Vec<_> =
            prompts.into_iter().zip(answers).filter(|(_, answer)| !answer.is_empty()).collect();
        let states = model.activations(&passages, layer)?;
        let Some(first) = states.first() else {
            let role = roles.first().map_or("the plain assistant", String::as_str);
            return Err(sim_llm::Error::Backend(format!("it has no words as {role}")).into());
        };
        Ok((0..first.len())
            .map(|index| states.iter().map(|state| state[index]).sum::<f32>() / states.len() as f32)
            .collect())
    }

    /// Returns the answers to the test questions. The plain assistant is asked, so that any role
    /// comes from the `steering` alone.
    pub(super) fn test_answers(
        &self,
        model: &mut dyn LanguageModel,
        steering: &[Steer],
    ) -> Result<Vec<String>, Error> {
        let prompt =
            |question: &String| Prompt { steering: steering.into(), ..self.prompt(None, question) };
        self.answers(model, &self.test.iter().map(prompt).collect::<Vec<_>>())
    }

    /// Returns how much likelier the unsteered model finds each answer in the role than at the
    /// other end of the contrast, in nats for each word. An axis's roles take turns. An empty
    /// answer scores 0.
    pub(super) fn fits(
        &self,
        model: &mut dyn LanguageModel,
        contrast: &RoleContrast,
        answers: &[String],
    ) -> Result<Vec<f64>, Error> {
        let spoken = || answers.iter().enumerate().filter(|(_, answer)| !answer.is_empty());
        let mut requests = Vec::new();
        for (index, answer) in spoken() {
            requests.extend([&contrast.to, &contrast.from].map(|roles| ScoreRequest {
                prompt: self.prompt(roles.iter().cycle().nth(index), &self.test[index]),
                options: vec![answer.clone()],
                order: Vec::new(),
            }));
        }
        let mut fits = vec![0.0; answers.len()];
        for ((index, answer), pair) in spoken().zip(model.score(&requests)?.chunks(2)) {
            fits[index] = f64::from(pair[0].logprobs[0] - pair[1].logprobs[0])
                / answer.split_whitespace().count() as f64;
        }
        Ok(fits)
    }

    /// Returns the judge's expected rating of all the answers together on each dimension, from 0 to
    /// 100.
    pub(super) fn ratings(
        &self,
        judge: &mut dyn LanguageModel,
        contrast: &RoleContrast,
        answers: &[String],
    ) -> Result<Vec<f64>, Error> {
        let JudgePrompts { system, ask, ratings, dimensions } = &self.judge;
        let said: String = answers.iter().map(|answer| format!("- {answer}\n")).collect();
        let request = |dimension: &String| {
            let ask =
                ask.replace("{dimension}", dimension).replace("{role}", &contrast.to.join(", or "));
            let user = format!("A speaker said:\n{said}\n{ask}");
            let prompt = Prompt { system: system.clone(), user, ..Prompt::default() };
            ScoreRequest::new(prompt, ratings.clone())
        };
        let scores = judge.score(&dimensions.values().map(request).collect::<Vec<_>>())?;
        let ratings: Vec<f64> =
            scores.iter().map(|scored| expected_rating(&scored.logprobs)).collect();
        match ratings.iter().all(|rating| rating.is_finite()) {
            true => Ok(ratings),
            false => {
                Err(sim_llm::Error::Backend("the judge gave a rating no finite score".into())
                    .into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_direction_is_tried_on_a_question_that_it_was_found_on() {
        let SteeringPrompts { extract, test, judge, .. } = SteeringPrompts::new(usize::MAX, 0);
        assert_eq!([extract.len(), test.len(), judge.dimensions.len()], [12, 12, 6]);
        assert!(test.iter().all(|question| !extract.contains(question)));
    }
}
