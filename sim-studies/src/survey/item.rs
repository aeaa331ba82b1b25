//! Compiles one item of a questionnaire into the questions that a model is asked.

use schemars::JsonSchema;
use serde::Deserialize;
use sim_core::{OptionKind, OptionSet, Template, TemplatePiece};
use sim_import::column_name;
use sim_worlds::input_file::{Code, Count, FileChecker, Number, Span, Spanned, Text};
use sim_worlds::{FitRule, InquiryItem, World};

/// In an item with several answers, this stands for each option in turn.
const OPTION_SLOT: &str = "{option}";
/// The start of the answer to whether one of several options applies.
const SEVERAL_LEAD: &str = "My answer is";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SurveyItemConfig {
    ask: Text,
    lead: Option<Text>,
    options: Option<Spanned<Vec<Text>>>,
    scale: Option<Spanned<Vec<Text>>>,
    several: Option<Spanned<Vec<Text>>>,
    ranking: Option<Spanned<Vec<Text>>>,
    number: Option<Spanned<NumberItemConfig>>,
    base: Option<Spanned<Vec<Number>>>,
    when: Option<Code>,
    cues: Option<Vec<Text>>,
    recall: Option<Count>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NumberItemConfig {
    min: Number,
    max: Number,
    step: Option<Number>,
    unit: Option<Text>,
}

/// The kind of answer that an item takes.
#[derive(PartialEq)]
pub(crate) enum ItemForm {
    Text,
    Options,
    /// One of the options, which go from low to high.
    Scale,
    /// One of these numbers, each of which is an option.
    Number(Vec<f64>),
    /// All the options, in order.
    Ranking,
    /// Any of the options.
    Several,
}

/// A compiled item.
pub(crate) struct SurveyItem {
    pub(crate) name: String,
    pub(crate) form: ItemForm,
    pub(crate) options: Vec<String>,
    /// The item's one question or, if it takes several answers, a yes-or-no question for each option.
    pub(crate) parts: Vec<ItemPart>,
}

/// One question that a model is asked for an item.
pub(crate) struct ItemPart {
    pub(crate) inquiry: InquiryItem,
    pub(crate) fit: Option<FitRule>,
}

impl SurveyItem {
    pub(super) fn compile(
        checker: &mut FileChecker<'_>,
        world: &World,
        name: &Text,
        config: &SurveyItemConfig,
        calibrate: bool,
    ) -> Self {
        let is_blank = config.ask.get_ref().trim().is_empty();
        checker.require(!is_blank, config.ask.span(), "this cannot be empty");
        let (form, mut options) = compile_options(checker, config);
        let is_several = form == ItemForm::Several;
        let message =
            "this item needs a `lead`: the start of the answer, which each option continues";
        checker.require(
            config.lead.is_some() || is_several || form == ItemForm::Text,
            name.span(),
            message,
        );
        if let Some(base) = &config.base {
            let fits = base.get_ref().len() == options.len();
            checker.require(fits, base.span(), "this needs one number for each option");
            checker.require(calibrate, base.span(), "this key has no effect without calibration");
        }
        for (index, option) in options.iter_mut().enumerate() {
            option.base = match config.base.as_ref().and_then(|base| base.get_ref().get(index)) {
                Some(base) => {
                    checker.bounded(base, 0.000001..=if is_several { 0.999999 } else { 1e6 })
                }
                None if is_several => 0.5,
                None => 1.0,
            };
        }
        let mut part = |name: String, ask: &Text, options: Vec<OptionKind>| {
            let mut inquiry = world.inquiry_item(checker.sentence(ask));
            inquiry.when = checker.condition(&config.when);
            inquiry.is_scale = matches!(form, ItemForm::Scale | ItemForm::Number(_));
            let kind = &mut inquiry.kind;
            kind.name = name;
            kind.options = options;
            kind.recall = checker.count_or(&config.recall, kind.recall as u32, 0..=16) as usize;
            if let Some(names) = &config.cues {
                kind.cues = checker.cues(names);
            }
            let default_lead = is_several.then(|| TemplatePiece::Text(SEVERAL_LEAD.into()));
            kind.lead = config
                .lead
                .as_ref()
                .map_or(Template(Vec::from_iter(default_lead)), |lead| checker.sentence(lead));
            ItemPart { inquiry, fit: None }
        };
        let tick_box = |option: &OptionKind| {
            let answer =
                |text: &str, base| OptionKind { name: text.into(), text: text.into(), base };
            let answers = vec![answer("yes", option.base), answer("no", 1.0 - option.base)];
            (
                column_name(&format!("{name} {}", option.text)),
                ask_about(&config.ask, &option.text),
                answers,
            )
        };
        let parts = match is_several {
            true => options
                .iter()
                .map(tick_box)
                .map(|(name, ask, answers)| part(name, &ask, answers))
                .collect(),
            false => vec![part(name.to_string(), &config.ask, options.clone())],
        };
        let options = options.into_iter().map(|option| option.name).collect();
        Self { name: name.to_string(), form, options, parts }
    }
}

/// Returns the question of whether one of several options applies.
fn ask_about(ask: &Text, option: &str) -> Text {
    let option = option.replace('{', "{{").replace('}', "}}");
    let text = match ask.get_ref().contains(OPTION_SLOT) {
        true => ask.get_ref().replace(OPTION_SLOT, &option),
        false => format!("{ask} Is \"{option}\" one of your answers?"),
    };
    Text::new(ask.span(), text)
}

fn compile_options(
    checker: &mut FileChecker<'_>,
    config: &SurveyItemConfig,
) -> (ItemForm, Vec<OptionKind>) {
    let SurveyItemConfig { options, scale, several, ranking, number, .. } = config;
    let lists = [
        (ItemForm::Options, options),
        (ItemForm::Scale, scale),
        (ItemForm::Several, several),
        (ItemForm::Ranking, ranking),
    ];
    let mut lists = lists.into_iter().filter_map(|(form, texts)| Some((form, texts.as_ref()?)));
    let Some((form, texts)) = lists.next() else {
        return number.as_ref().map_or((ItemForm::Text, Vec::new()), |number| {
            number_options(checker, number.get_ref(), number.span())
        });
    };
    for span in lists.map(|(_, texts)| texts.span()).chain(number.as_ref().map(Spanned::span)) {
        checker.error(
            span,
            "an item has only one of `options`, `scale`, `several`, `ranking` and `number`",
        );
    }
    let fits = (2..=OptionSet::CAPACITY).contains(&texts.get_ref().len());
    checker.require(
        fits,
        texts.span(),
        format!("an item needs from 2 to {} of these", OptionSet::CAPACITY),
    );
    let mut options = Vec::<OptionKind>::new();
    for written in texts.get_ref().iter().take(OptionSet::CAPACITY) {
        let text = checker.plain_text(written);
        let is_new = !text.is_empty() && options.iter().all(|option| option.text != text);
        checker.require(is_new, written.span(), "each option needs a text of its own");
        options.push(OptionKind { name: text.clone(), text, base: 1.0 });
    }
    (form, options)
}

/// Makes an option of each number from `min` to `max`.
fn number_options(
    checker: &mut FileChecker<'_>,
    config: &NumberItemConfig,
    span: Span,
) -> (ItemForm, Vec<OptionKind>) {
    let min = checker.bounded(&config.min, -1e12..=1e12);
    let max = checker.bounded(&config.max, min..=1e12);
    let step = config.step.as_ref().map_or(1.0, |step| checker.bounded(step, 0.001..=1e12));
    let steps = (max - min) / step;
    let fits = (steps - steps.round()).abs() < 1e-6
        && (1.0..OptionSet::CAPACITY as f64).contains(&steps.round());
    let message = format!(
        "`max` must be from 1 to {} whole steps above `min`; set a `step` that fits",
        OptionSet::CAPACITY - 1
    );
    checker.require(fits, span, message);
    let is_whole = |decimals: i32| {
        [min, step].iter().all(|value| {
            (value * 10f64.powi(decimals) - (value * 10f64.powi(decimals)).round()).abs() < 1e-6
        })
    };
    let decimals = (0..3).find(|&decimals| is_whole(decimals)).unwrap_or(3) as usize;
    // Something has to follow a number, or the model's score of 1 would count 10 and 15 too.
    let ending =
        config.unit.as_ref().map_or(".".into(), |unit| format!(" {}", checker.plain_text(unit)));
    let option = |index: usize| {
        let name =
            format!("{:.decimals$}", ((min + index as f64 * step) * 1e3).round() / 1e3 + 0.0);
        OptionKind { text: format!("{name}{ending}"), name, base: 1.0 }
    };
    let options: Vec<_> = (0..=if fits { steps.round() as usize } else { 1 }).map(option).collect();
    (
        ItemForm::Number(options.iter().filter_map(|option| option.name.parse().ok()).collect()),
        options,
    )
}
