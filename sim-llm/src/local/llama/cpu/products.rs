//! Hands ggml's matrix products to the kernels. Each function does nothing and returns false if the
//! kernels cannot read the tensors.

use llama_cpp_sys_2 as sys;

use super::tensor::GraphTensor;
use crate::local::kernels::{Kernels, WeightEncoding, WeightMatrix};

/// llama.cpp's name for the logits. Rounding their inputs to 8 bits would add as much error as
/// rounding those of all the layers together.
const LOGITS: &[u8] = b"result_output";

pub(super) fn multiply(kernels: Kernels, node: GraphTensor) -> bool {
    let Some(weights) = node.source(0) else { return false };
    let Some(inputs) = node.source(1) else { return false };
    let [rows, tokens, batches, outer] = node.shape();
    let is_plain = node.op_params[1] == sys::GGML_HINT_NONE as i32;
    is_plain
        && with_matrices(weights, inputs, |matrix| {
            // SAFETY: a product never works in place.
            let mut outputs: Vec<_> = unsafe { node.output() }.chunks_mut(rows).collect();
            let indices_of = |position: usize| {
                [position % tokens, position / tokens % batches, position / tokens / batches]
            };
            let inputs: Vec<_> =
                (0..outputs.len()).map(|position| inputs.row(indices_of(position))).collect();
            // Each matrix is used for this many consecutive batches.
            let repeats = batches / weights.shape()[2];
            let size = tokens * repeats;
            for (index, (inputs, outputs)) in
                inputs.chunks(size).zip(outputs.chunks_mut(size)).enumerate()
            {
                let [_, i2, i3] = indices_of(index * size);
                let matrix = matrix(i2 / repeats, i3 / (outer / weights.shape()[3]));
                match node.name() {
                    LOGITS => kernels.multiply_with_16_bit_inputs(&matrix, inputs, outputs),
                    _ => kernels.multiply(&matrix, inputs, outputs),
                }
            }
        })
}

/// Multiplies each token by the experts' matrices that were picked for it.
pub(super) fn multiply_by_experts(kernels: Kernels, node: GraphTensor) -> bool {
    let [Some(weights), Some(inputs), Some(picks)] = [0, 1, 2].map(|index| node.source(index))
    else {
        return false;
    };
    let [rows, slots, ..] = node.shape();
    picks.has_rows_of(sys::GGML_TYPE_I32)
        && with_matrices(weights, inputs, |matrix| {
            let mut experts: Vec<(Vec<_>, Vec<_>)> = Vec::new();
            experts.resize_with(weights.shape()[2], Default::default);
            // SAFETY: a product never works in place.
            for (position, output) in unsafe { node.output() }.chunks_mut(rows).enumerate() {
                let token = position / slots;
                let slot = position % slots;
                let (expert_inputs, expert_outputs) =
                    &mut experts[picks.row::<i32>([token, 0, 0])[slot] as usize];
                expert_inputs.push(inputs.row([slot % inputs.shape()[1], token, 0]));
                expert_outputs.push(output);
            }
            for (expert, (inputs, outputs)) in experts.iter_mut().enumerate() {
                kernels.multiply(&matrix(expert, 0), inputs, outputs);
            }
        })
}

/// Calls `work` with a function that returns the matrix at given indices of the weights' outer two
/// dimensions.
fn with_matrices(
    weights: GraphTensor,
    inputs: GraphTensor,
    work: impl for<'a> FnOnce(&'a dyn Fn(usize, usize) -> WeightMatrix<'a>),
) -> bool {
    let [columns, rows, ..] = weights.shape();
    // SAFETY: these look up constants of a type that ggml has accepted.
    let (to_float, row_bytes) = unsafe {
        let traits = &*sys::ggml_get_type_traits(weights.type_);
        (traits.to_float, sys::ggml_row_size(weights.type_, columns as i64))
    };
    let to_floats = to_float.map(|to_float| {
        // SAFETY: the kernels pass one whole row, and room for its values.
        move |row: &[u8], values: &mut [f32]| unsafe {
            to_float(row.as_ptr().cast(), values.as_mut_ptr(), values.len() as i64);
        }
    });
    let encoding = match (weights.type_, &to_floats) {
        (sys::GGML_TYPE_F32, _) => WeightEncoding::F32,
        (sys::GGML_TYPE_F16, _) => WeightEncoding::F16,
        (sys::GGML_TYPE_BF16, _) => WeightEncoding::Bf16,
        (sys::GGML_TYPE_Q8_0, _) => WeightEncoding::Q8_0,
        (sys::GGML_TYPE_Q5_0, _) => WeightEncoding::Q5_0,
        (sys::GGML_TYPE_Q4_0, _) => WeightEncoding::Q4_0,
        (sys::GGML_TYPE_Q6_K, _) => WeightEncoding::Q6K,
        (sys::GGML_TYPE_Q5_K, _) => WeightEncoding::Q5K,
        (sys::GGML_TYPE_Q4_K, _) => WeightEncoding::Q4K,
        (_, Some(to_floats)) => WeightEncoding::Other(to_floats),
        (_, None) => return false,
    };
    if columns == 0
        || !weights.has_rows_of(weights.type_)
        || !inputs.has_rows_of(sys::GGML_TYPE_F32)
    {
        return false;
    }
    work(&|i2, i3| {
        let bytes = &weights.values()[i2 * weights.nb[2] + i3 * weights.nb[3]..];
        WeightMatrix { encoding, bytes, rows, columns, row_bytes, stride: weights.nb[1] }
    });
    true
}
