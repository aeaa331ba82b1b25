//! Compiles `[expect]`: what the author thinks should change a choice, for `probe` to test.

use sim_core::{Catalog, Expectation, Factor};
use sim_import::wording::find;

use crate::compile::Compiler;
use crate::config::{Named, Text};

pub(crate) fn compile(compiler: &mut Compiler<'_>, expect: &Named<Vec<Text>>) -> Vec<Expectation> {
    let Compiler { catalog, diagnostics, .. } = compiler;
    let mut expectations = Vec::new();
    for (name, claims) in expect {
        let questions = catalog.questions.iter().map(|kind| kind.name.as_str());
        match find("question", name.get_ref(), questions) {
            Err(problem) => diagnostics.error(name.span(), problem),
            Ok(question) => {
                for claim in claims {
                    match parse(catalog, question, claim.get_ref()) {
                        Ok(expectation) => expectations.push(expectation),
                        Err(problem) => diagnostics.error(claim.span(), problem),
                    }
                }
            }
        }
    }
    expectations
}

/// Parses an expectation about a question, such as "tired raises rest".
fn parse(catalog: &Catalog, question: usize, claim: &str) -> Result<Expectation, String> {
    let kind = &catalog.questions[question];
    let words: Vec<&str> = claim.split_whitespace().collect();
    let (factor, verb, option) = match words[..] {
        [cue, verb @ ("raises" | "lowers"), option] => {
            let cues: Vec<_> = kind.shown_cues(catalog).collect();
            let shown = cues.iter().map(|cue| catalog.cues[cue.index()].name.as_str());
            let index = find(&format!("cue of `{}` called", kind.name), cue, shown)?;
            (Factor::Cue(cues[index]), verb, option)
        }
        ["remembering", ..] if kind.recall == 0 && kind.history == 0 => {
            return Err(format!("`{}` recalls no memories", kind.name));
        }
        ["remembering", memory, verb @ ("raises" | "lowers"), option] => {
            let known = catalog.memories.iter().map(|memory| memory.name.as_str());
            (Factor::Memory(find("kind of memory", memory, known)?.into()), verb, option)
        }
        _ => return Err("write `CUE raises OPTION`, or `remembering MEMORY lowers OPTION`".into()),
    };
    let option = find("option", option, kind.options.iter().map(|option| option.name.as_str()))?;
    Ok(Expectation {
        claim: words.join(" "),
        question: question.into(),
        factor,
        option,
        raises: verb == "raises",
    })
}
