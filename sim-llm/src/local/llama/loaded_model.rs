//! From a model's name to its loaded weights.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_sys_2 as sys;
use sha2::{Digest, Sha256};

use super::tokenizer::Tokenizer;
use super::{backend, context, type_choice};
use crate::convert::Checkpoint;
use crate::source::{self, Source};
use crate::{EarlierModel, Error, Progress, files};

/// Those that are neither BPE nor SentencePiece.
const OTHER_TOKENIZERS: [&str; 7] = ["none", "no_vocab", "test", "bert", "t5", "rwkv", "plamo2"];

pub(super) struct Weights {
    pub(super) model: Arc<LlamaModel>,
    /// The SHA-256 of the GGUF file.
    pub(super) sha256: String,
    /// The name of the weights' type, such as `Q8_0`.
    pub(super) type_name: String,
    /// The file or folder that errors should name.
    pub(super) origin: PathBuf,
}

impl Weights {
    pub(super) fn open(
        reference: &str,
        earlier: &[EarlierModel],
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let source = source::locate(reference, progress)?;
        let (checkpoint, named) = match &source {
            Source::Gguf(path) => {
                check_magic(path)?;
                return Self::load(
                    path,
                    files::hash_all(Sha256::new(), &source::shards(path)?)?,
                    path,
                );
            }
            Source::Checkpoint(folder, named) => (Checkpoint::new(folder, None, progress)?, named),
            Source::Adapted([adapter, base], named) => {
                (Checkpoint::new(base, Some(adapter), progress)?, named)
            }
        };
        let weight_type = match *named {
            Some(named) => named,
            None => type_choice::choose(&checkpoint, earlier, progress)?,
        };
        let (path, sha256) = checkpoint.converted(weight_type)?;
        let weights = Self::load(&path, sha256, checkpoint.origin())?;
        Ok(Self { type_name: format!("{weight_type:?}"), ..weights })
    }

    pub(super) fn load(path: &Path, sha256: String, origin: &Path) -> Result<Self, Error> {
        let library = &backend::start()?.library;
        let load = || LlamaModel::load_from_file(library, path, &LlamaModelParams::default());
        let model = backend::explained(load).map_err(|problem| Error::damaged(origin, problem))?;
        Ok(Self {
            type_name: type_name(&model),
            model: Arc::new(model),
            sha256,
            origin: origin.into(),
        })
    }

    /// Fails unless the model continues text.
    pub(super) fn tokenizer(&self) -> Result<Tokenizer, Error> {
        let is_causal = self.model.meta_val_str("general.architecture").is_ok_and(|name| {
            self.model.meta_val_str(&format!("{name}.attention.causal")).as_deref() != Ok("false")
        });
        if !is_causal || OTHER_TOKENIZERS.contains(&&*self.tokenizer_name()) {
            return Err(Error::damaged(&self.origin, "it is not a model that continues text"));
        }
        Tokenizer::new(&self.model).map_err(|problem| Error::damaged(&self.origin, problem))
    }

    /// The library's own `vocab_type` panics on all but two kinds.
    pub(super) fn tokenizer_name(&self) -> String {
        self.model.meta_val_str("tokenizer.ggml.model").unwrap_or_default()
    }
}

/// Gives llama.cpp's name for the file's type, in the form that files are named with.
fn type_name(model: &LlamaModel) -> String {
    // SAFETY: the model is alive, and the name is a static C string.
    let name = unsafe {
        let kind = sys::llama_model_ftype(context::raw_model(model)) & !sys::LLAMA_FTYPE_GUESSED;
        CStr::from_ptr(sys::llama_ftype_name(kind)).to_string_lossy()
    };
    let name = name.replace(" - Small", "_S").replace(" - Medium", "_M").replace(" - Large", "_L");
    name.trim_start_matches("all ").split(' ').next().unwrap_or_default().into()
}

fn check_magic(path: &Path) -> Result<(), Error> {
    let mut magic = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(4).read_to_end(&mut magic));
    read.map_err(Error::io("read", path))?;
    match magic.as_slice() {
        b"GGUF" => Ok(()),
        _ => Err(Error::damaged(path, "it is not a GGUF file (for a checkpoint, name its folder)")),
    }
}
