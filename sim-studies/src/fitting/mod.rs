//! Fits a question to real people's choices, and scores the fit on people whom it has not seen.
//!
//! `choice_table.rs` and `answers.rs` read the rows, and `cases.rs` puts each in an agent's place. For
//! each question, `study.rs` then estimates the model of `logit.rs` and scores it.

mod answers;
mod cases;
mod choice_table;
mod estimation;
mod held_out;
mod logit;
pub(crate) mod options;
mod output;
mod questions;
pub(crate) mod report;
mod scoring;
mod study;
mod subgroups;
mod terms;

use std::sync::Arc;

use sim_core::{AttributeKind, FitPrior};
use sim_import::{Sheet, column_name};
use sim_llm::LanguageModel;
use sim_runner::{Error, RunSpec, Stage, Watcher, model_record};
use sim_worlds::{MindKind, World, WorldText};

use self::answers::AnswerReader;
use self::cases::{FitSubject, TableCases};
use self::choice_table::{ChoiceTable, find_column};
use self::held_out::FoldPlan;
use self::options::{BlankTicks, FitOptions};
use self::questions::FittedQuestion;
use self::report::{FitReport, WrittenFit};
use self::study::QuestionStudy;
use self::subgroups::subgroups;
use crate::survey::questionnaire::Questionnaire;
use crate::world_file::{SERVER_WARNING, check_new_toml, write_world};

/// The model is given this many prompts in one call.
const BATCH_SIZE: usize = 64;

/// Scores the table of choices under the spec's world and model. If the options name a new file, it also
/// fits the choices, and writes the fitted world or questionnaire.
pub fn fit_choices(
    spec: &RunSpec,
    options: &FitOptions,
    watcher: Arc<dyn Watcher>,
) -> Result<FitReport, Error> {
    let has_model = options.asks_model.unwrap_or(spec.world.mind.kind != MindKind::Rules);
    let load = || spec.load_model(watcher.clone());
    fit_choices_with(spec, options, has_model.then_some(load), &*watcher)
}

/// Does the same as [`fit_choices`], with any model that `load` gives. That is called once the table has
/// been checked.
pub fn fit_choices_with(
    spec: &RunSpec,
    options: &FitOptions,
    load: Option<impl FnOnce() -> Result<Box<dyn LanguageModel>, Error>>,
    watcher: &dyn Watcher,
) -> Result<FitReport, Error> {
    options.out.as_deref().map_or(Ok(()), check_new_toml)?;
    let survey = options
        .survey
        .as_ref()
        .map(|path| WorldText::read_as("questionnaire", path))
        .transpose()?;
    let subject = FitSubject { spec, survey: survey.as_ref(), options };
    let in_table = |problem| subject.table_error(problem);
    let table = ChoiceTable::read(&options.choices, &options.table, numeric_names(spec), spec.seed)
        .map_err(|problem| {
            Error::Usage(format!("cannot read {}: {problem}", options.choices.display()))
        })?;
    let mut notes = Vec::new();
    let (_, _, questions) = subject.questions(&spec.source, &table.sheet, &mut notes)?;
    let picks =
        read_picks(&table, &questions, options.table.blank, &mut notes).map_err(in_table)?;
    let covariates = without_answers(&table.sheet, &questions);
    let named = |header: &String| {
        let is_answer = table.sheet.column(&column_name(header)).is_some();
        let refusal = |problem| {
            if is_answer {
                format!("`{header}` has the answers, so rows cannot be grouped by it")
            } else {
                problem
            }
        };
        find_column(&covariates, header).map_err(refusal).map_err(in_table)
    };
    let split =
        options.split.as_ref().filter(|header| Some(column_name(header)) != table.person_column);
    let split = split.map(named).transpose()?;
    let by: Vec<_> = options.by.iter().map(named).collect::<Result<_, _>>()?;

    let prepare = |lists_options| -> Result<_, Error> {
        let mut cases = subject.cases(&table, &covariates, &picks, lists_options)?;
        let own_cases = questions.iter().zip(std::mem::take(&mut cases.questions));
        let study = |(question, picks): (_, &Vec<_>)| {
            QuestionStudy::new(question, &table, picks, split, (options.folds, spec.seed))
        };
        let studies: Vec<_> =
            own_cases.zip(&picks).map(study).collect::<Result<_, _>>().map_err(in_table)?;
        Ok((cases, studies))
    };
    let is_chat = spec.world.mind.is_chat();
    let (cases, mut studies) = prepare(load.is_some().then_some(is_chat))?;
    let spread = survey.is_none();
    let trial: Vec<_> = studies.iter().map(|study| study.trial_fit(spread)).collect();
    if options.out.is_some() {
        fitted_text(&subject, studies.iter().zip(&trial), &FitPrior::default(), &mut Vec::new())?;
    }
    notes.extend(studies.iter().filter(|_| options.out.is_some()).flat_map(QuestionStudy::notes));
    let mut warnings = tell_remarks(&subject, &table, &cases, notes, watcher);

    let mut prior = FitPrior::default();
    let mut model_tokens = 0;
    if let Some(mut model) = load.map(|load| load()).transpose()? {
        if model.info().has_relative_scores && !is_chat {
            (_, studies) = prepare(Some(true))?;
        }
        model_tokens = score_prompts(&mut *model, &mut studies, watcher)?;
        prior =
            FitPrior { model: Some(model_record(&*model).public_name().into()), is_chat, ..prior };
        let is_served = model.info().served.is_some() && options.out.is_some() && survey.is_none();
        warnings.extend(is_served.then(|| SERVER_WARNING.into()));
    }

    let read = cases.bound_columns.iter().filter_map(|name| table.sheet.column(name));
    let read = read.filter(|column| split.is_none_or(|split| split.name != column.name));
    let columns = if by.is_empty() { split.into_iter().chain(read).collect() } else { by };
    let subgroups: Vec<_> =
        columns.iter().flat_map(|column| subgroups(column, &table.rows)).collect();
    let plan =
        FoldPlan { fits: options.out.is_some(), spread, train: options.train, seed: spec.seed };
    watcher.started(Stage::all_or_nothing("fitting", "question", studies.len()));
    let mut scores = Vec::new();
    for study in &studies {
        scores.push(
            spec.pool.install(|| study.run(plan, &prior, &subgroups, |row| split?.text(row))),
        );
        watcher.ticked(scores.len() as u32);
    }

    if let Some(out) = &options.out {
        let fits = studies.iter().zip(scores.iter().filter_map(|scores| scores.fit.as_ref()));
        let text = fitted_text(&subject, fits, &prior, &mut warnings)?;
        let file = options.choices.file_name().unwrap_or_default().to_string_lossy();
        let verdicts =
            scores.iter().map(|scores| format!("# `{}`: {}\n", scores.question, scores.verdict));
        let header = format!(
            "# Fitted to {file:?} by `populace calibrate`.\n{}\n",
            verdicts.collect::<String>()
        );
        match survey {
            Some(_) => sim_data::write_new_file(out, (header + text.text()).as_bytes())?,
            None => {
                write_world(&RunSpec::in_pool(text, spec.seed, spec.pool.clone())?, &header, out)?
            }
        }
    } else if scores.iter().any(|scores| scores.gain.is_some()) {
        warnings.push(
            "the fit is scored as it stands, so any rows that it was made from are not held out"
                .into(),
        );
    }
    Ok(FitReport {
        out: options.out.as_ref().map(|out| out.display().to_string()),
        model: prior.model,
        model_tokens,
        split: split.map(|column| column.name.clone()),
        questions: scores,
        warnings,
    })
}

/// Returns the names of the columns that the world needs as numbers.
fn numeric_names(spec: &RunSpec) -> Vec<String> {
    let catalog = &spec.world.catalog;
    let attributes = catalog
        .attributes
        .iter()
        .filter(|attribute| matches!(attribute.kind, AttributeKind::Number { .. }));
    let names = attributes
        .map(|attribute| &attribute.name)
        .chain(catalog.stats.iter().map(|stat| &stat.name));
    names.map(|name| column_name(name)).collect()
}

/// Returns the picks of each question, in each row of the table.
fn read_picks(
    table: &ChoiceTable,
    questions: &[FittedQuestion],
    blank: Option<BlankTicks>,
    notes: &mut Vec<String>,
) -> Result<Vec<Vec<Vec<usize>>>, String> {
    let mut all = Vec::new();
    for question in questions {
        let mut reader = AnswerReader::new(&table.sheet, question, blank)?;
        let mut picks = vec![Vec::new(); table.sheet.len()];
        for &row in &table.rows {
            picks[row] = reader.picks(row)?;
        }
        let unanswered = table.rows.iter().filter(|&&row| picks[row].is_empty()).count();
        notes.extend((unanswered > 0).then(|| {
            format!(
                "`{}` is empty in {unanswered} of {} rows, which are left out",
                question.column,
                table.rows.len()
            )
        }));
        notes.extend(reader.notes());
        all.push(picks);
    }
    notes.dedup();
    Ok(all)
}

/// Returns the table without its answers, so that none can be read as a fact about the person.
fn without_answers(sheet: &Sheet, questions: &[FittedQuestion]) -> Sheet {
    let answers: Vec<_> = questions.iter().flat_map(FittedQuestion::columns).collect();
    let mut sheet = sheet.clone();
    sheet.columns.retain(|column| !answers.contains(&column.name));
    sheet
}

/// Shows the notes on how the table was read, and returns the warnings.
fn tell_remarks(
    subject: &FitSubject<'_>,
    table: &ChoiceTable,
    cases: &TableCases,
    notes: Vec<String>,
    watcher: &dyn Watcher,
) -> Vec<String> {
    let in_file = |remark: &String| format!("{}: {remark}", subject.options.choices.display());
    let read = cases.bound_columns.iter().filter_map(|name| table.sheet.column(name));
    let of_columns = read.map(|column| &column.remarks);
    let notes = notes
        .iter()
        .chain(of_columns.clone().flat_map(|remarks| &remarks.notes))
        .chain(&cases.notes);
    for note in table.remarks.notes.iter().cloned().chain(notes.map(in_file)) {
        watcher.note(&format!("note: {note}"));
    }
    let warnings = of_columns.flat_map(|remarks| &remarks.warnings).chain(&cases.warnings);
    table.remarks.warnings.iter().cloned().chain(warnings.map(in_file)).collect()
}

/// Gives each study the model's scores of its rows, and returns the tokens that they took.
fn score_prompts(
    model: &mut dyn LanguageModel,
    studies: &mut [QuestionStudy<'_>],
    watcher: &dyn Watcher,
) -> Result<usize, Error> {
    let total = studies.iter().map(|study| study.cases.prompts.len()).sum();
    watcher.started(Stage::all_or_nothing("scoring", "prompt", total));
    let [mut done, mut tokens] = [0, 0];
    for QuestionStudy { cases, data, .. } in studies {
        // Prompts that start alike share their first tokens, if they are in one batch.
        let mut order: Vec<usize> = (0..cases.prompts.len()).collect();
        order.sort_by_key(|&index| {
            (&cases.prompts[index].prompt.user, &cases.prompts[index].prompt.begun)
        });
        let mut scores = vec![Vec::new(); order.len()];
        for batch in order.chunks(BATCH_SIZE) {
            let requests: Vec<_> =
                batch.iter().map(|&index| cases.prompts[index].clone()).collect();
            for (&index, scored) in batch.iter().zip(model.score(&requests)?) {
                scores[index] = scored.logprobs.into_iter().map(f64::from).collect();
                tokens += scored.tokens;
            }
            done += batch.len();
            watcher.ticked(done as u32);
        }
        data.scores = cases.prompt_of_row.iter().map(|&index| scores[index].clone()).collect();
    }
    Ok(tokens)
}

/// Returns the subject's world or questionnaire with these fits, once it has been checked.
fn fitted_text<'s>(
    subject: &FitSubject<'_>,
    fits: impl Iterator<Item = (&'s QuestionStudy<'s>, &'s WrittenFit)>,
    model: &FitPrior,
    warnings: &mut Vec<String>,
) -> Result<WorldText, Error> {
    let FitSubject { spec, survey, .. } = subject;
    let mut text = survey.unwrap_or(&spec.source).clone();
    for (QuestionStudy { question, cases, .. }, fit) in fits {
        let was_off = question.fit.as_ref().is_none_or(|old| old.is_off());
        output::set_fit(&mut text, &question.kind.name, fit, model, was_off)?;
        for table in &cases.replaced_rates {
            text.unset(&format!("base_rates.{table}"))?;
            warnings.push(format!(
                "the new world has no `base_rates.{table}`, since the fit takes its place"
            ));
        }
    }
    let (key, is_calibrated) = match survey {
        Some(_) => ("calibrate", Questionnaire::check(&text, &spec.source)?.calibrate),
        None => ("mind.calibrate", World::load(&text)?.mind.calibrate),
    };
    if !is_calibrated {
        text.switch_on(key)?;
        warnings.push(format!(
            "the new file sets `{key}` to true, since a model ignores a fit without that"
        ));
    }
    Ok(text)
}
