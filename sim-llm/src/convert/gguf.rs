//! Writes a GGUF file with ggml's own header writer and quantizer, a row at a time.

#![allow(unsafe_code)]

use std::ffi::{CString, NulError};
use std::path::Path;
use std::ptr;

use llama_cpp_sys_2 as sys;
use rayon::prelude::*;

use super::architecture::is_vocabulary_tensor;
use super::bert::is_added_tensor;
use super::metadata::{GgufMetadata, GgufValue};
use super::tensors::GgufTensor;
use super::weight_type::WeightType;
use crate::{Error, Progress};

// These are `GGUF_DEFAULT_ALIGNMENT` and `GGML_QNT_VERSION`, macros that the bindings leave out.
pub(super) const ALIGNMENT: usize = 32;
const QUANTIZATION_VERSION: u32 = 2;

/// The number of values in a Q8_0 or Q4_0 block. A row must be whole blocks.
const QUANTIZATION_BLOCK: usize = 32;

/// Passes the file's bytes to `out` in order. Progress reports name the `task`, and errors name the
/// model's `folder`.
pub(super) fn write(
    out: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
    metadata: &GgufMetadata,
    tensors: &[GgufTensor<'_>],
    weight_type: WeightType,
    task: &str,
    folder: &Path,
    progress: &dyn Progress,
) -> Result<(), Error> {
    let header = GgufHeader::new(metadata, tensors, weight_type)
        .map_err(|_| Error::damaged(folder, "its tokenizer holds a NUL character"))?;
    out(&header.bytes())?;
    let size = |tensor: &GgufTensor| {
        tensor.rows * row_size(stored_type(tensor, weight_type), tensor.columns)
    };
    let total = tensors.iter().map(size).sum::<usize>() as u64;
    let mut done = 0;
    for tensor in tensors {
        let kind = stored_type(tensor, weight_type);
        let rows = (0..tensor.rows).into_par_iter().map(|row| quantize(&tensor.row(row), kind));
        rows.collect::<Vec<_>>().iter().try_for_each(|row| out(row))?;
        let size = size(tensor);
        out(&vec![0; size.next_multiple_of(ALIGNMENT) - size])?;
        done += size as u64;
        progress.bytes(task, done, total);
        if progress.cancelled() {
            return Err(Error::Cancelled);
        }
    }
    Ok(())
}

/// Picks the type that one tensor is stored in, which may be more exact than `weight_type`.
fn stored_type(tensor: &GgufTensor<'_>, weight_type: WeightType) -> sys::ggml_type {
    match weight_type {
        _ if tensor.rows == 1 || is_added_tensor(&tensor.name) => sys::GGML_TYPE_F32,
        WeightType::BF16 => sys::GGML_TYPE_BF16,
        _ if !tensor.columns.is_multiple_of(QUANTIZATION_BLOCK) => sys::GGML_TYPE_F16,
        WeightType::F16 => sys::GGML_TYPE_F16,
        WeightType::Q4_0 if !is_vocabulary_tensor(&tensor.name) => sys::GGML_TYPE_Q4_0,
        WeightType::Q4_0 | WeightType::Q8_0 => sys::GGML_TYPE_Q8_0,
    }
}

fn row_size(kind: sys::ggml_type, columns: usize) -> usize {
    // SAFETY: this is plain arithmetic, and `stored_type` only picks a type whose blocks divide the
    // row.
    unsafe { sys::ggml_row_size(kind, columns as i64) }
}

fn quantize(row: &[f32], kind: sys::ggml_type) -> Vec<u8> {
    let size = row_size(kind, row.len());
    // Blocks hold 16- and 32-bit numbers, so the buffer is aligned for them.
    let mut words = vec![0u32; size.div_ceil(4)];
    let from = row.as_ptr();
    let to = words.as_mut_ptr().cast();
    // SAFETY: ggml reads one row of `row.len()` values and writes `size` bytes. None of these types
    // needs an importance matrix.
    unsafe { sys::ggml_quantize_chunk(kind, from, to, 0, 1, row.len() as i64, ptr::null()) };
    let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    bytes.truncate(size);
    bytes
}

/// A GGUF file's metadata and its list of tensors.
pub(super) struct GgufHeader {
    gguf: *mut sys::gguf_context,
    /// A context that describes the tensors and holds none of their data.
    shapes: *mut sys::ggml_context,
}

impl GgufHeader {
    pub(super) fn new(
        metadata: &GgufMetadata,
        tensors: &[GgufTensor<'_>],
        weight_type: WeightType,
    ) -> Result<Self, NulError> {
        // SAFETY: both contexts are new, and are freed once, on drop.
        let mut header = unsafe {
            let mem_size = (tensors.len() + 1) * sys::ggml_tensor_overhead();
            let params =
                sys::ggml_init_params { mem_size, mem_buffer: ptr::null_mut(), no_alloc: true };
            Self { gguf: sys::gguf_init_empty(), shapes: sys::ggml_init(params) }
        };
        header.set("general.quantization_version", &GgufValue::U32(QUANTIZATION_VERSION))?;
        for (key, value) in metadata {
            header.set(key, value)?;
        }
        for tensor in tensors {
            let name = CString::new(tensor.name.as_str())?;
            let columns = tensor.columns as i64;
            let rows = tensor.rows as i64;
            let kind = stored_type(tensor, weight_type);
            // SAFETY: `shapes` has room for every tensor, names are distinct, and both calls copy.
            unsafe {
                let shape = sys::ggml_new_tensor_2d(header.shapes, kind, columns, rows);
                sys::gguf_add_tensor(header.gguf, sys::ggml_set_name(shape, name.as_ptr()));
            }
        }
        Ok(header)
    }

    fn set(&mut self, key: &str, value: &GgufValue) -> Result<(), NulError> {
        let owned_key = CString::new(key)?;
        let gguf = self.gguf;
        let key = owned_key.as_ptr();
        // SAFETY: every pointer outlives its call, lengths are the slices' own, and gguf copies.
        unsafe {
            match value {
                GgufValue::Bool(value) => sys::gguf_set_val_bool(gguf, key, *value),
                GgufValue::U32(value) => sys::gguf_set_val_u32(gguf, key, *value),
                GgufValue::F32(value) => sys::gguf_set_val_f32(gguf, key, *value),
                GgufValue::Text(text) => {
                    sys::gguf_set_val_str(gguf, key, CString::new(&**text)?.as_ptr())
                }
                GgufValue::I32s(list) => {
                    sys::gguf_set_arr_data(
                        gguf,
                        key,
                        sys::GGUF_TYPE_INT32,
                        list.as_ptr().cast(),
                        list.len(),
                    );
                }
                GgufValue::F32s(list) => {
                    sys::gguf_set_arr_data(
                        gguf,
                        key,
                        sys::GGUF_TYPE_FLOAT32,
                        list.as_ptr().cast(),
                        list.len(),
                    );
                }
                GgufValue::Texts(texts) => {
                    let texts: Vec<_> =
                        texts.iter().map(|text| CString::new(&**text)).collect::<Result<_, _>>()?;
                    let mut pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
                    sys::gguf_set_arr_str(gguf, key, pointers.as_mut_ptr(), pointers.len());
                }
            }
        }
        Ok(())
    }

    /// Returns everything before the first tensor's data, including the padding.
    pub(super) fn bytes(&self) -> Vec<u8> {
        // SAFETY: the buffer has the size that gguf asks for.
        unsafe {
            let mut bytes = vec![0u8; sys::gguf_get_meta_size(self.gguf)];
            sys::gguf_get_meta_data(self.gguf, bytes.as_mut_ptr().cast());
            bytes
        }
    }
}

impl Drop for GgufHeader {
    fn drop(&mut self) {
        // SAFETY: `new` made both, and nothing else frees them.
        unsafe {
            sys::gguf_free(self.gguf);
            sys::ggml_free(self.shapes);
        }
    }
}
