//! The recording of the prompts that a model would have been shown for some decisions.

use std::collections::BTreeMap;

use sim_core::{
    Answer, Catalog, Line, LineRequest, Mind, MindError, Personas, Question, QuestionId, Round,
};
use sim_llm::ScoreRequest;

use crate::prompt::PromptBuilder;

/// For each decision's id, a request for each of its situations.
pub type RecordedPrompts = BTreeMap<u64, Vec<ScoreRequest>>;

/// Returns what a model is shown for each of a question's situations. `chat` selects the chat form
/// of prompt.
pub fn score_requests(
    catalog: &Catalog,
    chat: bool,
    people: &dyn Personas,
    kind: QuestionId,
    question: &Question,
) -> Vec<ScoreRequest> {
    let prompt_builder = PromptBuilder { catalog, kind: catalog.question(kind), people, chat };
    question
        .situations
        .iter()
        .map(|situation| prompt_builder.choice(question.agent, situation))
        .collect()
}

/// A mind that lets another answer, and records the prompts of the decisions that are wanted.
pub struct PromptRecorder<'a> {
    pub mind: &'a mut dyn Mind,
    pub catalog: &'a Catalog,
    /// For each mind, whether to use the chat form of prompt.
    pub chat: &'a [bool],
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
                let chat = self.chat[round.mind(at).index()];
                let requests =
                    score_requests(self.catalog, chat, round.people, round.kind, question);
                self.prompts.insert(decision, requests);
            }
        }
        self.mind.choose(round, questions)
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        self.mind.speak(round, requests)
    }
}
