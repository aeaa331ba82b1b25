//! What a model is asked, in and out of a role. The words are in `data/steering.toml`.

use indexmap::IndexMap;
use rand::RngExt;
use serde::Deserialize;
use sim_core::{RngDomain, RngKey};
use sim_llm::{GenerateRequest, LanguageModel, OutputFormat, Prompt, ScoreRequest, Steer};
use sim_runner::Error;

use super::roles::RoleContrast;

#[derive(Deserialize)]
pub(super) struct SteeringPrompts {
    assistant: String,
    in_role: String,
    pub(super) anyone: Vec<String>,
    extract: Vec<String>,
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
    /// With this many `questions` of each sort.
    pub(super) fn new(questions: usize, seed: u64) -> Self {
        let script = toml::from_str(include_str!("../../../data/steering.toml"));
        let mut script = Self { seed, ..script.expect("the script is built in, and tested") };
        [&mut script.extract, &mut script.test].into_iter().for_each(|it| it.truncate(questions));
        script
    }

    /// With no role, it is put to the plain assistant.
    fn prompt(&self, role: Option<&String>, question: &str) -> Prompt {
        let system = role.map_or(self.assistant.clone(), |it| self.in_role.replace("{role}", it));
        Prompt { system, user: question.into(), ..Prompt::default() }
    }

    /// A question has the same dice whoever answers it.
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
        Ok(answers.into_iter().map(|it| it.text.trim().into()).collect())
    }

    /// The mean output of `layer`, over the answers of these roles, or with none of the plain assistant.
    pub(super) fn centre(
        &self,
        model: &mut dyn LanguageModel,
        roles: &[String],
        layer: usize,
    ) -> Result<Vec<f32>, Error> {
        let speakers = roles.iter().map(Some).chain(roles.is_empty().then_some(None));
        let prompts: Vec<_> = speakers
            .flat_map(|role| self.extract.iter().map(move |it| self.prompt(role, it)))
            .collect();
        let answers = self.answers(model, &prompts)?;
        let passages: Vec<_> =
            prompts.into_iter().zip(answers).filter(|it| !it.1.is_empty()).collect();
        let states = model.activations(&passages, layer)?;
        let Some(first) = states.first() else {
            let role = roles.first().map_or("the plain assistant", String::as_str);
            return Err(sim_llm::Error::Backend(format!("it has no words as {role}")).into());
        };
        Ok((0..first.len())
            .map(|at| states.iter().map(|it| it[at]).sum::<f32>() / states.len() as f32)
            .collect())
    }

    /// The plain assistant's answers to the test questions, so that only the `steering` gives it a role.
    pub(super) fn perform(
        &self,
        model: &mut dyn LanguageModel,
        steering: &[Steer],
    ) -> Result<Vec<String>, Error> {
        let prompt = |it: &String| Prompt { steering: steering.into(), ..self.prompt(None, it) };
        self.answers(model, &self.test.iter().map(prompt).collect::<Vec<_>>())
    }

    /// For each answer, how much likelier the unsteered model finds it from the role than from the
    /// other end, in nats for each word. An axis's roles take turns. No words are no evidence.
    pub(super) fn fits(
        &self,
        model: &mut dyn LanguageModel,
        contrast: &RoleContrast,
        answers: &[String],
    ) -> Result<Vec<f64>, Error> {
        let (spoken, mut requests) =
            (|| answers.iter().enumerate().filter(|it| !it.1.is_empty()), Vec::new());
        for (at, answer) in spoken() {
            requests.extend([&contrast.to, &contrast.from].map(|roles| ScoreRequest {
                prompt: self.prompt(roles.iter().cycle().nth(at), &self.test[at]),
                options: vec![answer.clone()],
            }));
        }
        let mut fits = vec![0.0; answers.len()];
        for ((at, answer), both) in spoken().zip(model.score(&requests)?.chunks(2)) {
            fits[at] = f64::from(both[0].logprobs[0] - both[1].logprobs[0])
                / answer.split_whitespace().count() as f64;
        }
        Ok(fits)
    }

    /// The judge's expected rating of all the answers together on each dimension, from 0 to 100.
    pub(super) fn ratings(
        &self,
        judge: &mut dyn LanguageModel,
        contrast: &RoleContrast,
        answers: &[String],
    ) -> Result<Vec<f64>, Error> {
        let JudgePrompts { system, ask, ratings, dimensions } = &self.judge;
        let said: String = answers.iter().map(|it| format!("- {it}\n")).collect();
        let request = |dimension: &String| {
            let ask =
                ask.replace("{dimension}", dimension).replace("{role}", &contrast.to.join(", or "));
            let user = format!("A speaker said:\n{said}\n{ask}");
            let prompt = Prompt { system: system.clone(), user, ..Prompt::default() };
            ScoreRequest { prompt, options: ratings.clone() }
        };
        let scores = judge.score(&dimensions.values().map(request).collect::<Vec<_>>())?;
        let ratings: Vec<f64> =
            scores.iter().map(|it| super::trial::expected_rating(&it.logprobs)).collect();
        match ratings.iter().all(|it| it.is_finite()) {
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
        assert!(test.iter().all(|it| !extract.contains(it)));
    }
}
