//! A mind that lets another answer, and notes what a model would have been shown for some decisions.

use std::collections::BTreeMap;

use sim_core::{Answer, Catalog, Line, LineRequest, Mind, MindError, Question, Round};
use sim_llm::Prompt;

use crate::prompt::Wording;

pub struct Witness<'a> {
    pub mind: &'a mut dyn Mind,
    pub catalog: &'a Catalog,
    /// Whether the world has the chat form of prompt.
    pub chat: bool,
    /// By decision. Each that is met gets a prompt for each of its situations.
    pub prompts: &'a mut BTreeMap<u64, Vec<Prompt>>,
}

impl Mind for Witness<'_> {
    fn choose(
        &mut self,
        round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        let (catalog, chat, first) = (self.catalog, self.chat, round.first_decision.0);
        let kind = catalog.question(round.kind);
        let wording = Wording { catalog, kind, people: round.people, chat };
        for (decision, prompts) in self.prompts.range_mut(first..first + questions.len() as u64) {
            let Question { agent, situations, .. } = &questions[(decision - first) as usize];
            *prompts = situations.iter().map(|it| wording.choice(*agent, it).prompt).collect();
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
