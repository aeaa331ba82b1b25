//! Hands ggml's flash attention to the kernels.

use std::collections::HashMap;

use llama_cpp_sys_2 as sys;

use super::tensor::GraphTensor;
use crate::local::kernels::{AttentionInputs, HeadVectors, Kernels, MaskVisibility};

/// The masks that have been read in one graph, keyed by their tensor and by the number of query
/// heads for each key head.
pub(super) type MaskCache = HashMap<(*mut sys::ggml_tensor, usize), MaskVisibility>;

/// Computes a flash attention node. It does nothing and returns false if the kernels cannot read
/// the tensors.
pub(super) fn attend(kernels: Kernels, node: GraphTensor, masks: &mut MaskCache) -> bool {
    let [Some(queries), Some(keys), Some(values), Some(mask)] =
        [0, 1, 2, 3].map(|index| node.source(index))
    else {
        return false;
    };
    let [_, tokens, head_count, streams] = queries.shape();
    let is_readable = queries.has_rows_of(sys::GGML_TYPE_F32)
        && [keys, values, mask].iter().all(|tensor| tensor.has_rows_of(sys::GGML_TYPE_F16))
        && keys.shape()[2] == values.shape()[2]
        && (streams, mask.shape()[2]) == (1, 1);
    if !is_readable {
        return false;
    }
    let group = head_count / keys.shape()[2];
    let visibility = masks.entry((mask.raw(), group)).or_insert_with(|| {
        let rows: Vec<_> = (0..tokens).map(|token| mask.row([token, 0, 0])).collect();
        kernels.visibility(&rows, group)
    });
    let [scale, max_bias, soft_cap] =
        [0, 1, 2].map(|index| f32::from_bits(node.op_params[index] as u32));
    let attention = AttentionInputs {
        queries: heads(queries),
        keys: heads(keys),
        values: heads(values),
        visibility,
        scale,
        soft_cap: (soft_cap != 0.0).then_some(soft_cap),
        slopes: &alibi_slopes(head_count, max_bias),
        sinks: node.source(4).map(GraphTensor::values),
    };
    // SAFETY: attention never works in place.
    kernels.attend(&attention, unsafe { node.output() });
    true
}

fn heads<T: Copy>(tensor: GraphTensor<'_>) -> HeadVectors<'_, T> {
    let [width, _, heads, _] = tensor.shape();
    let [_, token_stride, head_stride, _] = tensor.nb.map(|bytes| bytes / size_of::<T>());
    HeadVectors { values: tensor.values(), heads, width, token_stride, head_stride }
}

/// Computes each head's ALiBi slope. The largest power of two of the heads get a geometric series,
/// and the rest get the steps in between. If `max_bias` is zero, every slope is 1.
fn alibi_slopes(heads: usize, max_bias: f32) -> Vec<f32> {
    let power_of_two = 1 << heads.ilog2();
    let steps = |head: usize| {
        if head < power_of_two { head as f32 + 1.0 } else { (head - power_of_two) as f32 + 0.5 }
    };
    (0..heads).map(|head| libm::exp2f(-max_bias * steps(head) / power_of_two as f32)).collect()
}
