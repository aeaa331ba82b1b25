//! The persona and the cues that an agent has in an interview or a survey.

use sim_core::{Attribute, CueId, SlotField, SlotOwner, Template, TemplatePiece};

use super::cues::CueTest;
use crate::compile::Compiler;
use crate::config::WorldConfig;
use crate::expr::{Expr, ExprContext};

/// The persona and the cues with which a world can describe any of its agents.
pub(crate) struct InterviewProfile {
    pub(crate) persona: Template,
    /// Each cue's test, with the context that the test and the cue's sentence need.
    pub(crate) cues: Vec<(CueTest, ExprContext)>,
    /// The expression of each of the catalog's numbers.
    pub(crate) numbers: Vec<Expr>,
    /// The cues that read a game's notes, and so have no meaning outside the game.
    pub(crate) game_cues: Vec<CueId>,
}

impl InterviewProfile {
    pub(crate) fn new(compiler: &Compiler<'_>, config: &WorldConfig) -> Self {
        let catalog = &compiler.catalog;
        let mut persona = compiler.persona.clone();
        let written_persona =
            catalog.attributes.iter().position(|attribute| attribute.name == Attribute::PERSONA);
        let written_persona = written_persona.map(|id| SlotField::Attribute(id.into()));
        if let Some(field) =
            written_persona.filter(|&field| persona.slots().all(|(_, shown)| shown != field))
        {
            persona.0.extend([
                TemplatePiece::Text(" ".into()),
                TemplatePiece::Slot(SlotOwner::Me, field),
            ]);
        }
        let cues = (0..catalog.cues.len()).map(CueId::from);
        let cues = cues.map(|cue| (CueTest::new(compiler, cue), compiler.cue_needs(cue)));
        let is_game_note = |id: sim_core::StatId| {
            let block = catalog.stats[id.index()].name.split_once('.');
            block.is_some_and(|(block, _)| config.games.contains_key(block))
        };
        let game_cues = compiler
            .cue_conditions
            .iter()
            .enumerate()
            .filter(|(_, condition)| condition.reads(&is_game_note));
        Self {
            persona,
            cues: cues.collect(),
            numbers: compiler.number_expressions.clone(),
            game_cues: game_cues.map(|(id, _)| id.into()).collect(),
        }
    }
}
