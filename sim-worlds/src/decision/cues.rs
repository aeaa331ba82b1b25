//! `[cues]`: named conditions with sentences.

use sim_core::Cue;

use crate::compile::Compiler;
use crate::config::{CueConfig, Named};
use crate::expr::ExprContext;

pub(crate) fn declare(compiler: &mut Compiler<'_>, cues: &Named<CueConfig>) {
    let cues = compiler.entries(cues);
    compiler.names.later_cues = cues.iter().map(|(name, _)| name.get_ref().clone()).collect();
    // Each question checks that it has what its own cues need.
    let anywhere = ExprContext::STATE
        | ExprContext::OTHER
        | ExprContext::TALK
        | ExprContext::POST
        | ExprContext::DEDUCED;
    for (name, cue) in &cues {
        compiler.claim(name);
        let condition = compiler.condition(&cue.when, anywhere);
        compiler.names.add_cue(name.get_ref(), condition.clone());
        compiler.cues.push(condition);
        let text = compiler.sentence(&cue.text, anywhere);
        let group =
            cues.iter().position(|(_, other)| other.group.is_some() && other.group == cue.group);
        compiler.catalog.cues.push(Cue { name: name.get_ref().clone(), text, group, effect: None });
    }
}
