//! Prompts and answers for questions from outside a run: interviews and surveys.

use sim_core::{Catalog, Inquiry, PerOption, Personas, QuestionKind};
use sim_llm::{GenerateRequest, Generated, OutputFormat, ScoreRequest};

use crate::calibration;
use crate::calibration::Calibration;
use crate::minds::speech;
use crate::prompt::PromptBuilder;

const MAX_TOKENS: usize = 80;
/// After this many tokens, an answer ends with its sentence.
const ENOUGH_TOKENS: usize = 24;
/// Below a conversation's, since an answer should keep to the facts.
const TEMPERATURE: f32 = 0.5;
/// The earlier questions and answers that a prompt has, so that it does not grow.
const REMEMBERED: usize = 3;

pub struct InquiryPrompter<'a> {
    pub catalog: &'a Catalog,
    pub people: &'a dyn Personas,
    /// Whether the world has the chat form of prompt.
    pub chat: bool,
}

impl InquiryPrompter<'_> {
    pub fn choice(&self, inquiry: &Inquiry) -> ScoreRequest {
        self.prompt_builder(&inquiry.kind).choice(inquiry.agent, &inquiry.situation)
    }

    /// `earlier` has the questions and answers so far.
    pub fn text_request(
        &self,
        inquiry: &Inquiry,
        earlier: &[[String; 2]],
        seed: u64,
    ) -> GenerateRequest {
        let earlier = &earlier[earlier.len().saturating_sub(REMEMBERED)..];
        GenerateRequest {
            prompt: self.prompt_builder(&inquiry.kind).interview(
                inquiry.agent,
                &inquiry.situation,
                earlier,
            ),
            max_tokens: MAX_TOKENS,
            enough_tokens: ENOUGH_TOKENS,
            stop: speech::STOP,
            format: OutputFormat::FreeText,
            temperature: TEMPERATURE,
            seed,
        }
    }

    /// The answer, with its `lead`. There is none if the model gave no words.
    pub fn answer_text(&self, inquiry: &Inquiry, generated: &Generated) -> Option<String> {
        let (words, kind) = (speech::spoken(&generated.text, generated.finished)?, &inquiry.kind);
        let lead = kind.lead.fill(self.catalog, self.people.persona(inquiry.agent), None);
        let space = if generated.text.starts_with(' ') { " " } else { "" };
        Some(format!("{}{space}{words}", lead.trim()).trim().into())
    }

    /// From the model's scores to probabilities. With no `panel` of scores, they are the model's own.
    pub fn probs(kind: &QuestionKind, panel: &[Vec<f32>], scores: &[f32]) -> PerOption {
        match panel {
            [] => Calibration::off(kind),
            _ => Calibration::new(kind, &calibration::offsets(panel)),
        }
        .of_all(scores)
    }

    fn prompt_builder<'a>(&'a self, kind: &'a QuestionKind) -> PromptBuilder<'a> {
        PromptBuilder { catalog: self.catalog, kind, people: self.people, chat: self.chat }
    }
}
