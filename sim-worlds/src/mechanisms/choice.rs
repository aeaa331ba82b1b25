//! `[choices]`: each agent answers a question by itself, or picks a place.

use std::sync::Arc;

use bevy_ecs::resource::Resource;
use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{
    EngineBuilder, Outcome, Plugin, QuestionId, Tick, TickError, parallel, tick_system,
};

use crate::compile::Compiler;
use crate::config::{ChoiceConfig, Named, Text};
use crate::decision::place_shortlist::PlaceShortlist;
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::decision::speech::ConversationTurn;
use crate::expr::BATCH;
use crate::runtime::audience::Audience;
use crate::runtime::companions::Companions;
use crate::runtime::{EvalContext, Phase, Recurrence, companions, concat};

/// Declares the choices' names. Choices take the first question ids, so they must be compiled
/// before any other question.
pub(crate) fn declare(compiler: &mut Compiler<'_>, choices: &Named<ChoiceConfig>) {
    for (id, (name, choice)) in compiler.entries(choices).into_iter().enumerate() {
        compiler.require_free_name(name);
        compiler.names.add_choice(name.get_ref(), id.into(), &choice.keys().option_names());
    }
}

/// The picks of open options in this tick, each with its choice, until their stories take them.
#[derive(Resource, Default)]
pub(super) struct OpenPicks(pub(super) Vec<(QuestionId, Outcome)>);

pub(crate) struct SoloChoice {
    builder: QuestionBuilder,
    schedule: Recurrence,
    companions: Option<Companions>,
    shortlist: Option<PlaceShortlist>,
}

impl SoloChoice {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, name: &Text, config: &ChoiceConfig) -> Self {
        let has_companion = config.with.is_some();
        if !has_companion {
            compiler.refuse_misplaced(config.linked.as_ref(), "in a question about another person");
        }
        let shortlist = PlaceShortlist::compile(compiler, config);
        if shortlist.is_some() {
            compiler.refuse_misplaced(config.with.as_ref(), "in a choice that is not among places");
        }
        let role = if shortlist.is_some() {
            QuestionRole::Places
        } else {
            QuestionRole::Solo { has_companion }
        };
        let keys = config.keys();
        let mut builder = QuestionBuilder::compile(compiler, name, &keys, role);
        let first_effect = keys.options.values().find_map(|option| option.audience.first());
        builder.reach = Audience::compile(compiler, &config.reaches, first_effect, role.context());
        if builder.reach.is_some() {
            builder.mark_public(compiler);
        }
        Self {
            builder,
            shortlist,
            schedule: Recurrence::compile(compiler, &config.every, &config.on),
            companions: companions::compile(compiler, &config.with),
        }
    }

    /// Returns the model's words for each outcome, where there are any. The list is empty if the
    /// choice has no `scene`.
    fn speak(
        &self,
        tick: &mut Tick<'_>,
        outcomes: &[Outcome],
    ) -> Result<Vec<Option<Arc<str>>>, TickError> {
        if tick.catalog().question(self.builder.observation.id).voice.is_none() {
            return Ok(Vec::new());
        }
        let turn = |_| {
            Some(ConversationTurn {
                conversation: tick.new_conversation(),
                number: 0,
                turns_left: 0,
                is_heard: false,
            })
        };
        let turns: Vec<_> = outcomes.iter().map(turn).collect();
        self.builder.speak(tick, 0, outcomes, &turns)
    }
}

impl Plugin for SoloChoice {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        let system = tick_system(format!("choices.{}", self.builder.name), &self, Self::run);
        engine.add_system(Phase::Choices, system.run_if(self.schedule.is_due()));
    }
}

impl SoloChoice {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let builder = &self.builder;
        let _span = builder.span();
        let context = EvalContext::new(tick, builder.domain.and("when"));
        let rng_key = tick.rng_key(builder.domain.and("with"));
        let asked = concat(context.for_batches_with(
            context.society.living(),
            self.companions,
            rng_key,
            |scope, out: &mut Vec<_>| {
                let holding = builder.when.holds_in(scope, scope.lanes)?;
                out.extend(holding.iter().map(|lane| (scope.agents[lane], scope.other_in(lane))));
                Ok(())
            },
        )?);
        let questions = match &self.shortlist {
            None => builder.questions(&context, asked.len(), |index| asked[index], |_, _| ())?,
            Some(shortlist) => {
                let agents: Vec<_> = asked.iter().map(|&(agent, _)| agent).collect();
                let shortlists = shortlist
                    .draw(&EvalContext::new(tick, builder.domain.and("shortlist")), &agents)?;
                let parts = parallel::map(shortlists.chunks(BATCH).collect(), |part| {
                    builder.questions_among(&context, part)
                });
                concat(parts.into_iter().collect::<Result<_, _>>()?)
            }
        };
        let outcomes = tick.choose(builder.observation.id, 0, questions)?;
        let lines = self.speak(tick, &outcomes)?;
        // The effects read the picks that agents held before.
        builder.apply(tick, &outcomes, &lines)?;
        let id = builder.observation.id;
        tick.set_picks(id, &outcomes);
        let open = tick.catalog().question(id).open_options.clone();
        if !open.is_empty() {
            let picks = outcomes.into_iter().filter(|outcome| open.contains(&outcome.option));
            tick.resource_mut::<OpenPicks>().0.extend(picks.map(|outcome| (id, outcome)));
        }
        Ok(())
    }
}
