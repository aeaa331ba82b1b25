//! A survey's table, as Parquet or as CSV.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;

use crate::Error;
use crate::read::cell::{Cell, Column};
use crate::run::parts;
use crate::tables::builder::Columns;

/// One agent's answer to one item.
#[derive(Clone, Debug, Default)]
pub struct SurveyResponse {
    pub tick: u32,
    pub agent: u32,
    pub name: String,
    pub item: String,
    /// The option that the dice picked, or the model's words. None if it had no words.
    pub answer: Option<String>,
    /// On a scale: the answer's place from 1, and the mean place under `probs`.
    pub value: Option<(u32, f64)>,
    /// These three are empty for free text.
    pub options: Vec<String>,
    pub probs: Vec<f32>,
    pub logprobs: Vec<f32>,
    pub prompt: String,
    pub model: String,
}

/// Where responses will go. It is checked before the model works.
pub struct ResponseFile {
    path: PathBuf,
    is_csv: bool,
}

impl ResponseFile {
    pub fn new(path: &Path) -> Result<Self, Error> {
        let end = path.extension().unwrap_or_default().to_ascii_lowercase();
        if end != "csv" && end != "parquet" {
            return Err(Error::unusable(path, "must end in .parquet or .csv"));
        }
        super::table::check_new_file(path)?;
        Ok(Self { path: path.into(), is_csv: end == "csv" })
    }

    pub fn write(self, responses: &[SurveyResponse]) -> Result<(), Error> {
        fn unless_empty<T>(list: &[T]) -> Option<std::slice::Iter<'_, T>> {
            (!list.is_empty()).then(|| list.iter())
        }
        let rows = Columns::of(responses)
            .add("tick", |r| r.tick)
            .add("agent", |r| r.agent)
            .add("name", |r| r.name.as_str())
            .add("item", |r| r.item.as_str())
            .add("answer", |r| r.answer.as_deref())
            .add("value", |r| Some(r.value?.0))
            .add("expected", |r| Some(r.value?.1))
            .list("options", |r| Some(unless_empty(&r.options)?.map(String::as_str)))
            .list("probs", |r| Some(unless_empty(&r.probs)?.copied()))
            .list("logprobs", |r| Some(unless_empty(&r.logprobs)?.copied()))
            .add("prompt", |r| r.prompt.as_str())
            .add("model", |r| r.model.as_str())
            .finish()?;
        crate::disk::create_new_file(&self.path, |file| {
            if self.is_csv { csv(&rows, file) } else { parts::write_whole(&rows, file) }
        })
    }
}

/// Text is always in quotes, so that no program splits it at a semicolon or a tab.
fn csv(rows: &RecordBatch, file: &mut File) -> io::Result<()> {
    // Without the mark, Excel does not take it for UTF-8.
    file.write_all("\u{feff}".as_bytes())?;
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
    writer.write_record(rows.schema().fields().iter().map(|field| field.name()))?;
    let columns: Vec<Column> = rows.columns().iter().filter_map(Column::of).collect();
    for row in 0..rows.num_rows() {
        writer.write_record(columns.iter().map(|column| match Cell(column, row).json() {
            serde_json::Value::Null => String::new(),
            serde_json::Value::String(text) => inert(&text),
            list @ serde_json::Value::Array(_) => inert(&list.to_string()),
            other => other.to_string(),
        }))?;
    }
    writer.flush()
}

/// Text that a spreadsheet will not run as a formula, nor a terminal obey.
fn inert(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let text = text.replace(|c: char| c.is_control() && c != '\n' || reorders(c), "\u{fffd}");
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}") } else { text }
}
