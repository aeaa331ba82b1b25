//! Turns stored runs into data for other tools: training examples with their credit, and networks.

mod credit;
mod dataset;
mod export;
mod graphml;

pub use self::credit::Baseline;
pub use self::credit::labels::LabelRule;
pub use self::dataset::formats::Format;
pub use self::export::{Export, ExportedData};
pub use self::graphml::{Exported, export_graphml};
