//! Runs the operations that have no kernel of ours, using ggml's own code.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use llama_cpp_sys_2 as sys;
use rayon::prelude::*;

use super::tensor::GraphTensor;

/// The fewest elements that make a separate task worthwhile.
const TASK_ELEMENTS: usize = 1 << 14;
/// The fewest elements that make starting ggml's threads worthwhile.
const THREAD_ELEMENTS: usize = 1 << 16;
/// The number of floats that ggml may leave between two tasks' rows of working memory.
const ROW_PADDING: usize = 64;

/// Mirrors `ggml_compute_params`, in ggml-cpu-impl.h.
#[repr(C)]
struct ComputeParams {
    index: c_int,
    count: c_int,
    work_size: usize,
    work_data: *mut c_void,
    threadpool: *mut c_void,
    use_reference: bool,
}

type ForwardFn = unsafe extern "C" fn(*const ComputeParams, *mut sys::ggml_tensor);

macro_rules! by_rows {
    ($($op:ident => $function:ident,)*) => {
        unsafe extern "C" {
            $(fn $function(params: *const ComputeParams, node: *mut sys::ggml_tensor);)*
        }

        /// Finds ggml's function for an operation that treats every token alike, waits at no
        /// barrier, and needs at most a row of working memory.
        fn by_rows(op: sys::ggml_op) -> Option<ForwardFn> {
            match op {
                $(sys::$op => Some($function),)*
                _ => None,
            }
        }
    };
}

by_rows! {
    GGML_OP_ADD => ggml_compute_forward_add,
    GGML_OP_ADD_ID => ggml_compute_forward_add_id,
    GGML_OP_ARGSORT => ggml_compute_forward_argsort,
    GGML_OP_CLAMP => ggml_compute_forward_clamp,
    GGML_OP_CONCAT => ggml_compute_forward_concat,
    GGML_OP_CONT => ggml_compute_forward_cont,
    GGML_OP_CPY => ggml_compute_forward_cpy,
    GGML_OP_DIV => ggml_compute_forward_div,
    GGML_OP_GET_ROWS => ggml_compute_forward_get_rows,
    GGML_OP_GLU => ggml_compute_forward_glu,
    GGML_OP_L2_NORM => ggml_compute_forward_l2_norm,
    GGML_OP_MUL => ggml_compute_forward_mul,
    GGML_OP_NORM => ggml_compute_forward_norm,
    GGML_OP_RMS_NORM => ggml_compute_forward_rms_norm,
    GGML_OP_ROPE => ggml_compute_forward_rope,
    GGML_OP_SCALE => ggml_compute_forward_scale,
    GGML_OP_SET_ROWS => ggml_compute_forward_set_rows,
    GGML_OP_SOFT_MAX => ggml_compute_forward_soft_max,
    GGML_OP_SQR => ggml_compute_forward_sqr,
    GGML_OP_SSM_CONV => ggml_compute_forward_ssm_conv,
    GGML_OP_SSM_SCAN => ggml_compute_forward_ssm_scan,
    GGML_OP_SUM_ROWS => ggml_compute_forward_sum_rows,
    GGML_OP_UNARY => ggml_compute_forward_unary,
}

/// Computes a node by sharing its rows out on the rayon pool. It does nothing and returns false if
/// the operation cannot be split in that way.
pub(super) fn compute_by_rows(node: GraphTensor) -> bool {
    // A softmax with a mask sums over the whole cache, so its rounding depends on the batch.
    let is_masked = node.op == sys::GGML_OP_SOFT_MAX && node.source(1).is_some();
    if is_masked {
        return false;
    }
    let Some(operation) = by_rows(node.op) else { return false };
    let Some(input) = node.source(0) else { return false };
    // The result of `SET_ROWS` is the whole cache.
    let elements = if node.op == sys::GGML_OP_SET_ROWS { input.len() } else { node.len() };
    let count = (elements / TASK_ELEMENTS).clamp(1, 4 * rayon::current_num_threads());
    let row = node.shape()[0].max(input.shape()[0]) + ROW_PADDING;
    // A task touches only the row that has its index.
    let mut work = Vec::<f32>::with_capacity(row * count);
    let node = &node;
    let work = AtomicPtr::new(work.as_mut_ptr());
    (0..count).into_par_iter().with_max_len(1).for_each(|index| {
        let params = ComputeParams {
            index: index as c_int,
            count: count as c_int,
            work_size: row * count * size_of::<f32>(),
            work_data: work.load(Ordering::Relaxed).cast(),
            threadpool: ptr::null_mut(),
            use_reference: false,
        };
        // SAFETY: ggml's own threads make the same call, and each task writes different rows.
        unsafe { operation(&params, node.raw()) }
    });
    true
}

/// Computes a node as a one-node graph, on ggml's own threads.
pub(super) fn compute_on_ggml_threads(node: GraphTensor) -> sys::ggml_status {
    // ggml's flash attention splits a lone token's sum among the threads, so its rounding would
    // depend on their number.
    let is_serial = node.len() < THREAD_ELEMENTS || node.op == sys::GGML_OP_FLASH_ATTN_EXT;
    let threads = if is_serial { 1 } else { rayon::current_num_threads() };
    // SAFETY: the context has room for the graph and outlasts it, and the plan gets the memory that
    // it asks for.
    unsafe {
        let mem_size = sys::ggml_graph_overhead_custom(1, false);
        let params =
            sys::ggml_init_params { mem_size, mem_buffer: ptr::null_mut(), no_alloc: true };
        let context = sys::ggml_init(params);
        let graph = sys::ggml_new_graph_custom(context, 1, false);
        sys::ggml_graph_add_node(graph, node.raw());
        let mut plan = sys::ggml_graph_plan(graph, threads as c_int, ptr::null_mut());
        let mut work = Vec::<u128>::with_capacity(plan.work_size.div_ceil(size_of::<u128>()));
        plan.work_data = work.as_mut_ptr().cast();
        let status = sys::ggml_graph_compute(graph, &mut plan);
        sys::ggml_free(context);
        status
    }
}
