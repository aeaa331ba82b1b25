//! Computes llama.cpp's graphs on the CPU, in place of ggml's own loop.
//!
//! ggml picks its instructions when it is compiled, rounds differently in each batch, and has its
//! threads spin at a barrier after every operation. Here the costly operations go to
//! [`crate::local::kernels`], and all work is shared out on the caller's rayon pool.

#![allow(unsafe_code)]

mod attention;
mod ggml_ops;
mod products;
mod tensor;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use llama_cpp_sys_2 as sys;

use self::tensor::Tensor;
use crate::local::kernels::Kernels;

/// The version of ggml's back-end interface that the three structs below mirror.
const INTERFACE_VERSION: c_int = 3;

type Start = unsafe extern "C" fn(sys::ggml_backend_dev_t, *const c_char) -> sys::ggml_backend_t;
type Supports = unsafe extern "C" fn(sys::ggml_backend_dev_t, *const sys::ggml_tensor) -> bool;
type Compute = unsafe extern "C" fn(sys::ggml_backend_t, *mut sys::ggml_cgraph) -> sys::ggml_status;

/// The start of `ggml_backend_reg`, in ggml-backend-impl.h.
#[repr(C)]
struct Registration {
    api_version: c_int,
}

/// The start of `ggml_backend_device`.
#[repr(C)]
struct Device {
    descriptions: [*const c_void; 5],
    init_backend: Start,
    buffers: [*const c_void; 3],
    supports_op: Supports,
}

/// The start of `ggml_backend`.
#[repr(C)]
struct Backend {
    guid: *const c_void,
    other_methods: [*const c_void; 12],
    graph_compute: Compute,
}

struct Installed {
    kernels: Kernels,
    ggml_start: Start,
    ggml_supports: Supports,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

thread_local! {
    static SAW_BATCH_DEPENDENCE: Cell<bool> = const { Cell::new(false) };
}

/// Has every context that is made from now on use the `kernels` for its work on the CPU.
///
/// # Safety
/// No other thread may be using llama.cpp.
pub(super) unsafe fn install(kernels: Kernels) {
    // SAFETY: the CPU's device is a mutable static of ggml's, and the version vouches for its layout.
    unsafe {
        let device = sys::ggml_backend_dev_by_type(sys::GGML_BACKEND_DEVICE_TYPE_CPU);
        let registration = sys::ggml_backend_dev_backend_reg(device).cast::<Registration>();
        assert_eq!((*registration).api_version, INTERFACE_VERSION, "ggml's interface has changed");
        let device = &mut *device.cast::<Device>();
        INSTALLED.get_or_init(|| Installed {
            kernels,
            ggml_start: std::mem::replace(&mut device.init_backend, start),
            ggml_supports: std::mem::replace(&mut device.supports_op, supports),
        });
    }
}

/// Runs `decode`, and tells whether each token's results are sure to be the same in any batch.
pub(super) fn check_batch_invariance<T>(decode: impl FnOnce() -> T) -> (T, bool) {
    SAW_BATCH_DEPENDENCE.set(false);
    (decode(), !SAW_BATCH_DEPENDENCE.get())
}

unsafe extern "C" fn start(
    device: sys::ggml_backend_dev_t,
    params: *const c_char,
) -> sys::ggml_backend_t {
    // SAFETY: the arguments are ggml's own, and the new back end is not yet shared.
    unsafe {
        let backend = (INSTALLED.wait().ggml_start)(device, params);
        if let Some(backend) = backend.cast::<Backend>().as_mut() {
            backend.graph_compute = compute;
        }
        backend
    }
}

/// Refuses ggml's repacked buffers, so that llama.cpp leaves the weights as they are in the file.
unsafe extern "C" fn supports(
    device: sys::ggml_backend_dev_t,
    op: *const sys::ggml_tensor,
) -> bool {
    // SAFETY: ggml passes a valid tensor, whose sources and buffers are valid or null.
    unsafe {
        let is_repacked = (*op).src[0].as_ref().is_some_and(|weights| {
            !weights.buffer.is_null()
                && !sys::ggml_backend_buffer_is_host(weights.buffer)
                && sys::ggml_backend_buft_get_device(sys::ggml_backend_buffer_get_type(
                    weights.buffer,
                )) == device
        });
        !is_repacked && (INSTALLED.wait().ggml_supports)(device, op)
    }
}

unsafe extern "C" fn compute(
    _: sys::ggml_backend_t,
    graph: *mut sys::ggml_cgraph,
) -> sys::ggml_status {
    // SAFETY: ggml has allocated the graph in host memory, and leaves it alone during the call.
    unsafe { compute_with(INSTALLED.wait().kernels, graph) }
}

/// # Safety
/// The graph's tensors must be in host memory that nothing else uses meanwhile.
unsafe fn compute_with(kernels: Kernels, graph: *mut sys::ggml_cgraph) -> sys::ggml_status {
    let mut masks = attention::Masks::default();
    // SAFETY: the caller vouches for the graph.
    for index in 0..unsafe { sys::ggml_graph_n_nodes(graph) } {
        // SAFETY: as above.
        let node = unsafe { Tensor::new(sys::ggml_graph_node(graph, index)) };
        let is_done = !node.needs_computing()
            || match node.op {
                sys::GGML_OP_MUL_MAT => products::multiply(kernels, node),
                sys::GGML_OP_MUL_MAT_ID => products::multiply_by_experts(kernels, node),
                sys::GGML_OP_FLASH_ATTN_EXT => attention::attend(kernels, node, &mut masks),
                _ => ggml_ops::compute_by_rows(node),
            };
        if !is_done {
            SAW_BATCH_DEPENDENCE.set(true);
            let status = ggml_ops::compute_on_ggml_threads(node);
            if status != sys::GGML_STATUS_SUCCESS {
                return status;
            }
        }
    }
    sys::GGML_STATUS_SUCCESS
}
