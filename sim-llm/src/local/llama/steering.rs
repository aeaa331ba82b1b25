//! llama.cpp's control vectors: GGUF files with a tensor `direction.LAYER` for each layer that they push.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr;

use llama_cpp_sys_2 as sys;

use super::backend;
use crate::{Error, Steer};

/// The key under which a vector names its model.
pub(crate) const MODEL_KEY: &CStr = c"populace.model_sha256";

/// A layer, and what is added to its output.
type Push = (usize, Vec<f32>);

pub(crate) struct Vector {
    pushes: Vec<Push>,
    /// The SHA-256 of the model that it was found in. Other tools' files do not say.
    pub(crate) model: Option<String>,
}

pub(crate) fn read(steer: &Steer) -> Result<Vector, Error> {
    backend::start()?;
    parse(&steer.vector).map_err(|problem| refusal(steer, &problem))
}

/// The sum of all the steering: a row of `width` for each of a model's `layers` but the first.
pub(crate) fn sum(steering: &[Steer], [layers, width]: [usize; 2]) -> Result<Vec<f32>, Error> {
    let mut sum = vec![0.0; if steering.is_empty() { 0 } else { layers.saturating_sub(1) * width }];
    for steer in steering {
        for (layer, values) in read(steer)?.pushes {
            if values.len() != width || layer >= layers {
                let problem = format!(
                    "it was made for another model: it has {} values for layer {layer}, and this \
                     one has {width} in each of its {layers}",
                    values.len()
                );
                return Err(refusal(steer, &problem));
            }
            let row = sum[(layer - 1) * width..].iter_mut();
            row.zip(values).for_each(|(sum, value)| *sum += steer.coefficient * value);
        }
    }
    Ok(sum)
}

fn refusal(steer: &Steer, problem: &str) -> Error {
    Error::Setting(format!("cannot steer with the vector of `{}`: {problem}", steer.name))
}

fn parse(file: &[u8]) -> Result<Vector, String> {
    if !file.starts_with(b"GGUF") {
        return Err("it is not a GGUF file".into());
    }
    let params = sys::gguf_init_params { no_alloc: true, ctx: ptr::null_mut() };
    // SAFETY: it reads within the slice. Tensors are asked for by their places, a key is read as text
    // only if it is text, and all that is kept is copied before the header is freed.
    let (tensors, model): (Vec<_>, _) = backend::explained(|| unsafe {
        let gguf = sys::gguf_init_from_buffer(file.as_ptr().cast(), file.len(), params);
        if gguf.is_null() {
            return Err("it is damaged");
        }
        let tensor = |at| {
            let name = CStr::from_ptr(sys::gguf_get_tensor_name(gguf, at)).to_string_lossy();
            let start = sys::gguf_get_data_offset(gguf)
                .saturating_add(sys::gguf_get_tensor_offset(gguf, at));
            let bytes = file.get(start..start.saturating_add(sys::gguf_get_tensor_size(gguf, at)));
            (name.into_owned(), sys::gguf_get_tensor_type(gguf, at), bytes)
        };
        let tensors = (0..sys::gguf_get_n_tensors(gguf)).map(tensor).collect();
        let key = sys::gguf_find_key(gguf, MODEL_KEY.as_ptr());
        let model =
            (key >= 0 && sys::gguf_get_kv_type(gguf, key) == sys::GGUF_TYPE_STRING).then(|| {
                CStr::from_ptr(sys::gguf_get_val_str(gguf, key)).to_string_lossy().into_owned()
            });
        sys::gguf_free(gguf);
        Ok((tensors, model))
    })?;
    if tensors.is_empty() {
        return Err("it has no directions".into());
    }
    let push = |(name, kind, bytes): (String, _, Option<&[u8]>)| {
        let layer = name.strip_prefix("direction.").and_then(|it| it.parse().ok());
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
    Ok(Vector { pushes: tensors.into_iter().map(push).collect::<Result<_, _>>()?, model })
}
