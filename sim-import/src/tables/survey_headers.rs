//! Merges the several header rows that SurveyMonkey and Qualtrics write.

use super::cell::RawCell;
use super::raw_row::RawRow;
use crate::column_names::column_name;

/// SurveyMonkey puts one of these below a question that has only one column.
const PLAIN_ANSWERS: [&str; 2] = ["Response", "Open-Ended Response"];

/// If `rows` start with a survey tool's header, makes it one row, and returns the tool's name.
pub(crate) fn merge(rows: &mut Vec<RawRow>) -> Option<&'static str> {
    let [first, second, ..] = &rows[..] else { return None };
    let has_id_row = rows.get(2).is_some_and(|row| row.cells[0].as_text().contains("ImportId"));
    let (tool, cells) = if is_survey_monkey(first, second) {
        ("SurveyMonkey", survey_monkey_header(first, second))
    } else if has_id_row || is_qualtrics(first, second, rows.get(2)) {
        ("Qualtrics", qualtrics_header(first, second))
    } else {
        return None;
    };
    rows.drain(1..2 + usize::from(has_id_row));
    rows[0].cells = cells;
    Some(tool)
}

/// Compares a cell with a header that is written in lower case, without spaces.
fn is(cell: &RawCell, header: &str) -> bool {
    column_name(cell.as_text()).replace('_', "") == header
}

fn is_survey_monkey(first: &RawRow, second: &RawRow) -> bool {
    let has_collector = first.cells.get(1).is_some_and(|cell| is(cell, "collectorid"));
    let is_answer = |(column, cell): (usize, &RawCell)| {
        PLAIN_ANSWERS.contains(&cell.as_text()) || cell.is_filled() && !first.fills(column)
    };
    !second.fills(0)
        && (has_collector
            || is(&first.cells[0], "respondentid")
                && second.cells.iter().enumerate().any(is_answer)
            || second.cells.iter().any(|cell| cell.as_text() == PLAIN_ANSWERS[1]))
}

/// A question heads only the first of its columns, and the row below names each one's answer.
fn survey_monkey_header(questions: &RawRow, answers: &RawRow) -> Vec<RawCell> {
    let text = |row: &RawRow, column| row.cells.get(column).map(RawCell::to_string);
    let mut question = String::new();
    let header = |column: usize| {
        if questions.fills(column) {
            question = text(questions, column).unwrap_or_default();
        }
        match text(answers, column).unwrap_or_default() {
            _ if !questions.fills(column) && !answers.fills(column) => RawCell::Empty,
            answer if PLAIN_ANSWERS.contains(&&*answer) => RawCell::text(&question),
            answer => RawCell::text(&format!("{question} {answer}")),
        }
    };
    (0..questions.cells.len().max(answers.cells.len())).map(header).collect()
}

/// Qualtrics repeats its own columns' names in the row of questions, or in its legacy format has
/// them only there. In any language, that row lacks the `R_` that a response's id starts with.
fn is_qualtrics(first: &RawRow, second: &RawRow, third: Option<&RawRow>) -> bool {
    let id_column = first.cells.iter().position(|cell| is(cell, "responseid"));
    let has_id = |row: &RawRow| {
        id_column
            .and_then(|column| row.cells.get(column))
            .is_some_and(|id| id.as_text().starts_with("R_"))
    };
    third.is_some_and(has_id) && !has_id(second) && !second.filled().any(RawCell::is_number)
        || first.cells.iter().zip(&second.cells).any(|(code, text)| {
            let is_own = |own| is(text, own) && (is(code, own) || is_legacy_code(code));
            code != text && ["responseid", "startdate"].into_iter().any(is_own)
        })
}

fn is_legacy_code(cell: &RawCell) -> bool {
    cell.as_text().strip_prefix('V').is_some_and(|number| number.parse::<u8>().is_ok())
}

fn qualtrics_header(codes: &RawRow, texts: &RawRow) -> Vec<RawCell> {
    let header = |(column, code): (usize, &RawCell)| {
        match texts.cells.get(column).filter(|_| is_legacy_code(code)).unwrap_or(code) {
            // This is the kind of response, and a world may have a `status` of its own.
            header if header.as_text() == "Status" => RawCell::text("Response status"),
            header => header.clone(),
        }
    };
    codes.cells.iter().enumerate().map(header).collect()
}
