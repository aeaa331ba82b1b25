//! Writes a run's HTML report: reads its sections, renders the page, and saves the file.

use std::path::Path;

use serde::Serialize;
use sim_runner::{Error, Stage, Watcher, check_tick, open_run};

use crate::html::file::{check_report_destination, save_report};
use crate::html::run_page::run_page;
use crate::sections::{ReportData, ReportFocus};

/// A summary of a report that has been written.
#[derive(Debug, Serialize)]
pub struct WrittenReport {
    pub out: String,
    pub bytes: usize,
    /// The number of agents that ever lived.
    pub agents: u32,
    /// The number of agents that have a page of their own.
    pub pages: usize,
}

/// Writes the report of the run at `path` to the file `out`.
pub fn write_report(
    path: &Path,
    out: &Path,
    focus: &ReportFocus,
    watcher: &dyn Watcher,
) -> Result<WrittenReport, Error> {
    let run = open_run(path)?;
    focus.decisions_from.map_or(Ok(()), |tick| check_tick(&run, tick))?;
    check_report_destination(out)?;
    watcher.started(Stage::new("reading the tables", 0, 0));
    let data = ReportData::read(&run, focus, watcher)?;
    let html = run_page(&data).map_err(sim_data::Error::write(out))?;
    save_report(out, &html)?;
    Ok(WrittenReport {
        out: out.display().to_string(),
        bytes: html.len(),
        agents: data.people,
        pages: data.lives.len(),
    })
}
