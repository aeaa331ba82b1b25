//! Has agents put new actions into words, gets the referee's verdicts, and adds to the repertoire.

use std::sync::Arc;

use rand::RngExt;
use sim_core::{
    AgentId, AgentsMut, InventionId, InventionRow, Line, LineRequest, Tick, TickError, Utterance,
    Verdict,
};

use super::{ActionAttempt, OpenActions};
use crate::mechanisms::repertoire::{Invention, KnownActions, Learning, LearningWay, Repertoire};
use crate::mechanisms::story::verbs::named_place;
use crate::mechanisms::story::{Story, StoryTeller};
use crate::runtime::{EvalContext, parallel_collect};

/// The most examples that stand in for new actions in one tick of a pilot run.
const PILOT_IDEAS: usize = 2;
/// The number of a story's options before those of its verbs: its own name, and `none`.
const FIRST_VERB: usize = 2;

/// An action in an agent's words.
struct ActionIdea {
    request: LineRequest,
    line: Line,
    verdict: Option<Verdict>,
    size: f64,
}

impl OpenActions {
    /// Returns the attempts at new actions, and the agents who put none into words.
    pub(super) fn invent(
        &self,
        story: &Story,
        tick: &mut Tick<'_>,
        tellers: &[StoryTeller],
    ) -> Result<(Vec<ActionAttempt>, Vec<AgentId>), TickError> {
        let requests = self.requests(story, tick, tellers)?;
        let lines = tick.speak(story.observation.id, 0, &requests)?;
        let ideas = if tick.is_pilot() {
            self.example_ideas(story, tick, requests)
        } else {
            let told = requests.into_iter().zip(lines).filter_map(|(request, line)| {
                Some(ActionIdea { request, line: line?, verdict: None, size: 0.0 })
            });
            self.refereed(story, tick, told.collect())?
        };
        let inventors: Vec<AgentId> = ideas.iter().map(|idea| idea.request.agent).collect();
        tick.edit::<AgentsMut<KnownActions>, _>(|mut known| {
            let mut known = known.column();
            inventors.iter().for_each(|&agent| known[agent].ideas += 1);
        });
        let mut attempts = Vec::new();
        for idea in ideas {
            attempts.extend(self.adopt(story, tick, idea)?);
        }
        let agents = tellers.iter().map(|&(agent, _)| agent);
        Ok((attempts, agents.filter(|agent| inventors.binary_search(agent).is_err()).collect()))
    }

    /// Makes a request for each agent who tries for a new action. Those who have had the fewest
    /// ideas rank first, so that a budget hears from everyone.
    fn requests(
        &self,
        story: &Story,
        tick: &mut Tick<'_>,
        tellers: &[StoryTeller],
    ) -> Result<Vec<LineRequest>, TickError> {
        let context = EvalContext::new(tick, story.domain.and("novelty"));
        let known = context.society.agents::<KnownActions>();
        let trying = parallel_collect(tellers.len(), |index, out| {
            let (agent, _) = tellers[index];
            let ideas = known.get(agent).ideas;
            let tries = ideas == 0
                || context.society.catalog.is_external(agent)
                || context.stream(agent).random::<f64>()
                    < self.novelty.value(&mut context.scope(agent))?;
            out.extend(tries.then_some((tellers[index], ideas)));
            Ok(())
        })?;
        let request = |(teller, rank)| Ok(LineRequest { rank, ..story.request(tick, teller)? });
        trying.into_iter().map(request).collect()
    }

    /// Gives each idea the referee's verdict, and a size if its verb has one.
    fn refereed(
        &self,
        story: &Story,
        tick: &mut Tick<'_>,
        mut ideas: Vec<ActionIdea>,
    ) -> Result<Vec<ActionIdea>, TickError> {
        // The referee compares an action with the verbs' examples, which have no lead.
        let without_lead = |idea: &ActionIdea| {
            let text = &idea.line.text;
            let rest = text.strip_prefix(&lead(story, tick, &idea.request)).unwrap_or(text);
            Arc::from(rest.trim().trim_end_matches(['.', '!']))
        };
        let actions: Vec<_> =
            ideas.iter().map(|idea| (&idea.request, without_lead(idea))).collect();
        let verdicts = self.referee.verdicts(tick, &actions)?;
        ideas.iter_mut().zip(verdicts).for_each(|(idea, verdict)| idea.verdict = verdict);
        let has_size = |idea: &ActionIdea| {
            idea.verdict.as_ref().and_then(|verdict| self.verbs[verdict.verb?].size).is_some()
        };
        let sized: Vec<_> = ideas
            .iter()
            .filter(|idea| has_size(idea))
            .map(|idea| (&idea.request, idea.line.text.clone()))
            .collect();
        let sizes = self.referee.sizes(tick, &sized)?;
        ideas
            .iter_mut()
            .filter(|idea| has_size(idea))
            .zip(sizes)
            .for_each(|(idea, size)| idea.size = size);
        Ok(ideas)
    }

    /// Gives a few agents one of the verbs' examples, so that a pilot run has cases with words.
    fn example_ideas(
        &self,
        story: &Story,
        tick: &Tick<'_>,
        mut requests: Vec<LineRequest>,
    ) -> Vec<ActionIdea> {
        let context = EvalContext::new(tick, story.domain.and("examples"));
        requests
            .sort_by_cached_key(|request| context.round(1).stream(request.agent).random::<u64>());
        requests.truncate(PILOT_IDEAS);
        requests.sort_by_key(|request| request.agent);
        let idea = |request: LineRequest| {
            let stream = &mut context.stream(request.agent);
            let verb = stream.random_range(0..self.verbs.len() as u32) as usize;
            let examples = &self.referee.examples[verb];
            let example = &examples[stream.random_range(0..examples.len() as u32) as usize];
            let line = Line::of(format!("{} {example}.", lead(story, tick, &request)));
            let verdict = Some(Verdict { verb: Some(verb), vector: Vec::new() });
            ActionIdea { request, line, verdict, size: 0.5 }
        };
        requests.into_iter().map(idea).collect()
    }

    /// Logs an idea and, if it has a verb, adds it to the repertoire. Returns the attempt at it, if
    /// it can be done.
    fn adopt(
        &self,
        story: &Story,
        tick: &mut Tick<'_>,
        idea: ActionIdea,
    ) -> Result<Option<ActionAttempt>, TickError> {
        let ActionIdea { request, line, verdict, size } = idea;
        let LineRequest { agent, decision, conversation, .. } = request;
        let text = line.text.clone();
        let option =
            verdict.as_ref().map_or(0, |verdict| verdict.verb.map_or(1, |verb| FIRST_VERB + verb));
        tick.log_utterance(Utterance {
            option,
            ..Utterance::monologue(story.observation.id, &request, Some(line))
        });
        let Some(Verdict { verb: Some(verb), vector }) = verdict else { return Ok(None) };
        let context = EvalContext::new(tick, story.domain.and("plan"));
        let mut action = Invention {
            id: InventionId::default(),
            story: story.observation.id,
            verb,
            person: self.verbs[verb].named_person(&context.scope(agent), &text),
            place: named_place(&context.society, &text),
            text: text.clone(),
            inventor: agent,
            size,
            vector: vector.into(),
            last_done: context.tick,
        };
        let plan = self.verbs[verb].plan(&context, agent, &action)?;
        action.id =
            match context.society.resource::<Repertoire>().duplicate_of(&action, self.merges_at) {
                Some(id) => id,
                None => {
                    let (id, replaced) =
                        tick.resource_mut::<Repertoire>().add(action.clone(), self.capacity);
                    tick.log_invention(InventionRow {
                        id,
                        story: action.story,
                        option,
                        text,
                        inventor: agent,
                        conversation,
                        replaced,
                    });
                    id
                }
            };
        let invention = Some(action.id);
        tick.act([Learning {
            agent,
            teacher: agent,
            invention,
            way: LearningWay::Inventing,
            decision,
        }]);
        if plan.is_none() {
            self.log_failures(tick, [(agent, action.id, decision)].into_iter());
        }
        Ok(plan.map(|plan| ActionAttempt { plan, action, decision }))
    }
}

/// Returns the first words of an agent's story.
fn lead(story: &Story, tick: &Tick<'_>, request: &LineRequest) -> String {
    let society = tick.society();
    let numbers = &request.situation.number_values;
    let filler =
        sim_core::SlotFiller::new(society.catalog, society.persona(request.agent), None, numbers);
    filler.fill(&society.catalog.question(story.observation.id).lead).trim().into()
}
