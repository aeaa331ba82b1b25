//! Works out what a world makes of each row of a table of choices: the terms' values, the open options,
//! and the prompts.

use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use sim_agents::{InquiryPrompter, OptionOrder};
use sim_core::{Inquiry, OptionSet};
use sim_import::wording::{listed, quoted};
use sim_import::{Sheet, column_name};
use sim_llm::ScoreRequest;
use sim_runner::{Error, RunSpec};
use sim_worlds::input_file::FileChecker;
use sim_worlds::{RowCase, SheetCases, World, WorldText, split_by_parameters};
use xxhash_rust::xxh3::Xxh3Default;

use super::choice_table::ChoiceTable;
use super::options::FitOptions;
use super::questions::{self, FittedQuestion};
use super::terms::choose_terms;
use crate::survey::questionnaire::Questionnaire;

/// The world, and any questionnaire, that a table's choices were made in.
pub(super) struct FitSubject<'a> {
    pub(super) spec: &'a RunSpec,
    pub(super) survey: Option<&'a WorldText>,
    pub(super) options: &'a FitOptions,
}

/// One question's view of the rows that answer it. Each list has an entry for every row of the table.
#[derive(Default)]
pub(super) struct QuestionCases {
    /// Each term that the columns decide, with its values.
    pub(super) terms: IndexMap<String, Vec<f64>>,
    /// The question's cues that the columns do not decide.
    pub(super) unknown_cues: Vec<String>,
    pub(super) legal: Vec<OptionSet>,
    /// The index of each row's prompt among the distinct `prompts`.
    pub(super) prompt_of_row: Vec<usize>,
    /// The distinct prompts, by their hashes.
    pub(super) prompts: IndexMap<u128, ScoreRequest>,
    /// The tables of base rates that hold in some row, and whose work the fit therefore does.
    pub(super) replaced_rates: IndexSet<String>,
}

/// All the questions' cases, with what there is to say of them.
#[derive(Default)]
pub(super) struct TableCases {
    pub(super) questions: Vec<QuestionCases>,
    /// The columns that the world reads.
    pub(super) bound_columns: Vec<String>,
    pub(super) notes: IndexSet<String>,
    pub(super) warnings: IndexSet<String>,
}

impl<'a> FitSubject<'a> {
    /// Words a problem with the table of choices.
    pub(super) fn table_error(&self, problem: String) -> Error {
        Error::Usage(format!("{}: {problem}", self.options.choices.display()))
    }

    /// Compiles a `world`, and returns it with the questions that the `sheet` answers.
    pub(super) fn questions<'w>(
        &self,
        world: &'w WorldText,
        sheet: &Sheet,
        notes: &mut Vec<String>,
    ) -> Result<(FileChecker<'w>, World, Vec<FittedQuestion>), Error>
    where
        'a: 'w,
    {
        let (mut checker, world) = FileChecker::with_world(self.survey.unwrap_or(world), world)?;
        let named = self.options.question.as_deref();
        let questions = match self.survey {
            None => questions::of_world(&mut checker, &world, sheet, named)
                .map(|question| vec![question]),
            Some(_) => match Questionnaire::compile(&mut checker, &world)? {
                Some(questionnaire) if !checker.has_errors() => {
                    questions::of_survey(questionnaire, sheet, named, notes)
                }
                _ => return Err(checker.report().into()),
            },
        };
        Ok((checker, world, questions.map_err(|problem| self.table_error(problem))?))
    }

    /// Returns the cases of the rows that have `picks`, which are by question and then by row. `covariates`
    /// is the table without its answers. Prompts are made only if `lists_options` says how.
    pub(super) fn cases(
        &self,
        table: &ChoiceTable,
        covariates: &Sheet,
        picks: &[Vec<Vec<usize>>],
        lists_options: Option<bool>,
    ) -> Result<TableCases, Error> {
        let in_table = |problem| self.table_error(problem);
        let is_answered = |row: &usize| picks.iter().any(|picks| !picks[*row].is_empty());
        let rows: Vec<_> = table.rows.iter().copied().filter(is_answered).collect();
        let mut all = TableCases::default();
        for (source, rows) in
            split_by_parameters(&self.spec.source, covariates, &rows).map_err(in_table)?
        {
            let (checker, world, questions) =
                self.questions(&source, &table.sheet, &mut Vec::new()).map_err(|error| {
                    in_table(format!(
                        "with the parameters of {}: {error}",
                        covariates.row_name(rows[0])
                    ))
                })?;
            let own_question = self.survey.is_none().then(|| &*questions[0].kind.name);
            let person = |row: usize| table.people[row];
            let sheet_cases = SheetCases::new(
                (&checker, &world),
                (covariates, &rows),
                own_question,
                &self.options.terms,
                person,
                self.spec.seed,
            );
            let sheet_cases = sheet_cases.map_err(in_table)?;
            all.warnings.extend(sheet_cases.warnings.iter().cloned());
            if all.questions.is_empty() {
                self.begin(&mut all, &sheet_cases, &questions, covariates).map_err(in_table)?;
            }
            let society = sheet_cases.society();
            let prompter = InquiryPrompter {
                catalog: society.catalog,
                people: &society,
                chat: world.mind.is_chat(),
            };
            for ((question, own), picks) in questions.iter().zip(&mut all.questions).zip(picks) {
                let name = &question.kind.name;
                for (term, values) in &mut own.terms {
                    let found = sheet_cases.values(term).map_err(in_table)?;
                    rows.iter().zip(found).for_each(|(&row, value)| values[row] = value);
                }
                for (table, holds) in sheet_cases
                    .base_rates(&question.kind)
                    .into_iter()
                    .filter(|_| own_question.is_some())
                {
                    match holds {
                        Some(holds) => own.replaced_rates.extend(holds.then_some(table)),
                        None => drop(all.notes.insert(format!("no column says where `base_rates.{table}` holds, so it is taken to hold in no row, and still applies on top of a fit"))),
                    }
                }
                let (cases, omitted) = sheet_cases.cases(&question.kind).map_err(in_table)?;
                if lists_options.is_some() && !omitted.is_empty() {
                    let whose =
                        if own_question.is_some() { format!("`{name}`'s") } else { "the".into() };
                    all.notes.insert(format!(
                        "{whose} prompts for its rows lack what no column gives: {}",
                        listed(omitted, 6)
                    ));
                }
                let mut inquiry = Inquiry {
                    agent: 0.into(),
                    kind: question.kind.clone(),
                    situation: Default::default(),
                };
                for (&row, RowCase { agent, situation, legal }) in rows.iter().zip(cases) {
                    own.legal[row] = legal;
                    let Some(lists_options) = lists_options.filter(|_| !picks[row].is_empty())
                    else {
                        continue;
                    };
                    let order = if lists_options {
                        OptionOrder::nth(person(row))
                    } else {
                        OptionOrder::default()
                    };
                    let is_scale = own_question.is_none() && question.amounts.is_some();
                    (inquiry.agent, inquiry.situation) = (agent, situation);
                    let request =
                        prompter.choice(&inquiry, if is_scale { order.for_scale() } else { order });
                    let mut hasher = Xxh3Default::new();
                    request.hash(&mut hasher);
                    own.prompt_of_row[row] = own.prompts.insert_full(hasher.digest128(), request).0;
                }
            }
        }
        Ok(all)
    }

    /// Picks each question's terms, and notes the columns that the world does not read.
    fn begin(
        &self,
        all: &mut TableCases,
        cases: &SheetCases<'_>,
        questions: &[FittedQuestion],
        sheet: &Sheet,
    ) -> Result<(), String> {
        all.bound_columns = cases.bound_columns().map(String::from).collect();
        let FitOptions { split, by, terms, .. } = self.options;
        let is_named =
            |name: &String| split.iter().chain(by).any(|header| column_name(header) == *name);
        let unread = sheet
            .columns
            .iter()
            .map(|column| &column.name)
            .filter(|name| !all.bound_columns.contains(name) && !is_named(name));
        let describe = |name: &String| match cases.similar_name(name) {
            Some(similar) => format!("{} (its name there is `{similar}`)", quoted(name)),
            None => quoted(name),
        };
        let unread = listed(unread.map(describe), 8);
        all.notes.extend(
            (!unread.is_empty())
                .then(|| format!("left out, since the world does not use them: {unread}")),
        );
        for question in questions {
            let (wanted, lost) = choose_terms(cases, question, terms);
            if !lost.is_empty() {
                let lost = listed(lost.iter().map(|term| quoted(term)), 6);
                let problem = format!(
                    "no column gives these terms of the fit that `{}` has: {lost}",
                    question.kind.name
                );
                if self.options.out.is_some() {
                    let columns = if unread.is_empty() {
                        String::new()
                    } else {
                        format!(" The world has no use for {unread}.")
                    };
                    return Err(format!(
                        "{problem}. Add the columns that they read, or name other terms with --term.{columns}"
                    ));
                }
                all.warnings.insert(format!("{problem}, so that fit is not scored"));
            }
            let cues = question
                .kind
                .shown_cues(cases.catalog())
                .map(|cue| &cases.catalog().cues[cue.index()].name);
            let unknown_cues = cues.filter(|cue| self.survey.is_none() && !cases.can_use(cue));
            all.questions.push(QuestionCases {
                terms: wanted.into_iter().map(|term| (term, vec![0.0; sheet.len()])).collect(),
                legal: vec![OptionSet::default(); sheet.len()],
                prompt_of_row: vec![0; sheet.len()],
                unknown_cues: unknown_cues.cloned().collect(),
                ..QuestionCases::default()
            });
        }
        Ok(())
    }
}
