//! Applies the `audience` effects of an event or a choice to everyone that it `reaches`.

use std::sync::{Arc, Mutex, PoisonError};

use bevy_ecs::resource::Resource;
use sim_core::{Cause, Changes};

use super::consequence::Effects;
use crate::compile::Compiler;
use crate::config::Text;
use crate::expr::{BATCH, EvalError, ExprContext, PeopleSet, Scope};

/// The most people that one round of an event or a choice can reach, since all of its changes are
/// in memory at once.
const MAX_REACHED: usize = 20_000_000;

/// The number of people who have been reached from one revision of the society.
#[derive(Resource, Default)]
pub(crate) struct ReachedCount(Mutex<(u64, usize)>);

pub(crate) struct Audience {
    people: PeopleSet,
    written_at: Arc<str>,
}

impl Audience {
    /// Compiles `reaches`. `first_effect` is the first of the block's `audience` effects.
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        reaches: &Option<Text>,
        first_effect: Option<&Text>,
        context: ExprContext,
    ) -> Option<Self> {
        compiler.refuse_unused(reaches, first_effect.is_none(), "`audience`");
        let span = first_effect?.span();
        let message = "an `audience` needs `reaches` to say who it is, such as \"ties\", \"at(here)\" or \"everyone\"";
        compiler.diagnostics.require(reaches.is_some(), span, message);
        let reaches = reaches.as_ref()?;
        Some(Self {
            people: compiler.people(reaches, context)?,
            written_at: compiler.diagnostics.place(&reaches.span()),
        })
    }

    /// Pushes the changes of `effects` for a scope's one agent, with each whom it reaches as the other.
    pub(crate) fn changes(
        &self,
        effects: &Effects,
        speaker: &Scope<'_>,
        cause: Cause,
        quote: Option<&Arc<str>>,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        if effects.0.is_empty() {
            return Ok(());
        }
        let society = speaker.society;
        let agent = speaker.me();
        let mut result = Ok(());
        self.people.with_parts(speaker, |parts| {
            if society.resource::<ReachedCount>().add(society.revision(), parts.iter().map(|part| part.len()).sum()) > MAX_REACHED {
                let problem = format!("this reaches over {MAX_REACHED} people in one round, which is the limit; let each person sum up the others instead, as in `count(at(here), other.singing)`");
                return result = Err(speaker.global_error(&self.written_at, &problem));
            }
            let members = parts.iter().copied().flatten().filter(|&&member| member != agent && !society.is_gone(member));
            let pairs = &mut members.map(|&member| (agent, Some(member)));
            let scope = &mut speaker.inner::<BATCH>();
            scope.draw_apart("audience");
            scope.places = [speaker.places[0]; BATCH];
            scope.amounts = [speaker.amounts[0]; BATCH];
            while result.is_ok() && scope.load(pairs) {
                result = effects.changes(scope, cause, quote, out);
            }
        });
        result
    }
}

impl ReachedCount {
    /// Counts more people, and returns the total.
    fn add(&self, revision: u64, people: usize) -> usize {
        let (known_revision, count) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *count = people
            + if std::mem::replace(known_revision, revision) == revision { *count } else { 0 };
        *count
    }
}
