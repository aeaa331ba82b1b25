//! The HTML of reports. Each report is one file that fetches nothing.

pub(crate) mod file;
pub(crate) mod run_page;
pub(crate) mod table_page;

/// The style sheet that every report shares.
const STYLE: &str = include_str!("style.css");
