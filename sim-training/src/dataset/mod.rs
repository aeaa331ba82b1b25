//! A folder of training examples. Its files get their names only when all are whole.

pub(crate) mod formats;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use parquet::arrow::ArrowWriter;
use sim_data::{Error, SCRATCH, check_destination, file_names, io_cause, writer_options};

use self::formats::{Example, Format};

const SPLITS: [&str; 2] = ["train", "test"];
const CARD: &str = "README.md";
/// The examples that are encoded together, and the bytes that a row group holds in memory.
const HELD: (usize, usize) = (2048, 16 << 20);

pub(crate) struct Dataset {
    format: Format,
    splits: Vec<Split>,
    folder: Unfinished,
}

struct Split {
    name: &'static str,
    writer: ArrowWriter<File>,
    held: Vec<Example>,
    written: u64,
}

/// Takes away what a dataset that was not finished has left.
struct Unfinished {
    path: PathBuf,
    is_new: bool,
}

impl Unfinished {
    fn file(&self, split: &str) -> PathBuf {
        self.path.join(format!("{}-{split}", SCRATCH))
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        SPLITS.iter().for_each(|split| drop(fs::remove_file(self.file(split))));
        // This fails if the folder has anything in it.
        let _ = self.is_new.then(|| fs::remove_dir(&self.path));
    }
}

impl Dataset {
    /// `path` must be a new or an empty folder.
    pub(crate) fn create(path: &Path, format: Format) -> Result<Self, Error> {
        check_destination(path)?;
        if path.is_file() || file_names(path).iter().any(|name| !name.starts_with(SCRATCH)) {
            let problem = "already exists and is not an empty folder; choose another --out";
            return Err(Error::unusable(path, problem));
        }
        let folder = Unfinished { path: path.into(), is_new: !path.exists() };
        fs::create_dir_all(path).map_err(Error::write(path))?;
        let none = formats::rows(format, &[], "", 0)?;
        let split = |name| {
            let file = File::create(folder.file(name)).map_err(Error::write(path))?;
            let writer =
                ArrowWriter::try_new_with_options(file, none.schema(), writer_options(&none));
            let writer = writer.map_err(io_cause).map_err(Error::write(path))?;
            Ok(Split { name, writer, held: Vec::new(), written: 0 })
        };
        let splits = SPLITS.into_iter().map(split).collect::<Result<_, Error>>()?;
        Ok(Self { format, splits, folder })
    }

    pub(crate) fn push(&mut self, example: Example) -> Result<(), Error> {
        let split = &mut self.splits[usize::from(example.step.is_test)];
        split.held.push(example);
        if split.held.len() < HELD.0 { Ok(()) } else { split.write(self.format, &self.folder.path) }
    }

    /// The rows of `train` and of `test` so far.
    pub(crate) fn rows(&self) -> [u64; 2] {
        [0, 1].map(|at| self.splits[at].written + self.splits[at].held.len() as u64)
    }

    /// `card` is the Markdown of the dataset card, after its metadata.
    pub(crate) fn finish(self, card: &str) -> Result<(), Error> {
        let path = &self.folder.path;
        let mut head = "---\ntags:\n- populace\n- synthetic\nconfigs:\n- config_name: default\n  data_files:\n".to_owned();
        for mut split in self.splits {
            split.write(self.format, path)?;
            let file = split.writer.into_inner().map_err(io_cause);
            file.and_then(|file| file.sync_all()).map_err(Error::write(path))?;
            // `datasets` refuses a split with no rows.
            if split.written > 0 {
                head += &format!("  - split: {0}\n    path: {0}.parquet\n", split.name);
            }
        }
        for split in SPLITS {
            let named = path.join(format!("{split}.parquet"));
            fs::rename(self.folder.file(split), &named).map_err(Error::write(&named))?;
        }
        fs::write(path.join(CARD), format!("{head}---\n\n{card}")).map_err(Error::write(path))
    }
}

impl Split {
    fn write(&mut self, format: Format, folder: &Path) -> Result<(), Error> {
        let rows = formats::rows(format, &std::mem::take(&mut self.held), self.name, self.written)?;
        self.written += rows.num_rows() as u64;
        let mut written = self.writer.write(&rows);
        if self.writer.memory_size() > HELD.1 {
            written = written.and_then(|()| self.writer.flush());
        }
        written.map_err(io_cause).map_err(Error::write(folder))
    }
}
