//! Reads a model's tensors from its safetensors files, a row at a time.

use std::fs::File;
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::inputs::is_weights;
use crate::{Error, files};

/// Safetensors files that are mapped into memory, each with its path.
pub(super) struct SafetensorsFiles(Vec<(PathBuf, Mmap)>);

/// A tensor with the name and layout that GGUF needs.
pub(super) struct GgufTensor<'a> {
    pub(super) name: String,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) values: TensorValues<'a>,
    pub(super) update: Option<LoraUpdate>,
}

/// The product of two low-rank matrices, which is added to a stored tensor. Both are row-major.
pub(super) struct LoraUpdate {
    pub(super) rank: usize,
    pub(super) up: Vec<f32>,
    pub(super) down: Vec<f32>,
}

pub(super) enum TensorValues<'a> {
    Stored {
        view: TensorView<'a>,
        /// The number of rows in an attention head, if its rotary halves must be interleaved.
        interleave: Option<usize>,
    },
    Computed(Vec<f32>),
}

impl SafetensorsFiles {
    pub(super) fn open(folder: &Path) -> Result<Self, Error> {
        let names = files::names_in(folder)?.into_iter().filter(|name| is_weights(name));
        Self::from_paths(names.map(|name| folder.join(name)))
    }

    pub(super) fn from_paths(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self, Error> {
        let maps = paths.into_iter().map(|path| {
            #[allow(unsafe_code)]
            // SAFETY: the map is only read, and nothing here writes to these files. Another program
            // could truncate one meanwhile, which is a risk that every model loader takes.
            let map = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) });
            let map = map.map_err(Error::io("read", &path))?;
            Ok((path, map))
        });
        maps.collect::<Result<_, _>>().map(Self)
    }

    /// Lists every tensor, sorted by name.
    pub(super) fn views(&self) -> Result<Vec<(String, TensorView<'_>)>, Error> {
        let mut views = Vec::new();
        for (path, map) in &self.0 {
            let file = SafeTensors::deserialize(map).map_err(|error| {
                Error::damaged(
                    path,
                    format!("it is cut short, or not a safetensors file ({error}); delete it and fetch it again"),
                )
            })?;
            // Older BERTs store a tensor of position ids, which are not weights.
            for (name, view) in
                file.tensors().into_iter().filter(|(name, _)| !name.ends_with("position_ids"))
            {
                if !matches!(view.dtype(), Dtype::F32 | Dtype::F16 | Dtype::BF16) {
                    let problem = format!("`{name}` is stored as {:?}", view.dtype());
                    return Err(Error::unsupported(path, problem));
                }
                views.push((name, view));
            }
        }
        views.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(views)
    }
}

impl GgufTensor<'_> {
    /// Returns one row as floats, in GGUF's order and with any update added.
    pub(super) fn row(&self, row: usize) -> Vec<f32> {
        let (view, interleave) = match &self.values {
            TensorValues::Stored { view, interleave } => (view, interleave),
            TensorValues::Computed(values) => {
                return values[row * self.columns..][..self.columns].to_vec();
            }
        };
        // transformers rotates dimension i with i + half; llama.cpp rotates neighbours.
        let row = interleave.map_or(row, |head| {
            let within = row % head;
            row - within + within / 2 + within % 2 * head / 2
        });
        let size = view.data().len() / self.rows;
        let mut values = to_floats(view.dtype(), &view.data()[row * size..][..size]);
        if let Some(LoraUpdate { rank, up, down }) = &self.update {
            for (factor, terms) in up[row * rank..][..*rank].iter().zip(down.chunks(self.columns)) {
                values.iter_mut().zip(terms).for_each(|(value, term)| *value += factor * term);
            }
        }
        values
    }
}

pub(super) fn to_floats(kind: Dtype, bytes: &[u8]) -> Vec<f32> {
    let halves = bytes.as_chunks().0.iter();
    match kind {
        Dtype::BF16 => halves.map(|&pair| bf16::from_le_bytes(pair).to_f32()).collect(),
        Dtype::F16 => halves.map(|&pair| f16::from_le_bytes(pair).to_f32()).collect(),
        _ => bytes.as_chunks().0.iter().map(|&four| f32::from_le_bytes(four)).collect(),
    }
}
