//! Gives one run's open actions to a variant of that run which has no model.

use std::collections::BTreeMap;

use sim_core::{
    Answer, Catalog, ConversationId, Line, LineRequest, Mind, MindError, Question, Round, Utterance,
};

use super::recorded_answers::{RecordedAnswers, RecordedMind};

/// A mind for one tick, whose new actions and their verdicts are those of the same tick of a
/// recorded run. Another mind makes its choices.
pub struct RecordedIdeasMind<'a> {
    chooser: &'a mut dyn Mind,
    catalog: &'a Catalog,
    recorded: RecordedMind<'a>,
    utterances: &'a [Utterance],
    /// The recorded idea that each request has been given.
    given: BTreeMap<ConversationId, &'a Utterance>,
}

impl<'a> RecordedIdeasMind<'a> {
    pub fn new(
        chooser: &'a mut dyn Mind,
        catalog: &'a Catalog,
        answers: &'a RecordedAnswers,
        utterances: &'a [Utterance],
    ) -> Self {
        let recorded = answers.mind(catalog);
        Self { chooser, catalog, recorded, utterances, given: BTreeMap::new() }
    }

    /// Gives each of a story's recorded ideas to its own agent, if that agent asks for one. The rest
    /// go to other agents, so that the two runs have as many.
    fn give_ideas(&mut self, round: &Round<'_>, requests: &[LineRequest]) {
        let ideas = self.utterances.iter().filter(|utterance| utterance.question == round.kind);
        let mut ideas: BTreeMap<_, _> = ideas.map(|idea| (idea.speaker, idea)).collect();
        let mut others = Vec::new();
        for request in requests {
            match ideas.remove(&request.speaker()) {
                Some(idea) => self.given.extend([(request.conversation, idea)]),
                None => others.push(request),
            }
        }
        others.sort_by_key(|request| request.rank);
        let conversations = others.iter().map(|request| request.conversation);
        self.given.extend(conversations.zip(ideas.into_values()));
    }
}

impl Mind for RecordedIdeasMind<'_> {
    fn choose(&mut self, round: Round<'_>, asked: &[Question]) -> Result<Vec<Answer>, MindError> {
        self.chooser.choose(round, asked)
    }

    fn speak(
        &mut self,
        mut round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        if self.catalog.question(round.kind).repertoire() > 0 {
            self.give_ideas(&round, requests);
        }
        // The referee's requests about an idea have the idea's own conversation.
        let line = |request: &LineRequest| {
            let Some(&&Utterance { speaker: Some(agent), conversation, decision, .. }) =
                self.given.get(&request.conversation)
            else {
                return Ok(None);
            };
            let original = LineRequest { agent, conversation, decision, ..request.clone() };
            Ok(self.recorded.speak(round.part(None), &[original])?.pop().flatten())
        };
        requests.iter().map(line).collect()
    }
}
