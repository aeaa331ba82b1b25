//! Fits and scores one question, from its rows' cases and the model's scores.

use sim_core::FitPrior;
use sim_import::SheetColumn;
use sim_import::wording::{counted, listed, quoted};

use super::cases::QuestionCases;
use super::choice_table::ChoiceTable;
use super::estimation::parameter_count;
use super::held_out::{FittedLogits, FoldPlan, Folds, Predictor, cross_validate};
use super::logit::{Covariates, Logit, ObservedChoice, by_person};
use super::questions::FittedQuestion;
use super::report::{MIN_GAIN, QuestionScores, WrittenFit, WrittenTerm};
use super::scoring::HeldOutScorer;
use super::subgroups::{Subgroup, rounded};
use super::terms::{distinct_terms, leaning_name};

const MIN_ROWS: usize = 10;
const MAX_PARAMETERS: usize = 1000;
/// A coefficient is written with this many significant digits.
const DIGITS: usize = 5;

/// One question's choices, checked and split, with all but the model's scores.
pub(super) struct QuestionStudy<'a> {
    pub(super) question: &'a FittedQuestion,
    pub(super) cases: QuestionCases,
    /// The choices, sorted by person and then in the table's order.
    choices: Vec<ObservedChoice>,
    folds: Folds,
    /// The terms that vary, and that repeat no earlier one.
    terms: Vec<String>,
    pub(super) data: Covariates,
}

impl<'a> QuestionStudy<'a> {
    /// Checks the `picks` of each row. The error is a phrase that follows the file's name.
    pub(super) fn new(
        (question, cases): (&'a FittedQuestion, QuestionCases),
        table: &ChoiceTable,
        picks: &[Vec<usize>],
        split: Option<&SheetColumn>,
        (folds, seed): (usize, u64),
    ) -> Result<Self, String> {
        let kind = &question.kind;
        let name = quoted(&kind.name);
        let mut choices = Vec::new();
        for &row in &table.rows {
            let person = table.people[row];
            let mut legal = cases.legal[row];
            for (place, &pick) in picks[row].iter().enumerate() {
                if !legal.contains(pick) {
                    let option = quoted(&kind.options[pick].name);
                    return Err(format!(
                        "{} picks {option}, whose `when` does not hold there",
                        table.sheet.row_name(row)
                    ));
                } else if legal.iter().count() > 1 {
                    choices.push(ObservedChoice {
                        row,
                        person,
                        weight: table.weights[person],
                        pick,
                        legal,
                        is_first: place == 0,
                    });
                }
                legal = legal.iter().filter(|&option| option != pick).collect();
            }
        }
        choices.sort_by_key(|choice| choice.person);
        let rows: Vec<_> =
            choices.iter().filter(|choice| choice.is_first).map(|choice| choice.row).collect();
        if rows.len() < MIN_ROWS {
            return Err(format!(
                "{name} has an answer in {}, and needs {MIN_ROWS}",
                counted(rows.len(), "row")
            ));
        }
        let unit = |choice: &ObservedChoice| match split {
            None => Ok(choice.person as u64),
            Some(column) => column.value(choice.row).map(f64::to_bits).ok_or_else(|| {
                format!(
                    "{} is empty, so the row cannot be held out by it",
                    table.sheet.place(choice.row, column)
                )
            }),
        };
        let folds = Folds::new(choices.iter().map(unit).collect::<Result<_, _>>()?, folds, seed);
        if folds.count < 2 {
            let what = split.map_or("are one person's".into(), |column| {
                format!("have one value of {}", quoted(&column.name))
            });
            return Err(format!("all the answers to {name} {what}, so none can be held out"));
        }
        let terms = distinct_terms(&cases.terms, &rows);
        let is_ordered = question.amounts.is_some();
        let data = Covariates {
            options: kind.options.len(),
            is_ordered,
            terms: by_row(&cases, &terms),
            scores: Vec::new(),
        };
        match parameter_count(&data, terms.len()) {
            ..=MAX_PARAMETERS => Ok(Self { question, cases, choices, folds, terms, data }),
            count => Err(format!(
                "its columns give {name} {count} coefficients, and the limit is {MAX_PARAMETERS}; name fewer terms with --term"
            )),
        }
    }

    /// Returns each term that has one value in all the rows, with that value and any coefficients that the
    /// question's earlier fit has for it.
    fn constant_terms(&self) -> impl Iterator<Item = (&String, f64, Option<&Vec<f64>>)> {
        self.cases.terms.iter().filter_map(|(term, values)| {
            let first = values[self.choices[0].row];
            let mut earlier = self.question.fit.iter().flat_map(|fit| &fit.terms);
            let earlier =
                earlier.find(|earlier| earlier.value == *term).map(|earlier| &earlier.logits);
            self.choices
                .iter()
                .all(|choice| values[choice.row] == first)
                .then_some((term, first, earlier))
        })
    }

    /// Returns notes on what the rows cannot tell the effect of.
    pub(super) fn notes(&self) -> Vec<String> {
        let name = &self.question.kind.name;
        let (kept, dropped): (Vec<_>, Vec<_>) =
            self.constant_terms().partition(|(.., earlier)| earlier.is_some());
        let kept = listed(kept.iter().map(|(term, ..)| quoted(term)), 6);
        let dropped = dropped.iter().map(|&(term, ..)| term).chain(&self.cases.unknown_cues);
        let dropped = listed(dropped.map(|term| quoted(term)), 8);
        let notes = [
            (!kept.is_empty()).then(|| format!("these never vary in its rows, so they keep their effects on `{name}`: {kept}")),
            (!dropped.is_empty()).then(|| format!("its rows say nothing of these, so in the fit they can move `{name}` only through the model: {dropped}")),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Returns a fit with the terms and no coefficients, to try in the world before any work is done.
    pub(super) fn trial_fit(&self, has_spread: bool) -> WrittenFit {
        let zero = Logit::zero(self.data.options, self.terms.len(), has_spread);
        self.written(&zero, &zero)
    }

    /// Scores the predictors on held-out choices, and fits all the choices if the `plan` says so. `model`
    /// is the one that gave the scores, and `label` names a held-out row's value of the split.
    pub(super) fn run(
        &self,
        plan: FoldPlan,
        model: &FitPrior,
        subgroups: &[Subgroup],
        label: impl Fn(usize) -> Option<String>,
    ) -> QuestionScores {
        let Self { question, choices, folds, data, .. } = self;
        let (mut predictions, fitted) = rayon::join(
            || cross_validate(data, choices, folds, plan),
            || plan.fits.then(|| FittedLogits::new(data, choices, plan.spread)),
        );
        predictions.extend(
            self.own_fit(model).filter(|_| !plan.fits).map(|probs| (Predictor::Fit, probs)),
        );
        let scorer = |predictions| HeldOutScorer { question, choices, folds, predictions };
        let model_gain = match plan.fits {
            true => scorer(&predictions).gain(Predictor::Fit, Predictor::FitWithoutModel),
            false => scorer(&predictions).gain(Predictor::CalibratedModel, Predictor::Constant),
        };
        let has_spread = fitted.as_ref().is_some_and(|fitted| !fitted.alone.loadings.is_empty());
        let is_distinct = has_spread && !data.scores.is_empty();
        let listed: Vec<_> = predictions
            .iter()
            .filter(|(predictor, _)| is_distinct || *predictor != Predictor::FitWithoutModel)
            .cloned()
            .collect();
        let scorer = scorer(&listed);
        let gain = scorer.gain(Predictor::Fit, Predictor::Constant);
        let reference = if gain.is_some() { Predictor::Fit } else { Predictor::Constant };
        let mut scores = QuestionScores {
            question: question.kind.name.clone(),
            options: question.kind.options.iter().map(|option| option.name.clone()).collect(),
            rows: choices.iter().filter(|choice| choice.is_first).count(),
            people: by_person(choices).count(),
            folds: folds.count,
            reference,
            scores: scorer.scores(reference),
            gain,
            model_gain: model_gain.filter(|_| !data.scores.is_empty()),
            verdict: String::new(),
            subgroups: subgroups.iter().flat_map(|subgroup| scorer.gaps(subgroup)).collect(),
            reliability: scorer.reliability(),
            fold_losses: scorer.fold_losses(label),
            fit: fitted.map(|FittedLogits { alone, with_model, .. }| {
                let helps = model_gain.is_some_and(|gain| gain.value >= MIN_GAIN);
                self.written(&alone, if helps { &with_model } else { &alone })
            }),
        };
        scores.verdict = scores.verdict(scorer.gain(Predictor::Logit, Predictor::Constant));
        scores
    }

    /// Returns the predictions of the fit that the question has already, if the columns give its terms.
    fn own_fit(&self, model: &FitPrior) -> Option<Vec<Vec<f64>>> {
        let fit = self.question.fit.as_ref().filter(|fit| !fit.is_off())?;
        let scale = model.model.as_ref().and_then(|name| fit.prior.scale_for(name, model.is_chat));
        let mut logit =
            Logit { scale: scale.unwrap_or(0.0), ..Logit::zero(self.data.options, 0, false) };
        let mut terms = Vec::new();
        for term in &fit.terms {
            let coefficients = if scale.is_some() { &term.with_model } else { &term.logits };
            match &term.value {
                value if value == "1" => logit.coefficients[0]
                    .iter_mut()
                    .zip(coefficients)
                    .for_each(|(level, more)| *level += more),
                value if *value == leaning_name(&self.question.kind.name) => {
                    logit.loadings.clone_from(coefficients)
                }
                value => {
                    terms.push(self.cases.terms.contains_key(value).then(|| value.clone())?);
                    logit.coefficients.push(coefficients.clone());
                }
            }
        }
        let data = Covariates {
            terms: by_row(&self.cases, &terms),
            scores: self.data.scores.clone(),
            ..self.data
        };
        Some(logit.predict(&data, &self.choices))
    }

    /// Returns a fit as a world's file has it. Coefficients are relative to the second of two options, or
    /// else to the first.
    fn written(&self, alone: &Logit, with_model: &Logit) -> WrittenFit {
        let kind = &self.question.kind;
        let reference = usize::from(kind.options.len() == 2);
        let named = |coefficients: &Vec<f64>| {
            let relative = kind.options.iter().zip(coefficients).map(|(option, coefficient)| {
                (option.name.clone(), rounded(coefficient - coefficients[reference], DIGITS))
            });
            relative.filter(|(_, coefficient)| *coefficient != 0.0).collect()
        };
        let has_spread = !(alone.loadings.is_empty() && with_model.loadings.is_empty());
        let leaning = has_spread.then(|| leaning_name(&kind.name));
        // An earlier term that never varies keeps its coefficients, and the levels make up for them.
        let kept = self
            .constant_terms()
            .filter_map(|(term, value, earlier)| Some((term, value, earlier?)));
        let kept: Vec<_> = kept.collect();
        let [alone, with_model] = &[alone, with_model].map(|logit| {
            let mut logit = logit.clone();
            for &(_, value, coefficients) in &kept {
                logit.coefficients[0]
                    .iter_mut()
                    .zip(coefficients)
                    .for_each(|(level, coefficient)| *level -= value * coefficient);
                logit.coefficients.push(coefficients.clone());
            }
            logit
        });
        let terms = self.terms.iter().chain(kept.iter().map(|&(term, ..)| term)).cloned();
        let values = ["1".to_owned()].into_iter().chain(terms).chain(leaning.clone());
        let term = |(index, value)| {
            let of =
                |logit: &Logit| named(logit.coefficients.get(index).unwrap_or(&logit.loadings));
            WrittenTerm {
                value,
                logits: of(alone),
                with_model: (with_model.scale > 0.0).then(|| of(with_model)),
            }
        };
        WrittenFit {
            scale: rounded(with_model.scale, DIGITS),
            leaning,
            terms: values.enumerate().map(term).collect(),
        }
    }
}

/// Returns these terms' values for each row of the table.
fn by_row(cases: &QuestionCases, terms: &[String]) -> Vec<Vec<f64>> {
    let columns: Vec<_> = terms.iter().map(|term| &cases.terms[term]).collect();
    (0..cases.legal.len()).map(|row| columns.iter().map(|values| values[row]).collect()).collect()
}
