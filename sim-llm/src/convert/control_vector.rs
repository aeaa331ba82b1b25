//! Writes a control vector, which steers a model, as a GGUF file in llama.cpp's format.

use std::ffi::CStr;

use super::gguf::{ALIGNMENT, GgufHeader};
use super::metadata::GgufValue;
use super::tensors::{GgufTensor, TensorValues};
use super::weight_type::WeightType;
use crate::{Error, ModelInfo};

/// The metadata key under which a vector records the SHA-256 of its model.
pub(crate) const MODEL_KEY: &CStr = c"populace.model_sha256";

pub(crate) fn encode(model: &ModelInfo, layer: usize, direction: &[f32]) -> Result<Vec<u8>, Error> {
    let metadata = [
        ("general.architecture", GgufValue::Text("controlvector".into())),
        ("controlvector.layer_count", GgufValue::U32(1)),
        (&MODEL_KEY.to_string_lossy(), GgufValue::Text(model.sha256.clone())),
    ];
    let tensor = GgufTensor {
        name: format!("direction.{layer}"),
        rows: 1,
        columns: direction.len(),
        values: TensorValues::Computed(direction.into()),
        update: None,
    };
    let metadata = metadata.map(|(key, value)| (key.into(), value)).into();
    let header = GgufHeader::new(&metadata, &[tensor], WeightType::F16);
    let mut file = header.map_err(|error| Error::Backend(error.to_string()))?.bytes();
    file.extend(direction.iter().flat_map(|value| value.to_le_bytes()));
    file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
    Ok(file)
}
