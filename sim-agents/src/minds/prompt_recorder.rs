//! The recording of the prompts that a model would have been shown for some decisions.

use std::collections::BTreeMap;

use sim_core::{Answer, Catalog, Line, LineRequest, Mind, MindError, Question, Round};
use sim_llm::ScoreRequest;

use crate::prompt::PromptBuilder;
use crate::prompt::order::OptionOrder;

/// For each decision's id, a request for each of its situations.
pub type RecordedPrompts = BTreeMap<u64, Vec<ScoreRequest>>;

/// The way in which a mind puts its questions.
#[derive(Clone, Copy)]
pub struct PromptStyle {
    /// Whether it uses the chat form of prompt.
    pub chat: bool,
    /// The seed that the orders of options are drawn with, if they are varied.
    pub order_seed: Option<u64>,
}

/// Returns what a model is shown for each of a question's situations.
pub fn score_requests(
    catalog: &Catalog,
    PromptStyle { chat, order_seed }: PromptStyle,
    round: &Round<'_>,
    question: &Question,
) -> Vec<ScoreRequest> {
    let kind = catalog.question(round.kind);
    let prompt_builder = PromptBuilder { catalog, kind, people: round.people, chat };
    let order = OptionOrder::in_round(order_seed, round, question.agent);
    question
        .situations
        .iter()
        .map(|situation| prompt_builder.choice(question.agent, situation, order))
        .collect()
}

/// A mind that lets another answer, and records the prompts of the decisions that are wanted.
pub struct PromptRecorder<'a> {
    pub mind: &'a mut dyn Mind,
    pub catalog: &'a Catalog,
    /// The style of each mind.
    pub styles: &'a [PromptStyle],
    /// Says whether to record a decision, given its id and its agent's id.
    pub wants: &'a (dyn Fn(u64, u32) -> bool + Sync),
    pub prompts: &'a mut RecordedPrompts,
}

impl Mind for PromptRecorder<'_> {
    fn choose(
        &mut self,
        round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        for (at, question) in questions.iter().enumerate() {
            let decision = round.decision(at).0;
            if (self.wants)(decision, question.agent.0) {
                let style = self.styles[round.mind(at).index()];
                let requests = score_requests(self.catalog, style, &round, question);
                self.prompts.insert(decision, requests);
            }
        }
        self.mind.choose(round, questions)
    }

    fn is_pilot(&self) -> bool {
        self.mind.is_pilot()
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        self.mind.speak(round, requests)
    }
}
