//! Writes a folder of training examples. The files get their final names only when all of them are
//! complete.

use std::fs::File;
use std::path::Path;

use parquet::arrow::ArrowWriter;
use sim_data::{Error, NewFiles, parquet_io_error, parquet_writer_options};

use super::example::TrainingExample;
use super::formats::{DatasetLayout, encode};

const SPLITS: [&str; 2] = ["train", "test"];
const CARD_FILE: &str = "README.md";
/// The number of examples that are encoded together.
const BATCH_ROWS: usize = 2048;
/// The most bytes that a row group holds in memory before it is written.
const ROW_GROUP_BYTES: usize = 16 << 20;

/// Writes `train.parquet`, `test.parquet` and the dataset card.
pub(crate) struct DatasetWriter {
    layout: DatasetLayout,
    splits: Vec<SplitWriter>,
    files: NewFiles,
}

struct SplitWriter {
    name: &'static str,
    writer: ArrowWriter<File>,
    buffered: Vec<TrainingExample>,
    written: u64,
}

impl DatasetWriter {
    /// Starts a dataset in `path`, which must be a new or an empty folder.
    pub(crate) fn create(path: &Path, layout: DatasetLayout) -> Result<Self, Error> {
        let mut files = NewFiles::in_empty_folder(path)?;
        let empty = encode(&layout, &[], "", 0)?;
        let open_split = |name| {
            let file = files.create(&format!("{name}.parquet"))?;
            let writer = ArrowWriter::try_new_with_options(
                file,
                empty.schema(),
                parquet_writer_options(&empty),
            );
            let writer = writer.map_err(parquet_io_error).map_err(Error::write(path))?;
            Ok(SplitWriter { name, writer, buffered: Vec::new(), written: 0 })
        };
        let splits = SPLITS.into_iter().map(open_split).collect::<Result<_, Error>>()?;
        Ok(Self { layout, splits, files })
    }

    pub(crate) fn push(&mut self, example: TrainingExample) -> Result<(), Error> {
        let split = &mut self.splits[usize::from(example.step.is_test)];
        split.buffered.push(example);
        if split.buffered.len() < BATCH_ROWS {
            Ok(())
        } else {
            split.write(&self.layout, self.files.path())
        }
    }

    /// Returns the number of rows so far in `train` and in `test`.
    pub(crate) fn row_counts(&self) -> [u64; 2] {
        [0, 1].map(|index| self.splits[index].written + self.splits[index].buffered.len() as u64)
    }

    /// Completes the files and gives them their names. `card` is the Markdown of the dataset card,
    /// without its metadata header.
    pub(crate) fn finish(mut self, card: &str) -> Result<(), Error> {
        let path = self.files.path();
        let mut header = "---\ntags:\n- populace\n- synthetic\nconfigs:\n- config_name: default\n  data_files:\n".to_owned();
        for mut split in self.splits {
            split.write(&self.layout, path)?;
            split.writer.close().map_err(parquet_io_error).map_err(Error::write(path))?;
            // The `datasets` library refuses a split with no rows.
            if split.written > 0 {
                header += &format!("  - split: {0}\n    path: {0}.parquet\n", split.name);
            }
        }
        self.files.write(CARD_FILE, format!("{header}---\n\n{card}").as_bytes())?;
        self.files.finish()
    }
}

impl SplitWriter {
    fn write(&mut self, layout: &DatasetLayout, folder: &Path) -> Result<(), Error> {
        let rows = encode(layout, &std::mem::take(&mut self.buffered), self.name, self.written)?;
        self.written += rows.num_rows() as u64;
        let mut result = self.writer.write(&rows);
        if self.writer.memory_size() > ROW_GROUP_BYTES {
            result = result.and_then(|()| self.writer.flush());
        }
        result.map_err(parquet_io_error).map_err(Error::write(folder))
    }
}
