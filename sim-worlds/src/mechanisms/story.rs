//! `[stories]`: the model tells what happens, in its own words, and proposes some numbers. The rules
//! clamp those and apply them. Where no model speaks, nothing happens.

use sim_core::{
    AgentId, Cause, Change, Event, EventKindId, Line, LineRequest, Mechanism, OptionKind,
    RngDomain, Situation, SpeechForm, Template, TemplatePiece, Tick, TickError, Utterance, Voice,
};

use crate::compile::Compiler;
use crate::config::{StoryConfig, Text};
use crate::decision::observation::{ObservationBuilder, PromptKeys};
use crate::expr::{EvalError, Expr, ExprContext, Scope};
use crate::runtime::{Consequence, Effects, EvalContext, Schedule, gather};

const MAX_NUMBERS: usize = 8;
/// The model writes at most four digits.
const LARGEST: f64 = 9999.0;

pub(crate) struct Story {
    purpose: RngDomain,
    schedule: Schedule,
    is_narrated: bool,
    when: Expr,
    view: ObservationBuilder,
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
    pub(crate) fn compile(compiler: &mut Compiler<'_>, name: &Text, file: &StoryConfig) -> Self {
        let StoryConfig { persona, ask, lead, cues, recall, .. } = file;
        let view = ObservationBuilder::compile(
            compiler,
            &PromptKeys { name, persona, ask, lead, cues, recall, is_own: !file.narrator },
            ExprContext::STATE,
        );
        if file.narrator {
            [ask, lead].into_iter().chain(persona).for_each(|text| drop(compiler.plain_text(text)));
            let is_nobody = cues.is_empty() && recall.is_none();
            compiler.diagnostics.require(
                is_nobody,
                name.span(),
                "a narrator has no `cues` or `recall`",
            );
        }
        let entries = compiler.entries(&file.numbers);
        let message = format!("a story may have at most {MAX_NUMBERS} numbers");
        compiler.diagnostics.require(entries.len() <= MAX_NUMBERS, name.span(), message);
        let (mut numbers, mut form) = (Vec::new(), String::from(" Write one sentence."));
        for &(key, number) in &entries {
            let min = compiler.bounded(&number.min, -LARGEST..=LARGEST);
            let max = compiler.bounded(&number.max, min..=LARGEST);
            form += &format!(" Then a line for {key}, from {min} to {max}.");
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
        let kind = &mut compiler.catalog.questions[view.id.index()];
        if file.narrator && persona.is_none() {
            kind.persona = Template::default();
        }
        let mut scene = kind.ask.clone();
        scene.0.push(TemplatePiece::Text(form));
        let names = entries.iter().map(|(key, _)| key.get_ref().clone()).collect();
        kind.voice = Some(Voice { scene, directions: Vec::new(), form: SpeechForm::Story(names) });
        kind.options.push(OptionKind {
            name: name.get_ref().clone(),
            text: String::new(),
            base: 1.0,
        });
        Self {
            purpose: RngDomain::new("story").and(name.get_ref()),
            schedule: Schedule::compile(compiler, &file.every, &file.on),
            is_narrated: file.narrator,
            when: compiler.when(&file.when, ExprContext::STATE | ExprContext::DICE),
            view,
            consequence: Consequence::compile(
                compiler,
                name.get_ref(),
                &None,
                &file.effects,
                ExprContext::STATE,
            ),
            numbers,
        }
    }

    fn request(&self, tick: &mut Tick<'_>, agent: AgentId) -> Result<LineRequest, EvalError> {
        let situation = match self.is_narrated {
            true => Situation::default(),
            false => self.view.situation(&mut EvalContext::of(tick, self.purpose).scope(agent))?,
        };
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

    fn changes(
        &self,
        scope: &mut Scope<'_>,
        line: &Line,
        out: &mut Vec<Change>,
    ) -> Result<(), EvalError> {
        self.consequence.changes(scope, None, Some(&line.text), out)?;
        for (number, proposed) in self.numbers.iter().zip(&line.numbers) {
            scope.amount = proposed.clamp(number.min, number.max);
            out.push(Change::Event(Event {
                amount: Some(scope.amount),
                ..Event::of(number.event, scope.me)
            }));
            number.effects.changes(scope, Cause::of(number.event), Some(&line.text), out)?;
        }
        Ok(())
    }
}

impl Mechanism for Story {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        if !self.schedule.is_due(tick.now()) {
            return Ok(());
        }
        let agents = EvalContext::of(tick, self.purpose.and("when")).those(&self.when)?;
        let tellers = agents.iter().take(if self.is_narrated { 1 } else { agents.len() });
        let requests: Vec<_> =
            tellers.map(|&agent| self.request(tick, agent)).collect::<Result<_, _>>()?;
        let lines = tick.speak(self.view.id, 0, &requests)?;
        let moment = EvalContext::of(tick, self.purpose);
        let changes =
            gather(agents.len(), |index, out| match &lines[index.min(lines.len() - 1)] {
                Some(line) => self.changes(&mut moment.scope(agents[index]), line, out),
                None => Ok(()),
            })?;
        let is_contested = self.consequence.is_contested()
            || self.numbers.iter().any(|number| number.effects.are_contested());
        let changes = moment.fairly(is_contested, changes);
        tick.apply(changes);
        for (request, line) in requests.iter().zip(lines) {
            tick.log_utterance(Utterance::monologue(self.view.id, request, line));
        }
        Ok(())
    }
}
