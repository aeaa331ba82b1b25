//! Turns a stored run into what a person reads: its summary, its life stories and its HTML report.
//! It streams the run's tables and keeps bounded samples, so memory does not grow with the length
//! of the run.
//!
//! Start reading at [`write_report`], in `report.rs`. `sections/` reads the data of each section
//! from the tables, and `html/` packs that data into one file, with the script that draws it. A new
//! section needs a file in `sections/` and a page in `html/script/`.
//!
//! `populace show` prints two of the same sections, through [`summarise_run`] and [`read_life`].
//! Studies use [`table_page`] and [`confidence_interval()`] for reports of their own.

mod confidence_interval;
mod html;
mod name_map;
mod report;
mod rounding;
mod sampling;
mod sections;

pub use self::confidence_interval::{
    clustered_estimate, confidence_interval, mean, weighted_estimate,
};
pub use self::html::file::{check_report_destination, save_report};
pub use self::html::table_page::{escape_html, html_table, table_page};
pub use self::report::{WrittenReport, write_report};
pub use self::sections::ReportFocus;
pub use self::sections::life::{LifeSummary, TieSummary, read_life};
pub use self::sections::life_story::{StoryEntry, StorySort};
pub use self::sections::overview::summarise_run;
