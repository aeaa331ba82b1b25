//! A run on disk: one folder of Parquet parts for each table, snapshots, and the manifest that
//! commits them. [`RunFolder`] writes one, and [`StoredRun`] reads it back.

mod disk;
mod error;
mod layout;
mod parquet_writer;
mod read;
mod results;
mod run;
pub mod stored;
mod tables;
mod version;

pub use self::disk::checksum::FileRecord;
pub use self::error::Error;
pub use self::layout::INPUTS;
pub use self::parquet_writer::{parquet_io_error, parquet_writer_options};
pub use self::read::cell::Cell;
pub use self::read::comparison::{Comparison, Difference};
pub use self::read::cursor::TableCursor;
pub use self::read::recorded::RecordedTicks;
pub use self::read::scan::TableScan;
pub use self::results::experiment_folder::{ExperimentFolder, OutcomeRow};
pub use self::results::new_files::{
    NewFiles, check_destination, check_new_file, create_new_file, exit_without_unfinished_files,
    replace_file, write_new_file,
};
pub use self::results::responses::{ResponseFile, SurveyResponse};
pub use self::results::table::ResultTable;
pub use self::results::voiced::{LoggedTurn, VoicedTurn};
pub use self::run::folder::{LegInputs, RunFolder};
pub use self::run::manifest::{Leg, Manifest, ParentRecord, RunStatus, TableRecord, WriterRecord};
pub use self::run::snapshot_thinning::snapshots_kept;
pub use self::run::stored_run::StoredRun;
pub use self::stored::model_record::ModelRecord;
pub use self::stored::server_record::ServerRecord;
pub use self::tables::builder::Columns;
pub use self::tables::definitions::{EarlyDecisions, PendingRows, TABLES, TickRows};
pub use self::tables::digest::Digest;
pub use self::version::VERSION;
