//! Reads what each row's person answered, as the indices of a question's options.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use sim_core::OptionKind;
use sim_import::wording::{counted, listed, quoted};
use sim_import::{Sheet, SheetColumn, folded};

use super::options::BlankTicks;
use super::questions::{AnswerForm, FittedQuestion};

/// What sets the answers in one cell apart.
const SEPARATORS: [char; 5] = [',', ';', '|', '>', '\n'];

/// What a box that is not ticked may say, in lower case.
const NO_TICK: [&str; 8] =
    ["0", "no", "n", "false", "off", "unchecked", "unselected", "not selected"];

/// Reads the answers to one question. Its errors are phrases that follow the file's name.
pub(super) struct AnswerReader<'a> {
    sheet: &'a Sheet,
    question: &'a FittedQuestion,
    /// The name and the text of each option that a cell may hold.
    options: Vec<[&'a str; 2]>,
    /// The column with the whole answer, and then each option's own.
    columns: Vec<Option<&'a SheetColumn>>,
    /// What an empty answer to an item with several answers means, if that is known.
    blank: Option<BlankTicks>,
    /// The number of answers that were moved to the nearest option's amount.
    rounded: usize,
    /// Whether any answer was a place on a scale.
    has_places: bool,
}

impl<'a> AnswerReader<'a> {
    pub(super) fn new(
        sheet: &'a Sheet,
        question: &'a FittedQuestion,
        blank: Option<BlankTicks>,
    ) -> Result<Self, String> {
        let options = match &question.form {
            AnswerForm::Ticked { options, .. } => {
                options.iter().map(|option| [&**option; 2]).collect()
            }
            _ => question
                .kind
                .options
                .iter()
                .map(|OptionKind { name, text, .. }| [&**name, &**text])
                .collect(),
        };
        let names = question.columns();
        let columns: Vec<_> = names.iter().map(|name| sheet.column(name)).collect();
        if let Some(lacking) =
            columns.iter().rposition(Option::is_none).filter(|&at| at > 0 && columns[0].is_none())
        {
            let name = &names[lacking];
            return Err(format!(
                "`{}` has a column for some options, and no `{name}`; --column {name}=HEADER says which that is",
                question.column
            ));
        }
        let mut reader =
            Self { sheet, question, options, columns, blank, rounded: 0, has_places: false };
        if matches!(question.form, AnswerForm::Ticked { .. }) && reader.check_ticks()? {
            reader.blank.get_or_insert(BlankTicks::Skip);
        }
        Ok(reader)
    }

    /// Fails if a box is ticked in more than one way, since the rest are then codes for something else.
    /// Returns whether the table has its own way to say that nothing is ticked.
    fn check_ticks(&self) -> Result<bool, String> {
        if let Some(column) = self.columns[0] {
            return Ok(column.texts().flatten().any(|text| text.eq_ignore_ascii_case("none")));
        }
        let mut has_no_tick = false;
        for column in self.columns.iter().flatten() {
            let texts: BTreeSet<_> =
                column.texts().flatten().map(|text| text.to_lowercase()).collect();
            let ticks: Vec<_> =
                texts.iter().filter(|text| !NO_TICK.contains(&text.as_str())).collect();
            if ticks.len() > 1 {
                let name = &column.name;
                return Err(format!(
                    "the column `{name}` has {}, and only one value can be a tick; --recode {name}.VALUE=no says which is none, and --missing makes one a gap",
                    listed(ticks.iter().map(|text| quoted(text)), 6)
                ));
            }
            has_no_tick |= ticks.len() < texts.len();
        }
        Ok(has_no_tick)
    }

    /// Returns a row's picks, the first choice first. There are none if the row has no answer.
    pub(super) fn picks(&mut self, row: usize) -> Result<Vec<usize>, String> {
        let is_list = !matches!(self.question.form, AnswerForm::One | AnswerForm::Scale);
        let given = match self.columns[0] {
            Some(column) => {
                let read = |text: String| match is_list {
                    true => self.list(&text),
                    false => self.option(&text).map(|option| vec![option]),
                };
                let given = column.text(row).map(read).transpose();
                given.map_err(|problem| format!("{} {problem}", self.sheet.place(row, column)))?
            }
            None => self.own_columns(row)?,
        };
        Ok(match (&self.question.form, given) {
            (AnswerForm::Ticked { .. }, None) => match self.blank {
                Some(BlankTicks::NoTick) => vec![1],
                Some(BlankTicks::Skip) => Vec::new(),
                None => {
                    return Err(format!(
                        "{} has nothing for `{}`; say with --blank none that this means no tick, or with --blank skip that the person was not asked",
                        self.sheet.row_name(row),
                        self.question.column
                    ));
                }
            },
            (_, None) => Vec::new(),
            (AnswerForm::Ticked { index, .. }, Some(ticked)) => {
                vec![usize::from(!ticked.contains(index))]
            }
            (_, Some(picks)) => picks,
        })
    }

    /// Returns what there is to say of how the answers were read.
    pub(super) fn notes(&self) -> Vec<String> {
        let column = quoted(&self.question.column);
        let rounded = counted(self.rounded, "answer");
        let lowest = quoted(self.options[0][0]);
        let notes = [
            (
                self.rounded > 0,
                format!("in {column}, {rounded} between two options counted as the nearer"),
            ),
            (
                self.has_places,
                format!("in {column}, a number is a place on the scale, so 1 is {lowest}"),
            ),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
    }

    fn named(&self, text: &str) -> Option<usize> {
        let wanted = folded(text);
        let by =
            |part: usize| self.options.iter().position(|option| folded(option[part]) == wanted);
        self.options.iter().position(|[name, _]| *name == text).or(by(0)).or(by(1))
    }

    /// Finds an option by its name or its text, or else by its amount.
    fn option(&mut self, text: &str) -> Result<usize, String> {
        let as_truth = || match text {
            "1" => self.named("no").and(self.named("yes")),
            "0" => self.named("yes").and(self.named("no")),
            _ => None,
        };
        let is_pair = self.options.len() == 2 && self.question.amounts.is_none();
        if let Some(option) = self.named(text).or_else(|| as_truth().filter(|_| is_pair)) {
            return Ok(option);
        }
        let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
        let Some((number, amounts)) = number.zip(self.question.amounts.as_ref()) else {
            let names = listed(self.options.iter().map(|[name, _]| quoted(name)), 8);
            return Err(format!(
                "is {}, and the options are {names}; --recode {}.VALUE=OPTION says which it means, and --missing makes it a gap",
                quoted(text),
                self.question.column
            ));
        };
        let [first, last] = [amounts[0], amounts[amounts.len() - 1]];
        if !(first.min(last)..=first.max(last)).contains(&number) {
            return Err(format!(
                "is {number}, and the options only run from {first} to {last}; rescale the column, or list a code for a gap in --missing"
            ));
        }
        // Half-way answers go up and down in turn, so that they do not move the mean.
        let distance = |option: usize| ((amounts[option] - number).abs() as f32, option % 2);
        let nearest = (0..amounts.len())
            .min_by(|&a, &b| distance(a).partial_cmp(&distance(b)).unwrap_or(Ordering::Equal));
        let nearest = nearest.unwrap_or(0);
        self.rounded += usize::from(amounts[nearest] != number);
        self.has_places |= self.question.form == AnswerForm::Scale;
        Ok(nearest)
    }

    /// Reads a cell that lists options. `none` is an empty list.
    fn list(&mut self, text: &str) -> Result<Vec<usize>, String> {
        let mut picks = Vec::new();
        let mut rest = text.trim();
        if rest.eq_ignore_ascii_case("none") && self.named(rest).is_none() {
            return Ok(picks);
        }
        let is_separator = |character: char| SEPARATORS.contains(&character);
        while !rest.is_empty() {
            // An option may have a separator in it, so the longest that fits is taken.
            let ends: Vec<_> = rest
                .match_indices(is_separator)
                .map(|(end, _)| end)
                .take(16)
                .chain([rest.len()])
                .collect();
            let longest = ends.iter().rev().find(|&&end| self.named(&rest[..end]).is_some());
            let end = *longest.unwrap_or(&ends[0]);
            let option = self.option(rest[..end].trim())?;
            if picks.contains(&option) {
                return Err(format!("has {} twice", quoted(self.options[option][0])));
            }
            picks.push(option);
            rest = rest[end..].trim_start_matches(|character: char| {
                is_separator(character) || character.is_whitespace()
            });
        }
        Ok(picks)
    }

    /// Reads a row from a column for each option, which has its rank or its tick.
    fn own_columns(&self, row: usize) -> Result<Option<Vec<usize>>, String> {
        let cell =
            |(option, column): (usize, &'a SheetColumn)| Some((option, column, column.text(row)?));
        let cells: Vec<_> =
            self.columns[1..].iter().flatten().copied().enumerate().filter_map(cell).collect();
        if cells.is_empty() {
            return Ok(None);
        } else if self.question.form != AnswerForm::Ranking {
            let is_ticked = |text: &str| !NO_TICK.contains(&&*text.to_lowercase());
            return Ok(Some(
                cells
                    .iter()
                    .filter(|(.., text)| is_ticked(text))
                    .map(|&(option, ..)| option)
                    .collect(),
            ));
        }
        let mut ranked = BTreeMap::new();
        let ranks = 1..=cells.len();
        for (option, column, text) in cells {
            let rank = text.parse().ok().filter(|rank| ranks.contains(rank));
            if rank.is_none_or(|rank| ranked.insert(rank, option).is_some()) {
                return Err(format!(
                    "{} is {}, and the ranks of a row must count up from 1, with no tie; --missing lists a code for \"not ranked\"",
                    self.sheet.place(row, column),
                    quoted(&text)
                ));
            }
        }
        Ok(Some(ranked.into_values().collect()))
    }
}
