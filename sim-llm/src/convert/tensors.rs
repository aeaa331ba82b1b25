//! A checkpoint's safetensors files, mapped into memory.

use std::fs::File;
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::is_weights;
use crate::{Error, files};

pub(super) struct Weights(Vec<(PathBuf, Mmap)>);

/// A tensor as GGUF wants it.
pub(super) struct Tensor<'a> {
    pub(super) name: String,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) values: Values<'a>,
    pub(super) update: Option<Update>,
}

/// The product of two thin matrices, which is added to a stored tensor. Each lies row by row.
pub(super) struct Update {
    pub(super) rank: usize,
    pub(super) up: Vec<f32>,
    pub(super) down: Vec<f32>,
}

pub(super) enum Values<'a> {
    Stored {
        view: TensorView<'a>,
        /// The rows of one attention head, if its rotary halves must be interleaved.
        interleave: Option<usize>,
    },
    Computed(Vec<f32>),
}

impl Weights {
    pub(super) fn open(checkpoint: &Path) -> Result<Self, Error> {
        let names = files::names_in(checkpoint)?.into_iter().filter(|name| is_weights(name));
        Self::of(names.map(|name| checkpoint.join(name)))
    }

    pub(super) fn of(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self, Error> {
        let maps = paths.into_iter().map(|path| {
            #[allow(unsafe_code)]
            // SAFETY: the map is only read, and nothing here writes to a checkpoint. Another
            // program truncating it meanwhile is the risk that every model loader takes.
            let map = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) });
            let map = map.map_err(Error::io("read", &path))?;
            Ok((path, map))
        });
        maps.collect::<Result<_, _>>().map(Self)
    }

    /// Every tensor, sorted by name.
    pub(super) fn views(&self) -> Result<Vec<(String, TensorView<'_>)>, Error> {
        let mut views = Vec::new();
        for (path, map) in &self.0 {
            let file = SafeTensors::deserialize(map).map_err(|error| {
                Error::damaged(
                    path,
                    format!("it is cut short, or not a safetensors file ({error}); delete it and fetch it again"),
                )
            })?;
            // Older BERTs store the numbers from 0 upwards beside their weights.
            for (name, view) in
                file.tensors().into_iter().filter(|it| !it.0.ends_with("position_ids"))
            {
                if !matches!(view.dtype(), Dtype::F32 | Dtype::F16 | Dtype::BF16) {
                    let problem = format!("`{name}` is stored as {:?}", view.dtype());
                    return Err(Error::unsupported(path, problem));
                }
                views.push((name, view));
            }
        }
        views.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(views)
    }
}

impl Tensor<'_> {
    pub(super) fn row(&self, row: usize) -> Vec<f32> {
        let (view, interleave) = match &self.values {
            Values::Stored { view, interleave } => (view, interleave),
            Values::Computed(values) => {
                return values[row * self.columns..][..self.columns].to_vec();
            }
        };
        // transformers rotates dimension i with i + half; llama.cpp rotates neighbours.
        let row = interleave.map_or(row, |head| {
            let within = row % head;
            row - within + within / 2 + within % 2 * head / 2
        });
        let size = view.data().len() / self.rows;
        let mut values = numbers(view.dtype(), &view.data()[row * size..][..size]);
        if let Some(Update { rank, up, down }) = &self.update {
            for (factor, terms) in up[row * rank..][..*rank].iter().zip(down.chunks(self.columns)) {
                values.iter_mut().zip(terms).for_each(|(value, term)| *value += factor * term);
            }
        }
        values
    }
}

pub(super) fn numbers(kind: Dtype, bytes: &[u8]) -> Vec<f32> {
    let halves = bytes.as_chunks().0.iter();
    match kind {
        Dtype::BF16 => halves.map(|&pair| bf16::from_le_bytes(pair).to_f32()).collect(),
        Dtype::F16 => halves.map(|&pair| f16::from_le_bytes(pair).to_f32()).collect(),
        _ => bytes.as_chunks().0.iter().map(|&four| f32::from_le_bytes(four)).collect(),
    }
}
