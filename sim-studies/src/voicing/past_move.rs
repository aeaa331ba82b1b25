//! Gets back what each speaker saw when it made a move, by running those ticks again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sim_agents::InquiryPrompter;
use sim_core::{
    AgentId, Catalog, ConversationId, LineRequest, Persona, Personas, QuestionId, Situation,
    SpokenTurn,
};
use sim_data::{LoggedTurn, StoredRun};
use sim_llm::GenerateRequest;
use sim_runner::{Error, History, MindUse, Watcher};

/// The most earlier lines that a prompt has.
const MAX_EARLIER_LINES: usize = 16;

/// One move, with all that its prompt needs.
pub(super) struct PastMove {
    catalog: Arc<Catalog>,
    question: QuestionId,
    agent: AgentId,
    option: usize,
    situation: Situation,
    /// Everyone that the prompt may name, as they were at the end of that tick.
    people: BTreeMap<AgentId, Persona>,
}

impl Personas for PastMove {
    fn persona(&self, agent: AgentId) -> &Persona {
        &self.people[&agent]
    }
}

impl PastMove {
    /// Builds the request for the move's words, after the `earlier` turns of its conversation.
    pub(super) fn request(&self, earlier: &[LoggedTurn], seed: u64) -> GenerateRequest {
        let kind = self.catalog.question(self.question);
        let recent = &earlier[earlier.len().saturating_sub(MAX_EARLIER_LINES)..];
        let lines = recent.iter().filter_map(|turn| {
            Some((turn, AgentId(turn.speaker?), Arc::<str>::from(turn.text.as_deref()?)))
        });
        let mut request =
            LineRequest::new(self.agent, self.situation.clone(), ConversationId::default());
        request.option = self.option;
        let heard = self.situation.words.iter().flat_map(|words| words.iter().cloned());
        let mut words: Vec<_> =
            heard.filter(|(_, text)| lines.clone().all(|(.., line)| line != *text)).collect();
        // A direction is filled in from this move, so it is true only of the same two people and question.
        let pair = [Some(self.agent.0), self.situation.other.map(|other| other.0)];
        let is_dialogue = self.situation.number_values.all().is_empty()
            && recent.iter().all(|turn| {
                turn.question == kind.name
                    && pair.contains(&turn.speaker)
                    && pair.contains(&turn.listener)
            });
        for (turn, speaker, text) in lines {
            match kind.options.iter().position(|option| is_dialogue && option.name == turn.option) {
                Some(option) => request.said.push(SpokenTurn {
                    speaker,
                    option,
                    text,
                    number_values: self.situation.number_values.clone(),
                }),
                None => words.push((speaker, text)),
            }
        }
        request.situation.words = (!words.is_empty()).then(|| words.into());
        InquiryPrompter { catalog: &self.catalog, people: self, chat: false }.line_request(
            self.question,
            &request,
            seed,
        )
    }
}

/// Returns the move of each of the `turns`, by its decision.
pub(super) fn past_moves(
    run: &StoredRun,
    turns: &[LoggedTurn],
    watcher: &dyn Watcher,
) -> Result<BTreeMap<u64, PastMove>, Error> {
    let ticks: BTreeSet<u32> = turns.iter().map(|turn| turn.tick).collect();
    let wanted: BTreeMap<u64, &LoggedTurn> =
        turns.iter().filter_map(|turn| Some((turn.decision?, turn))).collect();
    let conversations = run.conversations(turns.iter().map(|turn| turn.conversation))?;
    let mut moves = BTreeMap::new();
    let mut current = None::<History<'_>>;
    for tick in ticks {
        let snapshots = &run.manifest().snapshots;
        let is_nearest = |history: &History<'_>| {
            snapshots.iter().all(|snapshot| !(history.tick() + 1..tick).contains(&snapshot.tick))
        };
        let history = match current.take().filter(is_nearest) {
            Some(history) => current.insert(history),
            None => current.insert(History::before(run, tick - 1, MindUse::Skip)?),
        };
        history.step_to(tick - 1, watcher)?;
        let log = history.step_with_prompts(&|_, _| false, None)?.log;
        let society = history.simulation.engine.society();
        for decision in log.each_decision() {
            let Some(turn) = wanted.get(&decision.id.0) else { continue };
            let question = decision.question;
            let situation = question.situations[question.situation_index(decision.pick)].clone();
            let so_far =
                conversations[&turn.conversation].iter().filter(|other| other.tick <= tick);
            let speakers = so_far.filter_map(|other| other.speaker.map(AgentId));
            let quoted =
                situation.words.iter().flat_map(|words| words.iter().map(|&(speaker, _)| speaker));
            let remembered = situation.memories.iter().filter_map(|memory| memory.about);
            let named = speakers.chain(quoted).chain(remembered).chain(situation.other);
            let people = named.map(|agent| (agent, society.persona(agent).clone())).collect();
            let catalog = society.catalog.clone();
            let option = question.option(decision.pick);
            moves.insert(
                decision.id.0,
                PastMove {
                    catalog,
                    question: decision.kind,
                    agent: question.agent,
                    option,
                    situation,
                    people,
                },
            );
        }
    }
    Ok(moves)
}
