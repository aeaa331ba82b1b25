//! Turns stored runs into data for other tools: training examples for language models, and networks
//! as GraphML. `docs/exports.md` describes the exports as users see them.
//!
//! Start reading at [`Export::run_with`], in `export/mod.rs`. An export has three stages:
//!
//! 1. `credit/` reads a run's tables, and gives each decision a return and an advantage. It also fits
//!    the value model and the option model. A new credit method goes in `credit/methods.rs`.
//! 2. `export/` replays the run to recover each decision's prompt. For the formats that compare
//!    options, it takes their payoffs from the option model, or plays each out
//!    (`export/counterfactual.rs`).
//! 3. `dataset/` writes the examples as Parquet. A new format goes in `dataset/formats.rs`.

mod credit;
mod dataset;
mod export;
mod graphml;

pub use self::credit::config::Baseline;
pub use self::credit::labels::LabelRule;
pub use self::dataset::formats::DatasetFormat;
pub use self::export::omissions::LeftOut;
pub use self::export::settings::Export;
pub use self::export::signal::Signal;
pub use self::export::summary::ExportedDataset;
pub use self::graphml::{ExportedGraph, export_graphml};
