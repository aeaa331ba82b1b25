//! Reads and sums llama.cpp's control vectors. Each is a GGUF file with a tensor `direction.LAYER`
//! for every layer that it steers.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr;

use llama_cpp_sys_2 as sys;

use super::backend;
use crate::convert::control_vector::MODEL_KEY;
use crate::{Error, Prompt, Steer};

/// A layer's index, and the values that are added to its output.
type LayerDirection = (usize, Vec<f32>);

pub(crate) struct ControlVector {
    directions: Vec<LayerDirection>,
    /// The SHA-256 of the model that the vector was extracted from. Other tools do not record it.
    pub(crate) model_sha256: Option<String>,
}

pub(crate) fn read(steer: &Steer) -> Result<ControlVector, Error> {
    backend::start()?;
    parse(&steer.vector).map_err(|problem| invalid_vector(steer, &problem))
}

/// Sums the vectors, each times its coefficient. The result has a row of `width` values for each of
/// the `layers` but the first, or is empty if there is no steering.
pub(crate) fn sum(steering: &[Steer], [layers, width]: [usize; 2]) -> Result<Vec<f32>, Error> {
    let mut sum = vec![0.0; if steering.is_empty() { 0 } else { layers.saturating_sub(1) * width }];
    for steer in steering {
        for (layer, values) in read(steer)?.directions {
            if values.len() != width || layer >= layers {
                let problem = format!(
                    "it was made for another model: it has {} values for layer {layer}, and this \
                     one has {width} in each of its {layers}",
                    values.len()
                );
                return Err(invalid_vector(steer, &problem));
            }
            let row = sum[(layer - 1) * width..].iter_mut();
            row.zip(values).for_each(|(sum, value)| *sum += steer.coefficient * value);
        }
    }
    Ok(sum)
}

/// Assigns each prompt a group number, which prompts with the same steering share.
pub(super) fn groups<'a>(prompts: impl Iterator<Item = &'a Prompt>) -> Vec<usize> {
    let mut seen: Vec<&Vec<Steer>> = Vec::new();
    let group = |prompt: &'a Prompt| {
        seen.iter().position(|steering| **steering == prompt.steering).unwrap_or_else(|| {
            seen.push(&prompt.steering);
            seen.len() - 1
        })
    };
    prompts.map(group).collect()
}

fn invalid_vector(steer: &Steer, problem: &str) -> Error {
    Error::Setting(format!("cannot steer with the vector of `{}`: {problem}", steer.name))
}

fn parse(file: &[u8]) -> Result<ControlVector, String> {
    if !file.starts_with(b"GGUF") {
        return Err("it is not a GGUF file".into());
    }
    let params = sys::gguf_init_params { no_alloc: true, ctx: ptr::null_mut() };
    // SAFETY: the library reads within the slice. Tensors are asked for by valid indices, a key is
    // read as text only if it is text, and all that is kept is copied before the header is freed.
    let (tensors, model_sha256): (Vec<_>, _) = backend::with_logged_cause(|| unsafe {
        let gguf = sys::gguf_init_from_buffer(file.as_ptr().cast(), file.len(), params);
        if gguf.is_null() {
            return Err("it is damaged");
        }
        let tensor = |index| {
            let name = CStr::from_ptr(sys::gguf_get_tensor_name(gguf, index)).to_string_lossy();
            let start = sys::gguf_get_data_offset(gguf)
                .saturating_add(sys::gguf_get_tensor_offset(gguf, index));
            let bytes =
                file.get(start..start.saturating_add(sys::gguf_get_tensor_size(gguf, index)));
            (name.into_owned(), sys::gguf_get_tensor_type(gguf, index), bytes)
        };
        let tensors = (0..sys::gguf_get_n_tensors(gguf)).map(tensor).collect();
        let key = sys::gguf_find_key(gguf, MODEL_KEY.as_ptr());
        let model_sha256 = (key >= 0 && sys::gguf_get_kv_type(gguf, key) == sys::GGUF_TYPE_STRING)
            .then(|| {
                CStr::from_ptr(sys::gguf_get_val_str(gguf, key)).to_string_lossy().into_owned()
            });
        sys::gguf_free(gguf);
        Ok((tensors, model_sha256))
    })?;
    if tensors.is_empty() {
        return Err("it has no directions".into());
    }
    let direction = |(name, kind, bytes): (String, _, Option<&[u8]>)| {
        let layer = name.strip_prefix("direction.").and_then(|number| number.parse().ok());
        let Some(layer @ 1..) = layer.filter(|_| kind == sys::GGML_TYPE_F32) else {
            return Err(format!("it is no control vector, since it has the tensor `{name}`"));
        };
        let values = bytes.ok_or("it is cut short")?.as_chunks().0.iter();
        let values: Vec<f32> = values.map(|&bytes| f32::from_le_bytes(bytes)).collect();
        match values.iter().all(|value| value.is_finite()) {
            true => Ok((layer, values)),
            false => Err("some of its values are not numbers".into()),
        }
    };
    Ok(ControlVector {
        directions: tensors.into_iter().map(direction).collect::<Result<_, _>>()?,
        model_sha256,
    })
}
