//! The two questions that go to a story's referee: which verb an action is, and how large.

use std::sync::Arc;

use sim_core::{
    ActionKind, LineRequest, OptionKind, QuestionId, QuestionKind, Readership, Situation,
    SpeechForm, Template, TemplatePiece, Tick, TickError, Verdict, Voice,
};

use crate::compile::Compiler;
use crate::config::{Spanned, StoryConfig, Text};

/// At least two examples go into the referee's prompt, and it is calibrated on others.
const EXAMPLES: std::ops::RangeInclusive<usize> = 3..=32;
pub(super) const MAX_VERBS: usize = 24;
const IMPOSSIBLE: [&str; 10] = [
    "fly to the sun on a broom",
    "turn myself into a dragon",
    "cast a spell to stop time",
    "bring the dead back to life",
    "eat a whole mountain",
    "teach a stone to sing opera",
    "sell the sky to aliens",
    "blue the seven of because",
    "knit a scarf out of moonlight",
    "invite the four winds to supper",
];
const SIZES: [&str; 3] = ["small", "medium", "large"];
const SIZE_SYNONYMS: [&str; 3] = ["little", "moderate", "big"];

pub(super) struct RefereeQuestions {
    verdict: QuestionId,
    /// The question about size, if any verb has one.
    size: Option<QuestionId>,
    /// Each verb's examples.
    pub(super) examples: Vec<Vec<String>>,
}

/// Adds a question that no agent is asked, and that shows nothing but an action's words.
fn add_question(
    compiler: &mut Compiler<'_>,
    story: &Text,
    suffix: &str,
    options: Vec<OptionKind>,
    voice: Voice,
) -> QuestionId {
    let name = format!("{story}_{suffix}");
    let is_new = compiler.catalog.questions.iter().all(|kind| kind.name != name);
    compiler.diagnostics.require(
        is_new,
        story.span(),
        format!("there is already a question `{name}`"),
    );
    compiler.catalog.questions.push(QuestionKind {
        name,
        options,
        voice: Some(voice),
        temperature: 1.0,
        ..QuestionKind::default()
    });
    (compiler.catalog.questions.len() - 1).into()
}

fn examples(compiler: &mut Compiler<'_>, texts: &Spanned<Vec<Text>>) -> Vec<String> {
    let (least, most) = EXAMPLES.into_inner();
    let examples: Vec<String> =
        texts.get_ref().iter().take(most + 1).map(|text| compiler.plain_text(text)).collect();
    let is_usable =
        EXAMPLES.contains(&examples.len()) && examples.iter().all(|text| !text.is_empty());
    compiler.diagnostics.require(
        is_usable,
        texts.span(),
        format!("the referee needs from {least} to {most} examples, none empty"),
    );
    examples
}

impl RefereeQuestions {
    /// Adds the referee's questions, and gives the `story` an option for each verdict.
    pub(super) fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &StoryConfig,
        story: QuestionId,
    ) -> Self {
        let option =
            |name: &str, text: &str| OptionKind { name: name.into(), text: text.into(), base: 1.0 };
        let mut options = Vec::<OptionKind>::new();
        let mut kinds = Vec::new();
        for (index, (verb_name, verb)) in config.verbs.iter().take(MAX_VERBS).enumerate() {
            let text = verb
                .text
                .as_ref()
                .map_or(verb_name.get_ref().replace('_', " "), |text| compiler.plain_text(text));
            let is_free = options
                .iter()
                .map(|option| &*option.text)
                .chain(["", "impossible", "other"])
                .all(|other| other != text);
            let message = "each verb needs a word of its own, other than `impossible` and `other`";
            compiler.diagnostics.require(is_free, verb_name.span(), message);
            compiler.diagnostics.require(
                verb_name.get_ref() != name.get_ref(),
                verb_name.span(),
                "this is the story's own name",
            );
            options.push(option(verb_name.get_ref(), &text));
            kinds.push(ActionKind {
                verb: Some(index),
                meaning: compiler.plain_text(&verb.means),
                examples: examples(compiler, &verb.examples),
            });
        }
        let moves = [option("none", "")].into_iter().chain(options.clone());
        compiler.catalog.questions[story.index()].options.extend(moves);
        let verb_examples = kinds.iter().map(|kind| kind.examples.clone()).collect();
        if let Some(texts) = &config.unlisted {
            options.push(option("none", "other"));
            kinds.push(ActionKind {
                verb: None,
                meaning: "anything else that people do".into(),
                examples: examples(compiler, texts),
            });
        }
        options.push(option("none", "impossible"));
        kinds.push(ActionKind {
            verb: None,
            meaning: "magic, nonsense or something that nobody can do".into(),
            examples: config
                .impossible
                .as_ref()
                .map_or(IMPOSSIBLE.map(Into::into).into(), |texts| examples(compiler, texts)),
        });
        let voice = |form, directions| Voice {
            scene: Template::default(),
            directions,
            form,
            readership: Readership::Rules,
        };
        let verdict = add_question(
            compiler,
            name,
            "referee",
            options,
            voice(SpeechForm::Verdict(kinds), Vec::new()),
        );
        let size = config.verbs.values().any(|verb| verb.size.is_some()).then(|| {
            let plain = |text: &str| Template(vec![TemplatePiece::Text(text.into())]);
            let ask = plain(
                "How much money, time and effort does that take: a small, medium or large amount?",
            );
            let id = add_question(
                compiler,
                name,
                "size",
                SIZES.map(|size| option(size, size)).into(),
                voice(SpeechForm::Ratings, vec![ask]),
            );
            compiler.catalog.questions[id.index()].lead = plain("The amount is");
            id
        });
        Self { verdict, size, examples: verb_examples }
    }

    /// Returns the verdict on each action, or `None` where the referee has no model or no budget.
    pub(super) fn verdicts(
        &self,
        tick: &mut Tick<'_>,
        actions: &[(&LineRequest, Arc<str>)],
    ) -> Result<Vec<Option<Verdict>>, TickError> {
        let lines = tick.speak(self.verdict, 0, &requests(actions))?;
        Ok(lines.into_iter().map(|line| Some(*line?.verdict?)).collect())
    }

    /// Returns each action's size from 0 to 1, which is the mean of the sizes weighted by their
    /// probabilities. One that the referee did not rate is the smallest.
    pub(super) fn sizes(
        &self,
        tick: &mut Tick<'_>,
        actions: &[(&LineRequest, Arc<str>)],
    ) -> Result<Vec<f64>, TickError> {
        let Some(question) = self.size else { return Ok(Vec::new()) };
        let size = |probs: &[f64]| {
            (probs[1] / 2.0 + probs[2]) / probs.iter().sum::<f64>().max(f64::MIN_POSITIVE)
        };
        let reworded = actions.iter().map(|(request, text)| (*request, without_sizes(text)));
        let lines = tick.speak(question, 0, &requests(&reworded.collect::<Vec<_>>()))?;
        Ok(lines.iter().map(|line| line.as_ref().map_or(0.0, |line| size(&line.numbers))).collect())
    }
}

/// Replaces each of the [`SIZES`] in a text with its synonym. A model repeats a word that it has just
/// seen, so an action could otherwise name its own answer.
fn without_sizes(text: &str) -> Arc<str> {
    let is_break = |letter: char| !letter.is_alphanumeric();
    let reworded = text.split_inclusive(is_break).map(|piece| {
        let word = piece.trim_end_matches(is_break);
        let size = SIZES.iter().position(|size| size.eq_ignore_ascii_case(word));
        format!("{}{}", size.map_or(word, |index| SIZE_SYNONYMS[index]), &piece[word.len()..])
    });
    reworded.collect::<String>().into()
}

/// Makes the requests that put each action's words to the referee.
fn requests(actions: &[(&LineRequest, Arc<str>)]) -> Vec<LineRequest> {
    let request = |(told, text): &(&LineRequest, Arc<str>)| {
        let situation =
            Situation { words: Some([(told.agent, text.clone())].into()), ..Situation::default() };
        LineRequest {
            is_narrator: true,
            decision: told.decision,
            ..LineRequest::new(told.agent, situation, told.conversation)
        }
    };
    actions.iter().map(request).collect()
}
