//! The steps of a story with verbs. Each agent puts a new action into words, or else may repeat one
//! that it knows. Its target may refuse. Then the verb has its effects, and others learn the action.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use sim_core::{
    AgentId, Change, Changes, DecisionId, Event, EventKindId, InventionId, Metric, MetricId,
    Outcome, QuestionId, Tick, TickError,
};

use super::referee::{MAX_VERBS, RefereeQuestions};
use super::verbs::{ActionPlan, ActionVerb};
use super::{Story, StoryTeller};
use crate::compile::Compiler;
use crate::config::{StoryConfig, Text};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::expr::{EvalError, Expr, ExprContext, PeopleSet, Scope};
use crate::mechanisms::claim::Claim;
use crate::mechanisms::claim::announcements::{Announcement, place_context};
use crate::mechanisms::repertoire::{
    Invention, KnownActions, Learning, LearningEvents, LearningWay, Repertoire,
};
use crate::runtime::{EvalContext, parallel_collect, parallel_parts};

mod inventing;

/// The value of `NAME.verb` for each verb, since a scope borrows it.
static VERB_CODES: [f64; MAX_VERBS] = {
    let mut codes = [0.0; MAX_VERBS];
    let mut index = 0;
    while index < MAX_VERBS {
        codes[index] = (index + 1) as f64;
        index += 1;
    }
    codes
};

pub(super) struct OpenActions {
    verbs: Vec<ActionVerb>,
    referee: RefereeQuestions,
    novelty: Expr,
    pub(super) capacity: usize,
    merges_at: f64,
    again: Option<QuestionBuilder>,
    offers: usize,
    accept: Option<QuestionBuilder>,
    /// The people who may see an action, and the number of draws from them.
    witnesses: Option<(PeopleSet, u32)>,
    pub(super) events: LearningEvents,
    failed: EventKindId,
    /// The event of an agent who found nothing to do.
    idle: EventKindId,
    metric: MetricId,
}

/// An action that an agent sets out to do.
struct ActionAttempt {
    plan: ActionPlan,
    /// The action in the words that the agent has for it.
    action: Invention,
    decision: Option<DecisionId>,
}

impl ActionAttempt {
    /// Returns a scope with the action's verb and place, for `agent` and any `other`.
    fn scope<'a>(
        &self,
        context: &'a EvalContext<'_>,
        agent: AgentId,
        other: Option<AgentId>,
    ) -> Scope<'a> {
        let mut scope = ActionPlan { agent, target: other, ..self.plan }.scope(context);
        scope.local = &VERB_CODES[self.action.verb..];
        scope
    }

    /// Makes the event that was pushed last say which invention it is about.
    fn label(&self, out: &mut Changes) {
        out.last_event_mut()
            .into_iter()
            .for_each(|event| event.amount = Some(self.action.id.0.into()));
    }

    fn learning(&self, agent: AgentId, way: LearningWay) -> Learning {
        Learning {
            agent,
            teacher: self.plan.agent,
            invention: Some(self.action.id),
            way,
            decision: self.decision,
        }
    }
}

/// Reports the keys that only a story with verbs can use.
fn refuse_keys_of_actions(compiler: &mut Compiler<'_>, config: &StoryConfig) {
    for key in [&config.repertoire, &config.offers, &config.witnesses] {
        compiler.refuse_unused(key, true, "`verbs`");
    }
    for key in [&config.impossible, &config.unlisted] {
        compiler.refuse_unused(key, true, "`verbs`");
    }
    compiler.refuse_unused(&config.novelty, true, "`verbs`");
    compiler.refuse_unused(&config.merges_at, true, "`verbs`");
    compiler.refuse_unused(&config.seen_by, true, "`verbs`");
    for question in config.again.iter().chain(&config.accept) {
        compiler.refuse_misplaced(Some(&question.ask), "in a story that has `verbs`");
    }
}

impl OpenActions {
    /// Returns `None` for a story with no verbs. `story` is its question.
    pub(super) fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &StoryConfig,
        story: QuestionId,
        claims: &[Arc<Claim>],
    ) -> Option<Self> {
        if config.verbs.is_empty() {
            refuse_keys_of_actions(compiler, config);
            return None;
        }
        let entries = compiler.entries(&config.verbs);
        let verbs: Vec<_> = entries
            .iter()
            .map(|(name, verb)| ActionVerb::compile(compiler, name, verb, claims))
            .collect();
        let needs_consent = verbs.iter().any(|verb| verb.needs_consent);
        for (holds, message) in [
            (verbs.len() <= MAX_VERBS, &*format!("a story may have at most {MAX_VERBS} verbs")),
            (!config.narrator, "a narrator does nothing, so its story has no `verbs`"),
            (
                config.numbers.is_empty(),
                "a story with `verbs` has no `numbers`; give a verb an `amount` or a `size`",
            ),
            (
                config.again.is_some(),
                "a story with `verbs` needs `again`, the question of whether to repeat an action",
            ),
            (
                config.accept.is_some() || !needs_consent,
                "a verb has a `target`, so the story needs `accept`, or that verb `consent = false`",
            ),
            (
                config.accept.is_none() || needs_consent,
                "`accept` is never asked, since no verb has a `target` who must consent",
            ),
        ] {
            compiler.diagnostics.require(holds, name.span(), message);
        }
        compiler.refuse_unused(&config.witnesses, config.seen_by.is_none(), "`seen_by`");
        let referee = RefereeQuestions::compile(compiler, name, config, story);
        let steps = [
            ("again", &config.again, ExprContext::NONE),
            ("accept", &config.accept, ExprContext::OTHER),
        ];
        let [again, accept] = steps.map(|(step, config, other)| {
            let config = config.as_ref()?;
            let role = QuestionRole::Action { extra: other | place_context(compiler) };
            let builder = QuestionBuilder::compile_step(
                compiler,
                &config.keys(),
                &format!("{name}_{step}"),
                role,
            );
            let message = "one of the options needs `ends = true`, since the others say yes";
            compiler.diagnostics.require(builder.can_end(), config.options.span(), message);
            builder.mark_about_words(compiler);
            Some(builder)
        });
        let seen_by =
            config.seen_by.as_ref().and_then(|text| compiler.people(text, ExprContext::STATE));
        Some(Self {
            verbs,
            referee,
            novelty: compiler.number_or(&config.novelty, 0.25, ExprContext::STATE),
            capacity: compiler.count_or(&config.repertoire, 100, 1..=10_000) as usize,
            merges_at: compiler.bounded_or(&config.merges_at, 0.85, 0.1..=1.0),
            again,
            offers: compiler.count_or(&config.offers, 3, 1..=12) as usize,
            accept,
            witnesses: seen_by.zip(Some(compiler.count_or(&config.witnesses, 2, 1..=32))),
            events: LearningEvents::compile(compiler),
            failed: compiler.event_kind(&format!("{name}_failed")),
            idle: compiler.event_kind(&format!("{name}_nothing")),
            metric: compiler.add_metrics([format!("{name}.repertoire")]).into(),
        })
    }

    pub(super) fn run(
        &self,
        story: &Story,
        tick: &mut Tick<'_>,
        tellers: &[StoryTeller],
    ) -> Result<(), TickError> {
        let (mut attempts, without_ideas) = self.invent(story, tick, tellers)?;
        attempts.extend(self.repeat(story, tick, &without_ideas)?);
        attempts.sort_by_key(|attempt| attempt.plan.agent);
        let is_idle = |&&(agent, _): &&StoryTeller| {
            without_ideas.binary_search(&agent).is_ok()
                && attempts.binary_search_by_key(&agent, |attempt| attempt.plan.agent).is_err()
        };
        tick.apply(tellers.iter().filter(is_idle).map(|&(agent, decision)| {
            Change::Event(Event { decision, ..Event::of(self.idle, agent) })
        }));
        let attempts = self.ask_targets(tick, attempts)?;
        self.carry_out(story, tick, &attempts)?;
        let count = tick.society().resource::<Repertoire>().of(story.observation.id).count();
        tick.log_metric(Metric::new(self.metric, Some(count as f64)));
        Ok(())
    }

    /// Offers each agent some of the actions that it knows and can do, until it takes one.
    fn repeat(
        &self,
        story: &Story,
        tick: &mut Tick<'_>,
        agents: &[AgentId],
    ) -> Result<Vec<ActionAttempt>, TickError> {
        let Some(builder) = &self.again else { return Ok(Vec::new()) };
        let context = EvalContext::new(tick, story.domain.and("offers"));
        let repertoire = context.society.resource::<Repertoire>();
        let known = context.society.agents::<KnownActions>();
        let mut offers: Vec<Vec<ActionAttempt>> = context.for_each(agents, |scope, out| {
            let agent = scope.me();
            let actions = known.get(agent).inventions.iter().filter_map(|&id| repertoire.get(id));
            let actions: Vec<_> =
                actions.filter(|action| action.story == story.observation.id).collect();
            let mut own = Vec::new();
            for (&action, round) in
                actions.sample(&mut context.stream(agent), actions.len()).zip(1..)
            {
                if own.len() < self.offers
                    && let Some(plan) =
                        self.verbs[action.verb].plan(&context.round(round), agent, action)?
                {
                    own.push(ActionAttempt { plan, action: action.clone(), decision: None });
                }
            }
            out.push(own);
            Ok(())
        })?;
        let mut taken = Vec::new();
        for round in 0..self.offers as u32 {
            offers.retain(|own| !own.is_empty());
            let offered: Vec<_> = offers.iter_mut().filter_map(Vec::pop).collect();
            let outcomes = ask(builder, tick, round, &offered, |attempt| {
                (attempt.plan.agent, None, attempt.action.inventor)
            })?;
            for ((attempt, outcome), own) in offered.into_iter().zip(outcomes).zip(&mut offers) {
                if !builder.ends(&outcome) {
                    taken.push(ActionAttempt { decision: Some(outcome.decision), ..attempt });
                    own.clear();
                }
            }
        }
        Ok(taken)
    }

    /// Asks the targets whose consent is needed, and returns the attempts that nobody refused.
    fn ask_targets(
        &self,
        tick: &mut Tick<'_>,
        attempts: Vec<ActionAttempt>,
    ) -> Result<Vec<ActionAttempt>, TickError> {
        let Some(builder) = &self.accept else { return Ok(attempts) };
        let (mut waiting, mut accepted): (Vec<_>, Vec<_>) =
            attempts.into_iter().partition(|attempt| self.verbs[attempt.action.verb].needs_consent);
        let draws = EvalContext::new(tick, builder.domain.and("order"));
        waiting.sort_by_cached_key(|attempt| {
            (attempt.plan.target, draws.stream(attempt.plan.agent).random::<u64>())
        });
        // An agent is asked once in a round, and has time for only so many.
        for round in 0..MAX_APPROACHES {
            let mut last = None;
            let asked: Vec<_> = waiting
                .extract_if(.., |attempt| {
                    std::mem::replace(&mut last, attempt.plan.target) != attempt.plan.target
                })
                .collect();
            let outcomes = ask(builder, tick, round, &asked, |ActionAttempt { plan, .. }| {
                (plan.target.unwrap_or(plan.agent), Some(plan.agent), plan.agent)
            })?;
            accepted.extend(
                asked
                    .into_iter()
                    .zip(outcomes)
                    .filter(|(_, outcome)| !builder.ends(outcome))
                    .map(|(attempt, _)| attempt),
            );
        }
        self.log_failures(
            tick,
            waiting.iter().map(|attempt| (attempt.plan.agent, attempt.action.id, attempt.decision)),
        );
        accepted.sort_by_key(|attempt| attempt.plan.agent);
        Ok(accepted)
    }

    fn log_failures(
        &self,
        tick: &mut Tick<'_>,
        failures: impl Iterator<Item = (AgentId, InventionId, Option<DecisionId>)>,
    ) {
        let mut changes = Changes::default();
        changes.log_all(failures.map(|(agent, id, decision)| Event {
            amount: Some(id.0.into()),
            decision,
            ..Event::of(self.failed, agent)
        }));
        tick.apply_lists(&[changes]);
    }

    /// Applies the story's effects and the verb's, starts any claim, and has others learn the action.
    fn carry_out(
        &self,
        story: &Story,
        tick: &mut Tick<'_>,
        attempts: &[ActionAttempt],
    ) -> Result<(), TickError> {
        let context = EvalContext::new(tick, story.domain);
        let order = context.fair_order(true, attempts, |attempt| attempt.plan.agent);
        let changes = parallel_parts(order.len(), |at, out| {
            let attempt @ ActionAttempt { plan, action, decision } = &attempts[order[at]];
            let own = &mut context.scope(plan.agent);
            story.consequence.changes_in(own, own.lanes, *decision, Some(&action.text), out)?;
            attempt.label(out);
            let verb = &self.verbs[action.verb];
            let scope = &mut plan.scope(&context);
            scope.draw_apart("verb");
            scope.amounts = [verb.size.map_or(0.0, |[min, max]| min + action.size * (max - min))];
            verb.consequence.changes_in(scope, scope.lanes, *decision, Some(&action.text), out)?;
            out.act(attempt.learning(plan.agent, LearningWay::Inventing));
            plan.target
                .into_iter()
                .for_each(|target| out.act(attempt.learning(target, LearningWay::TakingPart)));
            Ok(())
        })?;
        tick.apply_lists(&changes);
        let now = tick.now();
        for ActionAttempt { plan, action, decision } in attempts {
            tick.resource_mut::<Repertoire>().mark_done(action.id, now);
            if let Some(claim) = &self.verbs[action.verb].starts {
                let text = action.text.clone();
                claim.start(
                    tick,
                    Announcement {
                        source: plan.agent,
                        text,
                        invention: action.id,
                        place: plan.place,
                        due: now,
                    },
                    *decision,
                );
            }
        }
        Ok(self.show(story, tick, attempts)?)
    }

    /// Has a few of those who are around each agent learn its action.
    fn show(
        &self,
        story: &Story,
        tick: &mut Tick<'_>,
        attempts: &[ActionAttempt],
    ) -> Result<(), EvalError> {
        let Some((people, count)) = &self.witnesses else { return Ok(()) };
        let context = EvalContext::new(tick, story.domain.and("witnesses"));
        let learnings = parallel_collect(attempts.len(), |index, out| {
            let agent = attempts[index].plan.agent;
            let stream = &mut context.stream(agent);
            people.with_parts(&context.scope(agent), |parts| {
                let seen =
                    (0..*count).filter_map(|_| PeopleSet::pick(parts, agent, stream.random()));
                out.extend(
                    seen.map(|witness| attempts[index].learning(witness, LearningWay::Seeing)),
                );
            });
            Ok(())
        })?;
        tick.act(learnings);
        Ok(())
    }
}

/// The most actions that one target is asked to accept in a tick.
const MAX_APPROACHES: u32 = 8;

/// Puts one round of a question about the `attempts`, and applies its effects. `people` gives the
/// agent who is asked, any other person, and the one whose words the action is shown as.
fn ask(
    builder: &QuestionBuilder,
    tick: &mut Tick<'_>,
    round: u32,
    attempts: &[ActionAttempt],
    people: fn(&ActionAttempt) -> (AgentId, Option<AgentId>, AgentId),
) -> Result<Vec<Outcome>, TickError> {
    let _span = builder.span();
    let context = EvalContext::new(tick, builder.domain).round(round);
    let questions = parallel_collect(attempts.len(), |index, out| {
        let attempt = &attempts[index];
        let (agent, other, speaker) = people(attempt);
        let words = [(speaker, attempt.action.text.clone())];
        out.push(builder.question_about(&mut attempt.scope(&context, agent, other), words)?);
        Ok(())
    })?;
    let outcomes = tick.choose(builder.observation.id, round, questions)?;
    let context = EvalContext::new(tick, builder.domain).round(round);
    let order = builder.fair_order(&context, &outcomes);
    let changes = parallel_parts(order.len(), |at, out| {
        let attempt = &attempts[order[at]];
        let outcome = &outcomes[order[at]];
        let scope = &mut attempt.scope(&context, outcome.agent, outcome.other);
        builder.changes(scope, outcome, Some(&attempt.action.text), out)?;
        attempt.label(out);
        Ok(())
    })?;
    tick.apply_lists(&changes);
    Ok(outcomes)
}
