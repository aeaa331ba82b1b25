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

use self::tensor::GraphTensor;
use crate::local::kernels::Kernels;

/// The version of ggml's back-end interface that the three structs below mirror.
const INTERFACE_VERSION: c_int = 3;

type InitBackendFn =
    unsafe extern "C" fn(sys::ggml_backend_dev_t, *const c_char) -> sys::ggml_backend_t;
type SupportsOpFn = unsafe extern "C" fn(sys::ggml_backend_dev_t, *const sys::ggml_tensor) -> bool;
type GraphComputeFn =
    unsafe extern "C" fn(sys::ggml_backend_t, *mut sys::ggml_cgraph) -> sys::ggml_status;

/// Mirrors the first field of `ggml_backend_reg`, in ggml-backend-impl.h.
#[repr(C)]
struct GgmlRegistration {
    api_version: c_int,
}

/// Mirrors the first fields of `ggml_backend_device`.
#[repr(C)]
struct GgmlDevice {
    descriptions: [*const c_void; 5],
    init_backend: InitBackendFn,
    buffers: [*const c_void; 3],
    supports_op: SupportsOpFn,
}

/// Mirrors the first fields of `ggml_backend`.
#[repr(C)]
struct GgmlBackend {
    guid: *const c_void,
    other_methods: [*const c_void; 12],
    graph_compute: GraphComputeFn,
}

/// The kernels in use, and the functions of ggml's that were replaced.
struct InstalledHooks {
    kernels: Kernels,
    ggml_init_backend: InitBackendFn,
    ggml_supports_op: SupportsOpFn,
}

static INSTALLED: OnceLock<InstalledHooks> = OnceLock::new();

thread_local! {
    static SAW_BATCH_DEPENDENCE: Cell<bool> = const { Cell::new(false) };
}

/// Makes every context that is created from now on use `kernels` for its work on the CPU.
///
/// # Safety
/// No other thread may be using llama.cpp.
pub(super) unsafe fn install(kernels: Kernels) {
    // SAFETY: the CPU's device is a mutable static of ggml's, and the version check confirms its
    // layout.
    unsafe {
        let device = sys::ggml_backend_dev_by_type(sys::GGML_BACKEND_DEVICE_TYPE_CPU);
        let registration = sys::ggml_backend_dev_backend_reg(device).cast::<GgmlRegistration>();
        assert_eq!((*registration).api_version, INTERFACE_VERSION, "ggml's interface has changed");
        let device = &mut *device.cast::<GgmlDevice>();
        INSTALLED.get_or_init(|| InstalledHooks {
            kernels,
            ggml_init_backend: std::mem::replace(&mut device.init_backend, init_backend),
            ggml_supports_op: std::mem::replace(&mut device.supports_op, supports_op),
        });
    }
}

/// Runs `decode`, and tells whether each token's results are sure to be the same in any batch.
pub(super) fn check_batch_invariance<T>(decode: impl FnOnce() -> T) -> (T, bool) {
    SAW_BATCH_DEPENDENCE.set(false);
    (decode(), !SAW_BATCH_DEPENDENCE.get())
}

/// Starts ggml's CPU back end, and replaces its function for computing graphs.
unsafe extern "C" fn init_backend(
    device: sys::ggml_backend_dev_t,
    params: *const c_char,
) -> sys::ggml_backend_t {
    // SAFETY: the arguments are ggml's own, and the new back end is not yet shared.
    unsafe {
        let backend = (INSTALLED.wait().ggml_init_backend)(device, params);
        if let Some(backend) = backend.cast::<GgmlBackend>().as_mut() {
            backend.graph_compute = graph_compute;
        }
        backend
    }
}

/// Refuses ggml's repacked buffers, so that llama.cpp leaves the weights as they are in the file.
unsafe extern "C" fn supports_op(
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
        !is_repacked && (INSTALLED.wait().ggml_supports_op)(device, op)
    }
}

unsafe extern "C" fn graph_compute(
    _: sys::ggml_backend_t,
    graph: *mut sys::ggml_cgraph,
) -> sys::ggml_status {
    // SAFETY: ggml has allocated the graph in host memory, and leaves it alone during the call.
    unsafe { compute_with(INSTALLED.wait().kernels, graph) }
}

/// Computes each node on the rayon pool if it can, and otherwise on ggml's own threads.
///
/// # Safety
/// The graph's tensors must be in host memory that nothing else uses meanwhile.
unsafe fn compute_with(kernels: Kernels, graph: *mut sys::ggml_cgraph) -> sys::ggml_status {
    let mut masks = attention::MaskCache::default();
    // SAFETY: the caller guarantees that the graph is valid.
    for index in 0..unsafe { sys::ggml_graph_n_nodes(graph) } {
        // SAFETY: the index is within that valid graph.
        let node = unsafe { GraphTensor::new(sys::ggml_graph_node(graph, index)) };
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
