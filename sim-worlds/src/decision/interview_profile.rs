//! The persona and the cues that an agent has in an interview or a survey.

use sim_core::{CueId, SlotField, SlotOwner, Template, TemplatePiece};

use crate::compile::Compiler;
use crate::config::WorldConfig;
use crate::expr::{Expr, ExprContext};
use crate::population::attributes::PERSONA;

/// What a world has to say about any of its agents.
pub(crate) struct InterviewProfile {
    pub(crate) persona: Template,
    /// Each cue's condition, with all that it and its sentence need.
    pub(crate) cues: Vec<(Expr, ExprContext)>,
    /// The cues that read a game's notes, and so mean nothing away from the table.
    pub(crate) of_games: Vec<CueId>,
}

impl InterviewProfile {
    pub(crate) fn new(compiler: &Compiler<'_>, file: &WorldConfig) -> Self {
        let (catalog, mut persona) = (&compiler.catalog, compiler.persona.clone());
        let written = catalog.attributes.iter().position(|it| it.name == PERSONA);
        let written = written.map(|id| SlotField::Attribute(id.into()));
        if let Some(field) = written.filter(|&field| persona.slots().all(|slot| slot.1 != field)) {
            persona.0.extend([
                TemplatePiece::Text(" ".into()),
                TemplatePiece::Slot(SlotOwner::Me, field),
            ]);
        }
        let cues = compiler.cues.iter().zip(&catalog.cues).map(|(condition, cue)| {
            let other =
                if cue.text.mentions_other() { ExprContext::OTHER } else { ExprContext::NONE };
            (condition.clone(), condition.needs() | other)
        });
        let is_of_game = |id: sim_core::StatId| {
            let block = catalog.stats[id.index()].name.split_once('.');
            block.is_some_and(|(block, _)| file.games.contains_key(block))
        };
        let of_games = compiler.cues.iter().enumerate().filter(|it| it.1.reads(&is_of_game));
        Self { persona, cues: cues.collect(), of_games: of_games.map(|it| it.0.into()).collect() }
    }
}
