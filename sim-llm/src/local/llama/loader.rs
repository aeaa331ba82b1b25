//! Loads the model that a reference names, after downloading and converting it if need be.

use std::io::Read;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::loaded_model::LoadedModel;
use super::type_choice;
use crate::convert::HfModel;
use crate::source::{self, ModelSource};
use crate::{EarlierModel, Error, Progress, files};

/// Loads a local model. [`crate::load`] explains `earlier`.
pub(super) fn load(
    reference: &str,
    earlier: &[EarlierModel],
    progress: &dyn Progress,
) -> Result<LoadedModel, Error> {
    let source = source::locate(reference, progress)?;
    let (hf_model, named_type) = match &source {
        ModelSource::Gguf(path) => {
            check_magic(path)?;
            let sha256 = files::hash_all(Sha256::new(), &source::shards(path)?)?;
            return LoadedModel::from_file(path, sha256, path);
        }
        ModelSource::Safetensors { folder, weight_type } => {
            (HfModel::new(folder, None, progress)?, weight_type)
        }
        ModelSource::WithAdapter { adapter, base, weight_type } => {
            (HfModel::new(base, Some(adapter), progress)?, weight_type)
        }
    };
    let weight_type = match *named_type {
        Some(named_type) => named_type,
        None => type_choice::choose(&hf_model, earlier, progress)?,
    };
    let (path, sha256) = hf_model.cached_gguf(weight_type)?;
    let loaded = LoadedModel::from_file(&path, sha256, hf_model.origin())?;
    let base = match &source {
        ModelSource::WithAdapter { base, .. } => {
            Some(format!("{}:{weight_type:?}", base.display()))
        }
        _ => None,
    };
    Ok(LoadedModel { type_name: format!("{weight_type:?}"), base, ..loaded })
}

/// Fails unless the file starts as a GGUF file does.
fn check_magic(path: &Path) -> Result<(), Error> {
    let mut magic = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(4).read_to_end(&mut magic));
    read.map_err(Error::io("read", path))?;
    match magic.as_slice() {
        b"GGUF" => Ok(()),
        _ => Err(Error::damaged(path, "it is not a GGUF file (for a checkpoint, name its folder)")),
    }
}
