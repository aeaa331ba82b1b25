//! The prompts, which put a situation into words. Nothing else in a run does that, and only the
//! model reads them.
//!
//! Start with [`PromptBuilder::choice`]. `order.rs` has the order in which options are listed,
//! `story.rs` the format of a story's reply, `referee.rs` the prompt that sorts an action,
//! `spoken.rs` what counts as said, and `steering.rs` the control vectors that go with a
//! prompt.

pub(crate) mod order;
pub(crate) mod referee;
pub(crate) mod spoken;
pub(crate) mod steering;
pub(crate) mod story;

use sim_core::{
    AgentId, Catalog, LineRequest, Memory, NumberValues, Personas, QuestionKind, Situation,
    SlotFiller, SpeechForm, Template, Voice,
};
use sim_llm::{Prompt, ScoreRequest};

use self::order::OptionOrder;
use self::steering::steering;

/// Builds the prompts of one kind of question.
pub(crate) struct PromptBuilder<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) kind: &'a QuestionKind,
    pub(crate) people: &'a dyn Personas,
    /// Whether to ask plainly and list the options, rather than begin the answer for the model.
    pub(crate) chat: bool,
}

impl PromptBuilder<'_> {
    /// Builds the request that scores a choice's options.
    ///
    /// Small models attend most to what comes last, and to what they seem to have said themselves.
    /// So the biography and memories are background in the user's turn, and the cues begin the
    /// reply.
    pub(crate) fn choice(
        &self,
        agent: AgentId,
        situation: &Situation,
        order: OptionOrder,
    ) -> ScoreRequest {
        let background = join([self.background(agent, situation), self.script(situation)]);
        self.score_request(
            agent,
            situation,
            [background, self.cues(agent, situation)],
            &self.kind.ask,
            order,
        )
    }

    /// Builds the request that scores one of a judge's ratings.
    ///
    /// The conversation comes first, since the prompts for all who were in it share that prefix.
    /// Then come the cues of the agent who is judged, as their thoughts.
    pub(crate) fn rating(
        &self,
        request: &LineRequest,
        ask: &Template,
        order: OptionOrder,
    ) -> ScoreRequest {
        let LineRequest { agent, situation, .. } = request;
        let name = self.people.persona(*agent).first_name();
        let cues = self.cues(*agent, situation);
        let thoughts = if cues.is_empty() { cues } else { format!("{name} thinks: \"{cues}\"") };
        let brief = self.filler(*agent, situation).fill(&self.kind.ask);
        let case = format!("{brief}\n{}{thoughts}", self.script(situation));
        self.score_request(*agent, situation, [case, String::new()], ask, order.for_scale())
    }

    fn score_request(
        &self,
        agent: AgentId,
        situation: &Situation,
        [background, cues]: [String; 2],
        ask: &Template,
        order: OptionOrder,
    ) -> ScoreRequest {
        let fill = |template| self.filler(agent, situation).fill(template);
        let texts = self.kind.options.iter().map(|option| option.text.clone());
        let order = order.indices(texts.len());
        let (user, begun, options) = if self.chat {
            let options: Vec<String> = texts.collect();
            let listed: Vec<&str> = order.iter().map(|&index| &*options[index]).collect();
            let menu = format!("Answer with just one of: {}.", listed.join(", "));
            (join([background, cues, fill(ask), menu]), String::new(), options)
        } else {
            let begun = join([cues, fill(&self.kind.lead)]);
            let space = if begun.is_empty() { "" } else { " " };
            let options = texts.map(|text| format!("{space}{text}")).collect();
            (join([background, fill(ask)]), begun, options)
        };
        ScoreRequest {
            prompt: Prompt { user, begun, ..self.base_prompt(situation) },
            options,
            order,
        }
    }

    /// Returns a prompt that has only the world's setting and the situation's steering.
    fn base_prompt(&self, situation: &Situation) -> Prompt {
        let steering = steering(self.catalog, &situation.cues);
        Prompt { system: self.catalog.setting.clone(), steering, ..Prompt::default() }
    }

    /// Builds the prompt for a line of speech. It is a script to continue, since small models swap
    /// speakers in a chat role.
    pub(crate) fn line(&self, voice: &Voice, request: &LineRequest) -> Prompt {
        let LineRequest { agent, situation, said, .. } = request;
        let direction = |speaker: AgentId, option: usize, numbers: &NumberValues| {
            let listener = if speaker == *agent { situation.other } else { Some(*agent) };
            let listener = listener.map(|listener| self.people.persona(listener));
            let speaker = self.people.persona(speaker);
            let filler = SlotFiller::new(self.catalog, speaker, listener, numbers);
            format!("{} ({}): \"", speaker.first_name(), filler.fill(&voice.directions[option]))
        };
        let earlier = said.iter().map(|said| {
            format!(
                "{}{}\"\n",
                direction(said.speaker, said.option, &said.number_values),
                said.text
            )
        });
        // The script has this conversation's words already, so memories that quote them are
        // dropped.
        let mut situation = situation.clone();
        situation
            .retain_memories(|memory| said.iter().all(|said| memory.quote() != Some(&said.text)));
        let filler = self.filler(*agent, &situation);
        let scene = filler.fill(&voice.scene);
        Prompt {
            user: join([self.background(*agent, &situation), self.cues(*agent, &situation), scene]),
            begun: match voice.form {
                SpeechForm::Story(_) | SpeechForm::Action { .. } => filler.fill(&self.kind.lead),
                _ => {
                    let lines = earlier.chain([direction(
                        *agent,
                        request.option,
                        &situation.number_values,
                    )]);
                    [self.script(&situation)].into_iter().chain(lines).collect()
                }
            },
            ..self.base_prompt(&situation)
        }
    }

    /// Builds the prompt for an interview's answer, as a script to continue. `earlier` has the
    /// questions and answers so far.
    pub(crate) fn interview(
        &self,
        agent: AgentId,
        situation: &Situation,
        earlier: &[[String; 2]],
    ) -> Prompt {
        let fill = |template| self.filler(agent, situation).fill(template);
        let name = self.people.persona(agent).first_name();
        let asked = |question: &str| format!("Interviewer: \"{question}\"\n{name}: \"");
        let earlier =
            earlier.iter().map(|[question, answer]| format!("{}{answer}\"\n", asked(question)));
        let scene = format!(
            "Write an interview in which you, {name}, answer truthfully about your own life."
        );
        Prompt {
            user: join([self.background(agent, situation), self.cues(agent, situation), scene]),
            begun: earlier
                .chain([asked(&fill(&self.kind.ask)), fill(&self.kind.lead).trim().into()])
                .collect(),
            ..self.base_prompt(situation)
        }
    }

    /// Returns the words in front of the agent, with a line for each turn.
    fn script(&self, situation: &Situation) -> String {
        let line = |(speaker, text): &(AgentId, _)| {
            format!("{}: \"{text}\"\n", self.people.persona(*speaker).first_name())
        };
        situation.words.iter().flat_map(|words| words.iter()).map(line).collect()
    }

    /// Returns the agent's persona, recalled memories and history, as sentences.
    fn background(&self, agent: AgentId, situation: &Situation) -> String {
        let text = |memory: &Memory| {
            let in_full = self.has_namesake(memory.about, agent, situation);
            memory.text(self.catalog, self.people, agent, in_full)
        };
        let (recalled, history) = situation.recalled_and_history();
        let persona = self.filler(agent, situation).hiding_traits().fill(&self.kind.persona);
        let history = in_order(history.iter().map(text).collect());
        join([persona].into_iter().chain(recalled.iter().map(text)).chain([history]))
    }

    fn cues(&self, agent: AgentId, situation: &Situation) -> String {
        let filler = self.filler(agent, situation).hiding_traits();
        join(situation.cues.iter().map(|cue| filler.fill(&self.catalog.cues[cue.index()].text)))
    }

    fn filler<'s>(&'s self, agent: AgentId, situation: &'s Situation) -> SlotFiller<'s> {
        let other = situation.other.map(|other| self.people.persona(other));
        SlotFiller::new(self.catalog, self.people.persona(agent), other, &situation.number_values)
            .naming_other_in_full(self.has_namesake(situation.other, agent, situation))
    }

    /// Returns whether someone else in an agent's prompt has a person's first name.
    fn has_namesake(&self, person: Option<AgentId>, agent: AgentId, situation: &Situation) -> bool {
        let first_name = |person: AgentId| self.people.persona(person).first_name();
        let remembered = situation.memories.iter().filter_map(|memory| memory.about);
        let mut named = remembered.chain(situation.other).chain([agent]);
        person.is_some_and(|person| {
            named.any(|other| other != person && first_name(other) == first_name(person))
        })
    }
}

/// Tells events from the oldest to the latest. Each has a word for its place, so that a small model
/// sees their order, and reads a repeat as another event.
fn in_order(mut events: Vec<String>) -> String {
    events.retain(|event| !event.trim().is_empty());
    let labelled = events.iter().enumerate().map(|(index, event)| {
        let label = match index {
            _ if index + 1 == events.len() => "Most recently",
            0 => "This is what happened lately, in order. First",
            _ => "Then",
        };
        format!("{label}: {}", event.trim())
    });
    join(labelled)
}

/// Joins the parts with spaces, after trimming them and dropping the empty ones.
fn join(parts: impl IntoIterator<Item = String>) -> String {
    let parts: Vec<String> = parts.into_iter().collect();
    parts
        .iter()
        .map(|part| part.trim())
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
