//! Prompts and answers for questions from outside a run: interviews, surveys, and past moves.

use sim_core::{
    Catalog, Inquiry, LineRequest, OptionKind, Personas, QuestionId, QuestionKind, Readership,
    SpeechForm, Template, TemplatePiece, Voice,
};
use sim_llm::{GenerateRequest, Generated, OutputFormat, ScoreRequest};

use crate::minds::speech;
use crate::prompt::PromptBuilder;
use crate::prompt::order::OptionOrder;
use crate::prompt::spoken::whole_sentences;

const MAX_TOKENS: usize = 80;
/// The number of tokens after which an answer ends with its current sentence.
const ENOUGH_TOKENS: usize = 24;
/// The sampling temperature. It is below a conversation's, since an answer should keep to the
/// facts.
const TEMPERATURE: f32 = 0.5;
/// The most earlier questions and answers that a prompt has, so that it does not grow.
const MAX_EARLIER_ANSWERS: usize = 3;

/// Builds the requests for an [`Inquiry`], and reads the model's replies.
pub struct InquiryPrompter<'a> {
    pub catalog: &'a Catalog,
    pub people: &'a dyn Personas,
    /// Whether the world uses the chat form of prompt.
    pub chat: bool,
}

impl InquiryPrompter<'_> {
    /// Builds the request that scores the options of a closed question.
    pub fn choice(&self, inquiry: &Inquiry, order: OptionOrder) -> ScoreRequest {
        self.prompt_builder(&inquiry.kind).choice(inquiry.agent, &inquiry.situation, order)
    }

    /// Builds the request that answers an open question. `earlier` has the questions and answers so
    /// far.
    pub fn text_request(
        &self,
        inquiry: &Inquiry,
        earlier: &[[String; 2]],
        seed: u64,
    ) -> GenerateRequest {
        let earlier = &earlier[earlier.len().saturating_sub(MAX_EARLIER_ANSWERS)..];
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

    /// Builds the request that puts a past move into words. A question with no `scene` gets a plain one,
    /// with each option's name as its direction.
    pub fn line_request(
        &self,
        question: QuestionId,
        request: &LineRequest,
        seed: u64,
    ) -> GenerateRequest {
        let kind = self.catalog.question(question);
        let voice = kind.voice.clone().unwrap_or_else(|| {
            let mut scene = kind.ask.clone();
            scene.0.push(TemplatePiece::Text(" Write what you say.".into()));
            let direction = |option: &OptionKind| {
                Template(vec![TemplatePiece::Text(option.name.replace('_', " "))])
            };
            let directions = kind.options.iter().map(direction).collect();
            Voice { scene, directions, form: SpeechForm::Line, readership: Readership::Few }
        });
        speech::line_request(self.prompt_builder(kind).line(&voice, request), seed)
    }

    /// Returns the answer to an open question, starting with its `lead`, or `None` if the model
    /// gave no words.
    pub fn answer_text(&self, inquiry: &Inquiry, generated: &Generated) -> Option<String> {
        // An answer may be no sentence, as in "Yes".
        let words = generated.text.trim();
        let words = whole_sentences(words).filter(|_| !generated.finished).unwrap_or(words);
        let words = Some(words).filter(|words| words.chars().any(char::is_alphanumeric))?;
        let lead = inquiry.kind.lead.fill(self.catalog, self.people.persona(inquiry.agent), None);
        let space = if generated.text.starts_with(' ') { " " } else { "" };
        Some(format!("{}{space}{words}", lead.trim()).trim().into())
    }

    fn prompt_builder<'a>(&'a self, kind: &'a QuestionKind) -> PromptBuilder<'a> {
        PromptBuilder { catalog: self.catalog, kind, people: self.people, chat: self.chat }
    }
}
