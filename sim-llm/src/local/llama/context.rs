//! Wraps a raw llama.cpp context. The library's safe wrapper can neither steer a model nor expose
//! its hidden states.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_sys_2 as sys;

use super::backend;
use crate::Error;
use crate::local::prefix_tree::{ContextSpace, TokenNode};

/// A model's attention cache, with the calls that evaluate tokens against it.
pub(super) struct InferenceContext {
    raw: NonNull<sys::llama_context>,
    /// The library keeps this pointer too, and uses it only within a decode.
    capture: Option<NonNull<LayerCapture>>,
    /// Every sequence id, in order. A batch points into this list for each token's sequences.
    sequence_ids: Vec<i32>,
    /// The values that were last given to [`steer`](Self::steer).
    steering: Vec<f32>,
    pub(super) model: Arc<LlamaModel>,
}

// SAFETY: neither pointer is bound to a thread, and nothing else owns what they point to.
unsafe impl Send for InferenceContext {}

/// The values that are copied from one named tensor in each pass.
struct LayerCapture {
    name: String,
    values: Vec<f32>,
}

/// Returns the library's raw pointer to a model.
pub(super) fn raw_model(model: &LlamaModel) -> *mut sys::llama_model {
    const { assert!(size_of::<LlamaModel>() == size_of::<*mut sys::llama_model>()) };
    // SAFETY: the pinned version's `LlamaModel` is transparent, down to this pointer.
    unsafe { std::mem::transmute_copy(model) }
}

/// Returns a model's number of layers, and their width.
pub(super) fn model_shape(model: &LlamaModel) -> [usize; 2] {
    [model.n_layer() as usize, model.n_embd() as usize]
}

impl InferenceContext {
    /// Creates a context that decodes up to `pass_tokens` at a time. With a `captured_layer`, a
    /// decode stops at that layer, and gives its output in place of logits.
    pub(super) fn new(
        model: Arc<LlamaModel>,
        space: ContextSpace,
        pass_tokens: usize,
        captured_layer: Option<usize>,
    ) -> Result<Self, Error> {
        let capture = captured_layer
            .map(|layer| LayerCapture { name: format!("l_out-{layer}"), values: Vec::new() });
        let capture = capture.map(|capture| NonNull::from(Box::leak(Box::new(capture))));
        let params = sys::llama_context_params {
            n_ctx: space.tokens as u32,
            n_batch: pass_tokens as u32,
            n_ubatch: pass_tokens as u32,
            n_seq_max: space.sequences as u32,
            kv_unified: true,
            // This turns flash attention on wherever the device and the architecture allow it.
            flash_attn_type: sys::LLAMA_FLASH_ATTN_TYPE_AUTO,
            // With a callback, ggml waits for the device after each part of the graph.
            cb_eval: capture.and(Some(capture_layer)),
            cb_eval_user_data: capture.map_or(ptr::null_mut(), |capture| capture.as_ptr().cast()),
            // SAFETY: this function only returns constants.
            ..unsafe { sys::llama_context_default_params() }
        };
        // SAFETY: the weights and the capture are both freed after the context.
        let start =
            || NonNull::new(unsafe { sys::llama_init_from_model(raw_model(&model), params) });
        let raw = backend::with_logged_cause(|| start().ok_or("it has no room to run")).map_err(
            |problem| {
                // SAFETY: the capture came from a box, and no context holds it.
                drop(capture.map(|capture| unsafe { Box::from_raw(capture.as_ptr()) }));
                Error::Backend(problem)
            },
        )?;
        let sequence_ids = (0..space.sequences as i32).collect();
        Ok(Self { raw, capture, sequence_ids, steering: Vec::new(), model })
    }

    fn memory(&mut self) -> sys::llama_memory_t {
        // SAFETY: the context is alive. The result may be null, which every call on it allows.
        unsafe { sys::llama_get_memory(self.raw.as_ptr()) }
    }

    /// Empties every sequence. Cache cells are then assigned in order again, so each token lies
    /// after all those that it attends to, as [`crate::local::kernels`] requires.
    pub(super) fn clear(&mut self) {
        // SAFETY: the memory is the context's own.
        unsafe { sys::llama_memory_clear(self.memory(), false) }
    }

    /// Adds these `positions` of one sequence to another, with no copy. A recurrent model's state
    /// is shared whole.
    pub(super) fn share(&mut self, [from, to]: [usize; 2], positions: Range<usize>) {
        let from = self.sequence_ids[from];
        let to = self.sequence_ids[to];
        let [start, end] = [positions.start, positions.end].map(|position| position as i32);
        // SAFETY: the memory is the context's own, and has both sequences.
        unsafe { sys::llama_memory_seq_cp(self.memory(), from, to, start, end) }
    }

    pub(super) fn forget(&mut self, sequence: usize) {
        // SAFETY: as in `share`. Removing a whole sequence cannot fail.
        unsafe { sys::llama_memory_seq_rm(self.memory(), self.sequence_ids[sequence], -1, -1) };
    }

    /// Copies out the model's whole state for a sequence.
    pub(super) fn save(&mut self, sequence: usize) -> Result<Vec<u8>, Error> {
        let raw = self.raw.as_ptr();
        let sequence = self.sequence_ids[sequence];
        // SAFETY: the library writes no more than the room that it is given, and says how much.
        let save = || unsafe {
            let size = sys::llama_state_seq_get_size(raw, sequence);
            let mut state = Vec::with_capacity(size);
            let written = sys::llama_state_seq_get_data(raw, state.as_mut_ptr(), size, sequence);
            state.set_len(written);
            (written > 0).then_some(state).ok_or("its state cannot be saved")
        };
        backend::with_logged_cause(save).map_err(Error::Backend)
    }

    /// Replaces a sequence with a state from [`save`](Self::save).
    pub(super) fn restore(&mut self, sequence: usize, state: &[u8]) -> Result<(), Error> {
        let raw = self.raw.as_ptr();
        let sequence = self.sequence_ids[sequence];
        // SAFETY: the library reads within the slice.
        let read =
            || unsafe { sys::llama_state_seq_set_data(raw, state.as_ptr(), state.len(), sequence) };
        backend::with_logged_cause(|| {
            (read() > 0).then_some(()).ok_or("its state cannot be restored")
        })
        .map_err(Error::Backend)
    }

    /// Sets the values that are added to each layer's output, from layer 1 on. `steering` must be
    /// empty or have a row for every such layer, since the library would keep any old rows.
    pub(super) fn steer(&mut self, steering: Vec<f32>) -> Result<(), Error> {
        // Skipping the call saves time, since the library then plans its graph again.
        if steering == self.steering {
            return Ok(());
        }
        let raw = self.raw.as_ptr();
        let width = self.model.n_embd();
        let last = self.model.n_layer() as i32;
        let data = if steering.is_empty() { ptr::null() } else { steering.as_ptr() };
        // SAFETY: the library copies no more than `len` values.
        let set =
            || unsafe { sys::llama_set_adapter_cvec(raw, data, steering.len(), width, 1, last) };
        backend::with_logged_cause(|| check_status(set())).map_err(Error::Backend)?;
        self.steering = steering;
        Ok(())
    }

    /// Evaluates `nodes`. The caller must keep them within one pass and within the context's space.
    pub(super) fn decode(&mut self, nodes: &[TokenNode]) -> Result<(), Error> {
        let collect_column =
            |field: fn(&TokenNode) -> i32| nodes.iter().map(field).collect::<Vec<_>>();
        let mut tokens = collect_column(|node| node.token);
        let mut positions = collect_column(|node| node.position as i32);
        let mut counts = collect_column(|node| node.sequences.len() as i32);
        let ids = |node: &TokenNode| self.sequence_ids[node.sequences.clone()].as_ptr().cast_mut();
        let mut ids: Vec<_> = nodes.iter().map(ids).collect();
        let mut wanted: Vec<i8> = nodes.iter().map(|node| node.wanted.into()).collect();
        let batch = sys::llama_batch {
            n_tokens: nodes.len() as i32,
            token: tokens.as_mut_ptr(),
            embd: ptr::null_mut(),
            pos: positions.as_mut_ptr(),
            n_seq_id: counts.as_mut_ptr(),
            seq_id: ids.as_mut_ptr(),
            logits: wanted.as_mut_ptr(),
        };
        // SAFETY: each list has an entry for each token, outlasts the call, and is only read.
        let decode = || check_status(unsafe { sys::llama_decode(self.raw.as_ptr(), batch) });
        backend::with_logged_cause(decode).map_err(Error::Backend)
    }

    /// Returns the logits of a node that the last decode wanted.
    pub(super) fn logits(&self, node: usize) -> &[f32] {
        // SAFETY: the row is null or has a value for each token, and lasts until the next decode.
        unsafe {
            let row = sys::llama_get_logits_ith(self.raw.as_ptr(), node as i32);
            assert!(!row.is_null(), "the plan wanted no logits of this node");
            std::slice::from_raw_parts(row, self.model.n_vocab() as usize)
        }
    }

    /// Takes the captured layer's output so far, which has a row for each token.
    pub(super) fn take_captured(&mut self) -> Vec<f32> {
        let Some(mut capture) = self.capture else { return Vec::new() };
        // SAFETY: no decode is under way.
        std::mem::take(unsafe { &mut capture.as_mut().values })
    }
}

fn check_status(code: i32) -> Result<(), String> {
    if code == 0 { Ok(()) } else { Err(format!("llama.cpp returned {code}")) }
}

/// Copies out the captured layer. The library calls this to ask whether each tensor is wanted, and
/// again once a wanted tensor is computed.
unsafe extern "C" fn capture_layer(
    tensor: *mut sys::ggml_tensor,
    is_asking: bool,
    capture: *mut c_void,
) -> bool {
    // SAFETY: `capture` is the context's, and the tensor lasts for the call. The copy fills newly
    // added space of the tensor's own size.
    unsafe {
        let LayerCapture { name, values } = &mut *capture.cast::<LayerCapture>();
        if is_asking {
            return CStr::from_ptr(sys::ggml_get_name(tensor)).to_bytes() == name.as_bytes()
                && (*tensor).type_ == sys::GGML_TYPE_F32
                && sys::ggml_is_contiguous(tensor);
        }
        let start = values.len();
        let bytes = sys::ggml_nbytes(tensor);
        values.resize(start + bytes / size_of::<f32>(), 0.0);
        sys::ggml_backend_tensor_get(tensor, values[start..].as_mut_ptr().cast(), 0, bytes);
        false
    }
}

impl Drop for InferenceContext {
    fn drop(&mut self) {
        // SAFETY: `new` made both, and nothing else frees them.
        unsafe {
            sys::llama_free(self.raw.as_ptr());
            drop(self.capture.map(|capture| Box::from_raw(capture.as_ptr())));
        }
    }
}
