//! The binary file of a snapshot or of students: a line that names its kind, a format number, its
//! sections, and a checksum of all three.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_128;

use super::migration;
use super::minds::StudentsSection;
use crate::disk::checksum::ChecksumWriter;
use crate::error::Error;
use crate::layout::STUDENTS;
use sim_core::Sections;

/// The version of the file's own layout. A change within a section does not raise it.
const FORMAT: u32 = 2;

#[derive(Clone, Copy)]
pub(crate) enum FileKind {
    Snapshot,
    Students,
}

impl FileKind {
    fn name(self) -> &'static str {
        match self {
            Self::Snapshot => "snapshot",
            Self::Students => "students",
        }
    }

    fn first_line(self) -> String {
        format!("populace {}\n", self.name())
    }

    pub(crate) fn write(self, sections: &Sections, to: impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 18, ChecksumWriter::new(to));
        out.write_all(self.first_line().as_bytes())?;
        out.write_all(&FORMAT.to_le_bytes())?;
        for (header, bytes) in sections.parts() {
            out.write_all(&header).and_then(|()| out.write_all(bytes))?;
        }
        let mut out = out.into_inner()?;
        out.write_all(&out.checksum().0.to_le_bytes())
    }

    /// Reads a file of any released format. A file of another kind is refused by its first bytes.
    pub(crate) fn read(self, path: &Path) -> Result<Sections, Error> {
        let first_line = self.first_line();
        let mut bytes = Vec::new();
        let mut file = File::open(path).map_err(Error::read(path))?;
        (&mut file)
            .take(first_line.len() as u64)
            .read_to_end(&mut bytes)
            .map_err(Error::read(path))?;
        if bytes != first_line.as_bytes() {
            return Err(Error::unusable(path, format!("is not a populace {} file", self.name())));
        }
        file.read_to_end(&mut bytes).map_err(Error::read(path))?;
        self.decode(path, &bytes)
    }

    fn decode(self, path: &Path, bytes: &[u8]) -> Result<Sections, Error> {
        let damaged = || Error::unusable(path, "is damaged: its checksum does not match");
        let (body, checksum) = bytes.split_last_chunk().ok_or_else(damaged)?;
        let rest = body
            .get(self.first_line().len()..)
            .filter(|_| xxh3_128(body).to_le_bytes() == *checksum);
        let (format, payload) = rest.and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
        match (u32::from_le_bytes(*format), self) {
            (FORMAT, _) => Ok(Sections::read(path, payload)?),
            (1, Self::Snapshot) => migration::snapshot_from_format_1(path, payload),
            (1, Self::Students) => migration::students_from_format_1(path, payload),
            (format, _) => Err(Error::Later {
                path: path.into(),
                problem: format!("has format {format}, and this populace reads format {FORMAT}"),
            }),
        }
    }
}

pub(crate) fn write_students(students: &StudentsSection, to: impl Write) -> io::Result<()> {
    let mut sections = Sections::default();
    sections.put(students);
    FileKind::Students.write(&sections, to)
}

/// Reads a students' file, or that of the run or experiment whose folder is `path`.
pub fn read_students(path: &Path) -> Result<StudentsSection, Error> {
    if path.is_dir() && !path.join(STUDENTS).exists() {
        let problem = format!("has no {STUDENTS}, which a `hybrid` run saves when it stops");
        return Err(Error::unusable(path, problem));
    }
    let path = if path.is_dir() { path.join(STUDENTS) } else { path.into() };
    let mut sections = FileKind::Students.read(&path)?;
    let students = sections.take()?;
    Ok(sections.finish().map(|()| students)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn students_file() -> Vec<u8> {
        let students = StudentsSection { teachers: vec!["seven".into()], ..Default::default() };
        let mut bytes = Vec::new();
        write_students(&students, &mut bytes).unwrap();
        bytes
    }

    fn teachers(bytes: &[u8]) -> Result<Vec<String>, Error> {
        Ok(FileKind::Students.decode(Path::new("f"), bytes)?.take::<StudentsSection>()?.teachers)
    }

    #[test]
    fn any_changed_byte_or_cut_is_noticed() {
        let bytes = students_file();
        assert_eq!(teachers(&bytes).unwrap(), ["seven"]);
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            assert!(teachers(&changed).is_err() && teachers(&bytes[..at]).is_err(), "{at}");
        }
    }

    #[test]
    fn a_later_format_is_named() {
        let mut bytes = [FileKind::Students.first_line().as_bytes(), &9u32.to_le_bytes()].concat();
        bytes.extend(xxh3_128(&bytes).to_le_bytes());
        assert_eq!(
            teachers(&bytes).unwrap_err().to_string(),
            "f has format 9, and this populace reads format 2; upgrade to open it"
        );
    }
}
