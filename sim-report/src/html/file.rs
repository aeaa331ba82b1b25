//! Saves a report. A report may replace an earlier report, but never any other file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sim_data::check_destination;
use sim_runner::Error;

/// The text that every report starts with, by which an existing file is recognised as one.
pub(super) const MARKER: &str = "<!doctype html>\n<!-- A populace report. -->\n";

/// Fails if a report must not be written to `out`, such as when another kind of file is there.
pub fn check_report_destination(out: &Path) -> Result<(), Error> {
    check_destination(out)?;
    let mut start = String::new();
    let _ = File::open(out)
        .ok()
        .filter(|_| out.is_file())
        .map(|file| file.take(MARKER.len() as u64).read_to_string(&mut start));
    if out.exists() && start != MARKER {
        let out = out.display();
        return Err(Error::Usage(format!("{out} exists, and is no report; choose another --out")));
    }
    Ok(())
}

/// Writes `html` to `out`, and creates its folder if needed. Call [`check_report_destination`]
/// first.
pub fn save_report(out: &Path, html: &str) -> Result<(), Error> {
    Ok(sim_data::replace_file(out, html.as_bytes())?)
}
