//! `[stories]`: the model tells what happens, in its own words, and proposes some numbers. The
//! rules clamp those numbers and apply them. If no model speaks, nothing happens.

use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{
    AgentId, Cause, Change, Changes, EngineBuilder, Event, EventKindId, Line, LineRequest,
    OptionKind, Plugin, RngDomain, SpeechForm, Template, TemplatePiece, Tick, TickError, Utterance,
    Voice, tick_system,
};

use crate::compile::Compiler;
use crate::config::{StoryConfig, Text};
use crate::decision::observation::{ObservationBuilder, PromptKeys};
use crate::expr::{EvalError, Expr, ExprContext, Scope};
use crate::runtime::{Consequence, Effects, EvalContext, Phase, Recurrence, parallel_parts};

const MAX_NUMBERS: usize = 8;
/// The largest size of a story's number, since the model writes at most four digits.
const MAX_MAGNITUDE: f64 = 9999.0;

pub(crate) struct Story {
    name: String,
    domain: RngDomain,
    schedule: Recurrence,
    is_narrated: bool,
    when: Expr,
    observation: ObservationBuilder,
    consequence: Consequence,
    numbers: Vec<StoryNumber>,
}

struct StoryNumber {
    event: EventKindId,
    min: f64,
    max: f64,
    effects: Effects,
}

impl Story {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, name: &Text, config: &StoryConfig) -> Self {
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
        let voice = Voice { scene, directions: Vec::new(), form: SpeechForm::Story(names) };
        observation.set_voice(compiler, voice);
        Self {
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

    fn request(&self, tick: &mut Tick<'_>, agent: AgentId) -> Result<LineRequest, EvalError> {
        let situation =
            self.observation.situation(&mut EvalContext::new(tick, self.domain).scope(agent))?;
        Ok(LineRequest {
            agent,
            is_narrator: self.is_narrated,
            situation,
            conversation: tick.new_conversation(),
            decision: None,
            option: 0,
            said: Vec::new(),
            turns_left: 0,
        })
    }

    /// Pushes the story's event and effects, and then those of each number that the model proposed.
    fn changes(
        &self,
        scope: &mut Scope<'_>,
        line: &Line,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        self.consequence.changes_in(scope, scope.lanes, None, Some(&line.text), out)?;
        for (number, proposed) in self.numbers.iter().zip(&line.numbers) {
            scope.amounts[0] = proposed.clamp(number.min, number.max);
            out.push(Change::Event(Event {
                amount: Some(scope.amounts[0]),
                ..Event::of(number.event, scope.me())
            }));
            number.effects.changes(scope, Cause::of(number.event), Some(&line.text), out)?;
        }
        Ok(())
    }
}

impl Plugin for Story {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        let system = tick_system(&self.name, &self, Self::run);
        engine.add_system(Phase::Stories, system.run_if(self.schedule.is_due()));
    }
}

impl Story {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let agents = EvalContext::new(tick, self.domain.and("when")).agents_where(&self.when)?;
        let tellers = agents.iter().take(if self.is_narrated { 1 } else { agents.len() });
        let requests: Vec<_> =
            tellers.map(|&agent| self.request(tick, agent)).collect::<Result<_, _>>()?;
        let lines = tick.speak(self.observation.id, 0, &requests)?;
        let context = EvalContext::new(tick, self.domain);
        let is_contested = self.consequence.is_contested()
            || self.numbers.iter().any(|number| number.effects.are_contested());
        let order = context.fair_order(is_contested, &agents, |&agent| agent);
        let changes =
            parallel_parts(order.len(), |at, out| match &lines[order[at].min(lines.len() - 1)] {
                Some(line) => self.changes(&mut context.scope(agents[order[at]]), line, out),
                None => Ok(()),
            })?;
        tick.apply_lists(&changes);
        for (request, line) in requests.iter().zip(lines) {
            tick.log_utterance(Utterance::monologue(self.observation.id, request, line));
        }
        Ok(())
    }
}
