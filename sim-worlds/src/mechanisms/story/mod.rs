//! `[stories]`: the model tells what happens, in its own words, and the rules give that its effects.
//!
//! A story may propose numbers, which the rules clamp. Or it is an *open action*, which a referee
//! maps to one of its verbs: `actions/` has those steps. If no model speaks, nothing happens.

mod actions;
mod referee;
mod verbs;

use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{
    AgentId, Cause, Change, Changes, DecisionId, EngineBuilder, Event, EventKindId, Line,
    LineRequest, OptionKind, OptionSet, Outcome, Plugin, QuestionId, Readership, RngDomain,
    SpeechForm, Template, TemplatePiece, Tick, TickError, Utterance, Voice, tick_system,
};

use self::actions::OpenActions;
use super::choice::OpenPicks;
use super::claim::Claim;
use super::repertoire;
use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::{StoryConfig, Text, WorldConfig};
use crate::decision::observation::{ObservationBuilder, PromptKeys};
use crate::expr::{EvalError, Expr, ExprContext, Scope, or_none};
use crate::runtime::{
    Consequence, Effects, EvalContext, Phase, Recurrence, parallel_collect, parallel_parts,
};
use sim_import::wording::find;

const MAX_NUMBERS: usize = 8;
/// The largest size of a story's number, since the model writes at most four digits.
const MAX_MAGNITUDE: f64 = 9999.0;

/// Declares `teach()` and each story's `NAME.verb`, and checks the stories that options name.
pub(crate) fn declare(compiler: &mut Compiler<'_>, world: &WorldConfig) {
    let with_verbs = || world.stories.iter().filter(|(_, story)| !story.verbs.is_empty());
    compiler.names.add_block(
        "stories.NAME.verbs",
        with_verbs().next().is_some(),
        repertoire::VERBS,
        &[],
    );
    for (name, story) in with_verbs() {
        let verbs: Vec<String> = story.verbs.keys().map(Text::to_string).collect();
        let is_free = compiler.names.add_local(
            &format!("{name}.verb"),
            0,
            or_none(&verbs),
            ExprContext::ACTION,
        );
        compiler.diagnostics.require(is_free, name.span(), format!("`{name}.verb` is taken"));
    }
    let options = world.choices.values().flat_map(|choice| choice.options.get_ref().values());
    for name in options.filter_map(|option| option.story.as_ref()) {
        if let Err(problem) =
            find("story", name.get_ref(), world.stories.keys().map(|key| &**key.get_ref()))
        {
            compiler.diagnostics.error(name.span(), problem);
        }
    }
}

pub(crate) struct Story {
    name: String,
    domain: RngDomain,
    schedule: Recurrence,
    is_narrated: bool,
    when: Expr,
    observation: ObservationBuilder,
    consequence: Consequence,
    numbers: Vec<StoryNumber>,
    /// The choices and options that lead to the story. If there are any, only those who pick one tell it.
    openers: Vec<(QuestionId, usize)>,
    actions: Option<OpenActions>,
}

/// An agent who tells a story, with the decision that led to it.
type StoryTeller = (AgentId, Option<DecisionId>);

/// Finds the options that name a story, and marks them as open.
fn openers(
    compiler: &mut Compiler<'_>,
    story: &Text,
    config: &StoryConfig,
    world: &WorldConfig,
) -> Vec<(QuestionId, usize)> {
    let mut openers = Vec::new();
    for (choice, choice_config) in world.choices.values().enumerate().take(MAX_ENTRIES) {
        let options =
            choice_config.options.get_ref().values().enumerate().take(OptionSet::CAPACITY);
        for (option, option_config) in options {
            let Some(key) =
                option_config.story.as_ref().filter(|key| key.get_ref() == story.get_ref())
            else {
                continue;
            };
            compiler.diagnostics.require(
                !config.narrator,
                key.span(),
                "no option can lead to a narrator's story",
            );
            if choice_config.among.is_some() {
                compiler.refuse_misplaced(Some(key), "in a choice that is not among places");
            }
            compiler.catalog.questions[choice].open_options.push(option);
            openers.push((choice.into(), option));
        }
    }
    if !openers.is_empty() {
        for key in [&config.every, &config.on] {
            compiler
                .refuse_misplaced(key.as_ref(), "in the choice whose option leads to this story");
        }
    }
    openers
}

struct StoryNumber {
    event: EventKindId,
    min: f64,
    max: f64,
    effects: Effects,
}

impl Story {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &StoryConfig,
        world: &WorldConfig,
        claims: &[Arc<Claim>],
    ) -> Self {
        let StoryConfig { persona, ask, lead, cues, recall, history, .. } = config;
        let mut observation = ObservationBuilder::compile(
            compiler,
            &PromptKeys {
                name,
                persona,
                ask,
                lead,
                cues,
                recall,
                history,
                is_own: !config.narrator,
            },
            ExprContext::STATE,
        );
        if config.narrator {
            let kind = compiler.catalog.question(observation.id);
            let texts = [(ask, &kind.ask), (lead, &kind.lead)].into_iter();
            for (text, template) in texts.chain(persona.iter().map(|text| (text, &kind.persona))) {
                let needs = compiler.sentence_needs(template);
                let message = "a narrator speaks for nobody, so only a parameter or a number that \
                               everyone shares can fill a slot";
                compiler.diagnostics.require(!needs.has(ExprContext::AGENT), text.span(), message);
            }
            let is_impersonal = cues.is_empty() && recall.is_none() && history.is_none();
            compiler.diagnostics.require(
                is_impersonal,
                name.span(),
                "a narrator has no `cues`, `recall` or `history`",
            );
        }
        let entries = compiler.entries(&config.numbers);
        let message = format!("a story may have at most {MAX_NUMBERS} numbers");
        compiler.diagnostics.require(entries.len() <= MAX_NUMBERS, name.span(), message);
        let mut numbers = Vec::new();
        let mut instructions = String::from(" Write one sentence.");
        for &(key, number) in &entries {
            let min = compiler.bounded(&number.min, -MAX_MAGNITUDE..=MAX_MAGNITUDE);
            let max = compiler.bounded(&number.max, min..=MAX_MAGNITUDE);
            instructions += &format!(" Then a line for {key}, from {min} to {max}.");
            let effects = Effects::compile(
                compiler,
                &number.effects,
                ExprContext::STATE | ExprContext::AMOUNT,
            );
            compiler.diagnostics.require(
                min >= 0.0 || !effects.always_pay_amount(),
                number.min.span(),
                "this number is paid as money, so it cannot be negative",
            );
            numbers.push(StoryNumber {
                event: compiler.event_kind(&format!("{name}_{key}")),
                min,
                max,
                effects,
            });
        }
        let kind = &mut compiler.catalog.questions[observation.id.index()];
        if config.narrator && persona.is_none() {
            kind.persona = Template::default();
        }
        let mut scene = kind.ask.clone();
        scene.0.push(TemplatePiece::Text(instructions));
        let names = entries.iter().map(|(key, _)| key.get_ref().clone()).collect();
        kind.options.push(OptionKind {
            name: name.get_ref().clone(),
            text: String::new(),
            base: 1.0,
        });
        let actions = OpenActions::compile(compiler, name, config, observation.id, claims);
        let form = actions.as_ref().map_or(SpeechForm::Story(names), |actions| {
            SpeechForm::Action { repertoire: actions.capacity }
        });
        let is_public = config.narrator && !compiler.is_first_format();
        let readership = if is_public { Readership::Many } else { Readership::Few };
        observation.set_voice(compiler, Voice { scene, directions: Vec::new(), form, readership });
        Self {
            actions,
            openers: openers(compiler, name, config, world),
            name: format!("stories.{name}"),
            domain: RngDomain::new("story").and(name.get_ref()),
            schedule: Recurrence::compile(compiler, &config.every, &config.on),
            is_narrated: config.narrator,
            when: compiler
                .condition_or_true(&config.when, ExprContext::STATE | ExprContext::RANDOM),
            observation,
            consequence: Consequence::compile(
                compiler,
                name.get_ref(),
                &None,
                &config.effects,
                ExprContext::STATE,
            ),
            numbers,
        }
    }

    /// Returns the agents that the story applies to in this tick, in order of id.
    fn tellers(&self, tick: &mut Tick<'_>) -> Result<Vec<StoryTeller>, EvalError> {
        let mut picked = Vec::new();
        if !self.openers.is_empty() {
            let is_own = |(choice, outcome): &mut (_, Outcome)| {
                self.openers.contains(&(*choice, outcome.option))
            };
            let own = tick.resource_mut::<OpenPicks>().0.extract_if(.., is_own);
            picked.extend(own.map(|(_, outcome)| (outcome.agent, Some(outcome.decision))));
        }
        picked.sort_unstable();
        picked.dedup_by_key(|&mut (agent, _)| agent);
        let context = EvalContext::new(tick, self.domain.and("when"));
        if self.openers.is_empty() {
            return Ok(context
                .agents_where(&self.when)?
                .into_iter()
                .map(|agent| (agent, None))
                .collect());
        }
        parallel_collect(picked.len(), |index, out| {
            out.extend(
                self.when.holds(&mut context.scope(picked[index].0))?.then_some(picked[index]),
            );
            Ok(())
        })
    }

    fn request(
        &self,
        tick: &mut Tick<'_>,
        (agent, decision): StoryTeller,
    ) -> Result<LineRequest, EvalError> {
        let situation =
            self.observation.situation(&mut EvalContext::new(tick, self.domain).scope(agent))?;
        let request = LineRequest::new(agent, situation, tick.new_conversation());
        Ok(LineRequest { is_narrator: self.is_narrated, decision, ..request })
    }

    /// Pushes the story's event and effects, and then those of each number that the model proposed.
    fn changes(
        &self,
        scope: &mut Scope<'_>,
        line: &Line,
        decision: Option<DecisionId>,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        self.consequence.changes_in(scope, scope.lanes, decision, Some(&line.text), out)?;
        for (number, proposed) in self.numbers.iter().zip(&line.numbers) {
            scope.amounts[0] = proposed.clamp(number.min, number.max);
            out.push(Change::Event(Event {
                amount: Some(scope.amounts[0]),
                decision,
                ..Event::of(number.event, scope.me())
            }));
            number.effects.changes(
                scope,
                Cause { event: number.event, decision },
                Some(&line.text),
                out,
            )?;
        }
        Ok(())
    }
}

impl Plugin for Story {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.add_resource(OpenPicks::default());
        self.actions.iter().for_each(|actions| actions.events.build(engine));
        let system = tick_system(&self.name, &self, Self::run);
        engine.add_system(Phase::Stories, system.run_if(self.schedule.is_due()));
    }
}

impl Story {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let agents = self.tellers(tick)?;
        if let Some(actions) = &self.actions {
            return actions.run(self, tick, &agents);
        }
        let tellers = agents.iter().take(if self.is_narrated { 1 } else { agents.len() });
        let requests: Vec<_> =
            tellers.map(|&agent| self.request(tick, agent)).collect::<Result<_, _>>()?;
        let lines = tick.speak(self.observation.id, 0, &requests)?;
        let context = EvalContext::new(tick, self.domain);
        let is_contested = self.consequence.is_contested()
            || self.numbers.iter().any(|number| number.effects.are_contested());
        let order = context.fair_order(is_contested, &agents, |&(agent, _)| agent);
        let changes =
            parallel_parts(order.len(), |at, out| match &lines[order[at].min(lines.len() - 1)] {
                Some(line) => {
                    let (agent, decision) = agents[order[at]];
                    self.changes(&mut context.scope(agent), line, decision, out)
                }
                None => Ok(()),
            })?;
        tick.apply_lists(&changes);
        for (request, line) in requests.iter().zip(lines) {
            tick.log_utterance(Utterance::monologue(self.observation.id, request, line));
        }
        Ok(())
    }
}
