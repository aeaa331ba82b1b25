//! Writes a survey's responses, as Parquet or as CSV.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use sim_core::Source;

use super::new_files::{check_new_file, create_new_file};
use crate::error::Error;
use crate::parquet_writer::write_parquet_file;
use crate::read::cell::{Cell, TypedColumn};
use crate::tables::builder::Columns;

/// One agent's answer to one item.
#[derive(Clone, Debug, Default)]
pub struct SurveyResponse {
    pub tick: u32,
    pub agent: u32,
    pub name: String,
    pub item: String,
    /// The option that was drawn, or the model's words. It is `None` if the model gave no words.
    pub answer: Option<String>,
    /// The options that were ticked, or a ranking from its first place on.
    pub answers: Option<Vec<String>>,
    /// For a scale or a number, the answer's position (from 1), and the mean position or number under
    /// `probs`.
    pub value: Option<(u32, f64)>,
    /// The answer to an item that asks for a number.
    pub number: Option<f64>,
    /// The item's options. This list, `probs` and `logprobs` are empty for free text.
    pub options: Vec<String>,
    pub probs: Vec<f32>,
    pub logprobs: Vec<f32>,
    /// Whether a fit to people's choices gave `probs`.
    pub is_fitted: bool,
    pub prompt: String,
    pub model: String,
}

/// The file that responses will be written to. Its path is checked before the model does any work.
pub struct ResponseFile {
    path: PathBuf,
    is_csv: bool,
}

impl ResponseFile {
    pub fn new(path: &Path) -> Result<Self, Error> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if extension != "csv" && extension != "parquet" {
            return Err(Error::unusable(path, "must end in .parquet or .csv"));
        }
        check_new_file(path)?;
        Ok(Self { path: path.into(), is_csv: extension == "csv" })
    }

    pub fn write(self, responses: &[SurveyResponse]) -> Result<(), Error> {
        fn unless_empty<T>(list: &[T]) -> Option<std::slice::Iter<'_, T>> {
            (!list.is_empty()).then(|| list.iter())
        }
        let rows = Columns::of(responses)
            .add("tick", |response| response.tick)
            .add("agent", |response| response.agent)
            .add("name", |response| response.name.as_str())
            .add("item", |response| response.item.as_str())
            .add("answer", |response| response.answer.as_deref())
            .add("value", |response| response.value.map(|(position, _)| position))
            .add("expected", |response| response.value.map(|(_, expected)| expected))
            .list("options", |response| Some(unless_empty(&response.options)?.map(String::as_str)))
            .list("probs", |response| Some(unless_empty(&response.probs)?.copied()))
            .list("logprobs", |response| Some(unless_empty(&response.logprobs)?.copied()))
            .add("prompt", |response| response.prompt.as_str())
            .add("model", |response| response.model.as_str())
            .list("answers", |response| Some(response.answers.as_ref()?.iter().map(String::as_str)))
            .add("number", |response| response.number)
            .add("source", |response| {
                if response.is_fitted { Source::Fit } else { Source::Model }.name()
            })
            .finish()?;
        create_new_file(&self.path, |file| {
            if self.is_csv { write_csv(&rows, file) } else { write_parquet_file(&rows, file) }
        })
    }
}

/// Writes the rows as CSV. Text is always quoted, so that no program splits it at a semicolon or a
/// tab.
fn write_csv(rows: &RecordBatch, file: &mut File) -> io::Result<()> {
    // Without a byte order mark, Excel does not read the file as UTF-8.
    file.write_all("\u{feff}".as_bytes())?;
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
    writer.write_record(rows.schema().fields().iter().map(|field| field.name()))?;
    let columns: Vec<TypedColumn> = rows.columns().iter().filter_map(TypedColumn::of).collect();
    for row in 0..rows.num_rows() {
        writer.write_record(columns.iter().map(|column| match Cell(column, row).json() {
            serde_json::Value::Null => String::new(),
            serde_json::Value::String(text) => sanitized(&text),
            list @ serde_json::Value::Array(_) => sanitized(&list.to_string()),
            other => other.to_string(),
        }))?;
    }
    writer.flush()
}

/// Makes text safe, so that a spreadsheet does not run it as a formula and a terminal does not obey
/// its control characters.
fn sanitized(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let text = text.replace(|c: char| c.is_control() && c != '\n' || reorders(c), "\u{fffd}");
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}") } else { text }
}
