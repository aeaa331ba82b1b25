//! Copies the files that a fork inherits. They are copies, so either run can be deleted without
//! harm to the other.

use std::fs::File;
use std::io::{self, BufReader};

use super::manifest::{Leg, Manifest};
use super::stored_run::StoredRun;
use crate::disk::checksum::FileRecord;
use crate::disk::held_folder::HeldFolder;
use crate::error::Error;
use crate::layout::{INPUTS, LAST_PART, SNAPSHOTS};

/// Copies the inputs and the snapshot that `manifest` lists, and the parts up to that snapshot,
/// where every table's part ends. All other parts are removed from the manifest.
pub(crate) fn copy_from_parent(
    fork: &HeldFolder,
    parent: &StoredRun,
    manifest: &mut Manifest,
) -> Result<(), Error> {
    let copy = |folder: &str, record: &FileRecord| {
        let from = parent.path().join(folder).join(&record.file);
        let mut file =
            BufReader::with_capacity(1 << 18, File::open(&from).map_err(Error::read(&from))?);
        let copied =
            fork.replace_file(folder, &record.file, |to| io::copy(&mut file, to).map(drop))?;
        copied.check(&from, record)
    };
    manifest.legs.iter().flat_map(Leg::inputs).try_for_each(|record| copy(INPUTS, record))?;
    manifest.snapshots.iter().try_for_each(|record| copy(SNAPSHOTS, record))?;
    let last = manifest.snapshots.last().map(|snapshot| snapshot.tick);
    for (name, table) in &mut manifest.tables {
        table.parts.retain(|part| Some(part.tick) <= last && part.file != LAST_PART);
        table.rows = table.parts.iter().filter_map(|part| part.rows).sum();
        table.parts.iter().try_for_each(|part| copy(name, part))?;
    }
    Ok(())
}
