//! Hands ggml's matrix products to the kernels. Each function returns false, having done nothing, if
//! they cannot read the tensors.

use llama_cpp_sys_2 as sys;

use super::tensor::Tensor;
use crate::local::kernels::{Encoding, Kernels, Matrix};

/// llama.cpp's name for the logits. Rounding their inputs to 8 bits would add as much error as
/// rounding those of all the layers together.
const LOGITS: &[u8] = b"result_output";

pub(super) fn multiply(kernels: Kernels, node: Tensor) -> bool {
    let (Some(weights), Some(inputs)) = (node.source(0), node.source(1)) else { return false };
    let [rows, tokens, batches, outer] = node.shape();
    let is_plain = node.op_params[1] == sys::GGML_HINT_NONE as i32;
    is_plain
        && with_matrices(weights, inputs, |matrix| {
            // SAFETY: a product never works in place.
            let mut outputs: Vec<_> = unsafe { node.output() }.chunks_mut(rows).collect();
            let place = |at: usize| [at % tokens, at / tokens % batches, at / tokens / batches];
            let inputs: Vec<_> = (0..outputs.len()).map(|at| inputs.row(place(at))).collect();
            // Each matrix serves this many batches in a row.
            let repeats = batches / weights.shape()[2];
            let size = tokens * repeats;
            for (index, (inputs, outputs)) in
                inputs.chunks(size).zip(outputs.chunks_mut(size)).enumerate()
            {
                let [_, i2, i3] = place(index * size);
                let matrix = matrix(i2 / repeats, i3 / (outer / weights.shape()[3]));
                match node.name() {
                    LOGITS => kernels.multiply_with_16_bit_inputs(&matrix, inputs, outputs),
                    _ => kernels.multiply(&matrix, inputs, outputs),
                }
            }
        })
}

/// Multiplies each token by the experts' matrices that were picked for it.
pub(super) fn multiply_by_experts(kernels: Kernels, node: Tensor) -> bool {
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
            for (at, output) in unsafe { node.output() }.chunks_mut(rows).enumerate() {
                let (token, slot) = (at / slots, at % slots);
                let expert = &mut experts[picks.row::<i32>([token, 0, 0])[slot] as usize];
                expert.0.push(inputs.row([slot % inputs.shape()[1], token, 0]));
                expert.1.push(output);
            }
            for (expert, (inputs, outputs)) in experts.iter_mut().enumerate() {
                kernels.multiply(&matrix(expert, 0), inputs, outputs);
            }
        })
}

/// Gives `work` the matrix at each place in the weights' outer two dimensions.
fn with_matrices(
    weights: Tensor,
    inputs: Tensor,
    work: impl for<'a> FnOnce(&'a dyn Fn(usize, usize) -> Matrix<'a>),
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
        (sys::GGML_TYPE_F32, _) => Encoding::F32,
        (sys::GGML_TYPE_F16, _) => Encoding::F16,
        (sys::GGML_TYPE_BF16, _) => Encoding::Bf16,
        (sys::GGML_TYPE_Q8_0, _) => Encoding::Q8_0,
        (sys::GGML_TYPE_Q5_0, _) => Encoding::Q5_0,
        (sys::GGML_TYPE_Q4_0, _) => Encoding::Q4_0,
        (sys::GGML_TYPE_Q6_K, _) => Encoding::Q6K,
        (sys::GGML_TYPE_Q5_K, _) => Encoding::Q5K,
        (sys::GGML_TYPE_Q4_K, _) => Encoding::Q4K,
        (_, Some(to_floats)) => Encoding::Other(to_floats),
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
        Matrix { encoding, bytes, rows, columns, row_bytes, stride: weights.nb[1] }
    });
    true
}
