//! Hands ggml's flash attention to the kernels.

use std::collections::HashMap;

use llama_cpp_sys_2 as sys;

use super::tensor::Tensor;
use crate::local::kernels::{Attention, Heads, Kernels, Visibility};

/// The masks of one graph that have been read, each with its number of query heads to a key head.
pub(super) type Masks = HashMap<(*mut sys::ggml_tensor, usize), Visibility>;

/// Returns false, having done nothing, if the kernels cannot read the tensors.
pub(super) fn attend(kernels: Kernels, node: Tensor, masks: &mut Masks) -> bool {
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
    let [scale, max_bias, soft_cap] = [0, 1, 2].map(|at| f32::from_bits(node.op_params[at] as u32));
    let attention = Attention {
        queries: heads(queries),
        keys: heads(keys),
        values: heads(values),
        visibility,
        scale,
        soft_cap: (soft_cap != 0.0).then_some(soft_cap),
        slopes: &alibi_slopes(head_count, max_bias),
        sinks: node.source(4).map(Tensor::values),
    };
    // SAFETY: attention never works in place.
    kernels.attend(&attention, unsafe { node.output() });
    true
}

fn heads<T: Copy>(tensor: Tensor<'_>) -> Heads<'_, T> {
    let [width, _, heads, _] = tensor.shape();
    let [_, token_stride, head_stride, _] = tensor.nb.map(|bytes| bytes / size_of::<T>());
    Heads { values: tensor.values(), heads, width, token_stride, head_stride }
}

/// Gives a geometric series for a power of two of the heads, and the steps between those to the rest.
/// With no `max_bias`, every slope is 1.
fn alibi_slopes(heads: usize, max_bias: f32) -> Vec<f32> {
    let whole = 1 << heads.ilog2();
    let steps =
        |head: usize| if head < whole { head as f32 + 1.0 } else { (head - whole) as f32 + 0.5 };
    (0..heads).map(|head| libm::exp2f(-max_bias * steps(head) / whole as f32)).collect()
}
