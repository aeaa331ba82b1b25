//! Lists the questions that a table of choices answers: one of a world's, or a questionnaire's items.

use indexmap::IndexSet;
use sim_core::QuestionKind;
use sim_import::wording::{listed, quoted, unknown};
use sim_import::{Sheet, column_name};
use sim_worlds::input_file::FileChecker;
use sim_worlds::{FitRule, World};

use crate::survey::item::{ItemForm, ItemPart, SurveyItem};
use crate::survey::questionnaire::Questionnaire;

/// The name of the column of answers, if none is named after the question.
const CHOICE_COLUMN: &str = "choice";

/// A choice among fixed options that people have answered.
pub(super) struct FittedQuestion {
    pub(super) kind: QuestionKind,
    pub(super) form: AnswerForm,
    /// The name of the column that has the answers, or that the names of their columns start with.
    pub(super) column: String,
    /// The number that each option stands for, if the options are in the order of those.
    pub(super) amounts: Option<Vec<f64>>,
    /// The fit that the question has already.
    pub(super) fit: Option<FitRule>,
}

/// How a table gives the answers to a question.
#[derive(PartialEq)]
pub(super) enum AnswerForm {
    One,
    /// One step of a scale, which may be given by its place.
    Scale,
    Ranking,
    /// Whether the option at this index is among several answers. The question is yes or no.
    Ticked {
        options: Vec<String>,
        index: usize,
    },
}

impl FittedQuestion {
    /// Returns the names of the columns that may hold the answers.
    pub(super) fn columns(&self) -> Vec<String> {
        let options = match &self.form {
            AnswerForm::One | AnswerForm::Scale => Vec::new(),
            AnswerForm::Ranking => {
                self.kind.options.iter().map(|option| option.name.clone()).collect()
            }
            AnswerForm::Ticked { options, .. } => options.clone(),
        };
        let own = options.iter().map(|option| column_name(&format!("{} {option}", self.column)));
        [self.column.clone()].into_iter().chain(own).collect()
    }

    fn is_in(&self, sheet: &Sheet) -> bool {
        self.columns().iter().any(|name| sheet.column(name).is_some())
    }
}

/// Returns the world's question that is `named`, or else the only one that the table could be for.
pub(super) fn of_world(
    checker: &mut FileChecker<'_>,
    world: &World,
    sheet: &Sheet,
    named: Option<&str>,
) -> Result<FittedQuestion, String> {
    let questions = world.catalog.questions.iter();
    let choices: Vec<_> =
        questions.filter(|kind| kind.is_choice() && !kind.has_shortlist).collect();
    let has_column = |kind: &&&QuestionKind| sheet.column(&column_name(&kind.name)).is_some();
    let in_table: Vec<_> = choices.iter().filter(has_column).copied().collect();
    let names = choices.iter().map(|kind| &*kind.name);
    let kind = match (named, &in_table[..], &choices[..]) {
        (Some(name), ..) => *choices
            .iter()
            .find(|kind| kind.name == name)
            .ok_or_else(|| unknown("choice among fixed options called", name, names))?,
        (None, &[kind], _) | (None, _, &[kind]) => kind,
        (None, _, []) => return Err("the world has no choice among fixed options to fit".into()),
        _ => {
            return Err(format!(
                "say with --question which of {} it answers",
                listed(names.map(quoted), 12)
            ));
        }
    };
    let own = column_name(&kind.name);
    let column = [&*own, CHOICE_COLUMN].into_iter().find(|name| sheet.column(name).is_some());
    let column = column.ok_or_else(|| {
        format!("no column is called `{own}` or `{CHOICE_COLUMN}`; say which has the answers with --column {own}=HEADER")
    })?;
    let is_monotonic = |amounts: &Vec<f64>| {
        amounts.is_sorted_by(|a, b| a < b) || amounts.is_sorted_by(|a, b| a > b)
    };
    Ok(FittedQuestion {
        kind: kind.clone(),
        form: AnswerForm::One,
        column: column.into(),
        amounts: checker.amounts(&kind.name).filter(is_monotonic),
        fit: checker.world_fit(&kind.name),
    })
}

/// Returns the questions of the items that the table has answers to, or of the one that is `named`.
pub(super) fn of_survey(
    questionnaire: Questionnaire,
    sheet: &Sheet,
    named: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<Vec<FittedQuestion>, String> {
    let mut items = questionnaire.items;
    items.retain(|item| item.form != ItemForm::Text);
    let names: Vec<_> = items.iter().map(|item| item.name.clone()).collect();
    if let Some(name) = named.filter(|&name| names.iter().all(|known| known != name)) {
        return Err(unknown("item with options called", name, names.iter().map(String::as_str)));
    }
    items.retain(|item| named.is_none_or(|name| item.name == name));
    let wanted = listed(items.iter().map(|item| quoted(&item.name)), 12);
    let (questions, absent): (Vec<_>, Vec<_>) =
        items.into_iter().flat_map(of_item).partition(|question| question.is_in(sheet));
    let absent: IndexSet<_> = absent.iter().map(|question| quoted(&question.column)).collect();
    notes.extend(
        (!absent.is_empty())
            .then(|| format!("no column is named after these items: {}", listed(absent, 8))),
    );
    match (questions.is_empty(), wanted.is_empty()) {
        (false, _) => Ok(questions),
        (true, true) => Err("the questionnaire has only free text, which cannot be scored".into()),
        (true, false) => Err(format!(
            "no column is named after an item, of {wanted}; --column ITEM=HEADER says which has its answers"
        )),
    }
}

fn of_item(SurveyItem { name, form, options, parts }: SurveyItem) -> Vec<FittedQuestion> {
    let question = |(index, ItemPart { inquiry, fit })| {
        let (form, amounts) = match &form {
            ItemForm::Scale => {
                (AnswerForm::Scale, Some((1..=options.len()).map(|place| place as f64).collect()))
            }
            ItemForm::Number(numbers) => (AnswerForm::One, Some(numbers.clone())),
            ItemForm::Ranking => (AnswerForm::Ranking, None),
            ItemForm::Several => (AnswerForm::Ticked { options: options.clone(), index }, None),
            ItemForm::Options | ItemForm::Text => (AnswerForm::One, None),
        };
        FittedQuestion { kind: inquiry.kind, form, column: column_name(&name), amounts, fit }
    };
    parts.into_iter().enumerate().map(question).collect()
}
