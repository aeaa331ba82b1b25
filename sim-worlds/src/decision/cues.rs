//! Compiles `[cues]`: named conditions, each with a sentence for the prompt.

use sim_core::Cue;

use crate::compile::Compiler;
use crate::config::{CueConfig, Named};
use crate::expr::ExprContext;

pub(crate) fn declare(compiler: &mut Compiler<'_>, cues: &Named<CueConfig>) {
    let cues = compiler.entries(cues);
    compiler.names.later_cues = cues.iter().map(|(name, _)| name.get_ref().clone()).collect();
    // A cue may use any context here. Each question later checks that it has what its cues need.
    let any_context = ExprContext::STATE
        | ExprContext::OTHER
        | ExprContext::CONVERSATION
        | ExprContext::POST
        | ExprContext::DEDUCED;
    for (name, cue) in &cues {
        compiler.require_free_name(name);
        let condition = compiler.condition(&cue.when, any_context);
        compiler.names.add_cue(name.get_ref(), condition.clone());
        compiler.cue_conditions.push(condition);
        let text = compiler.sentence(&cue.text, any_context);
        let group =
            cues.iter().position(|(_, other)| other.group.is_some() && other.group == cue.group);
        compiler.catalog.cues.push(Cue { name: name.get_ref().clone(), text, group, effect: None });
    }
}
