//! A llama.cpp context. The library's safe one can neither be steered nor show its hidden states.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_sys_2 as sys;

use super::backend;
use crate::Error;
use crate::local::prefix_tree::{Node, Room};

pub(super) struct Context {
    raw: NonNull<sys::llama_context>,
    /// The library keeps this pointer too, and uses it only within a decode.
    tap: Option<NonNull<Tap>>,
    /// The numbers from 0, which a batch points into for each token's sequences.
    sequences: Vec<i32>,
    /// What is added now, as in [`steer`](Self::steer).
    added: Vec<f32>,
    pub(super) model: Arc<LlamaModel>,
}

// SAFETY: neither pointer is bound to a thread, and nothing else owns what they point to.
unsafe impl Send for Context {}

/// Copies one tensor out of each pass.
struct Tap {
    name: String,
    values: Vec<f32>,
}

/// Gives the library's own pointer to a model.
pub(super) fn raw_model(model: &LlamaModel) -> *mut sys::llama_model {
    const { assert!(size_of::<LlamaModel>() == size_of::<*mut sys::llama_model>()) };
    // SAFETY: the pinned version's `LlamaModel` is transparent, down to this pointer.
    unsafe { std::mem::transmute_copy(model) }
}

impl Context {
    /// A decode takes up to `pass` tokens. With a `tapped_layer` it stops there, and gives that
    /// layer's output and no logits.
    pub(super) fn new(
        model: Arc<LlamaModel>,
        room: Room,
        pass: usize,
        tapped_layer: Option<usize>,
    ) -> Result<Self, Error> {
        let tap =
            tapped_layer.map(|layer| Tap { name: format!("l_out-{layer}"), values: Vec::new() });
        let tap = tap.map(|tap| NonNull::from(Box::leak(Box::new(tap))));
        let params = sys::llama_context_params {
            n_ctx: room.tokens as u32,
            n_batch: pass as u32,
            n_ubatch: pass as u32,
            n_seq_max: room.sequences as u32,
            kv_unified: true,
            // It is on wherever the device and the architecture allow.
            flash_attn_type: sys::LLAMA_FLASH_ATTN_TYPE_AUTO,
            // With a callback, ggml waits for the device after each part of the graph.
            cb_eval: tap.and(Some(watch)),
            cb_eval_user_data: tap.map_or(ptr::null_mut(), |tap| tap.as_ptr().cast()),
            // SAFETY: it returns constants.
            ..unsafe { sys::llama_context_default_params() }
        };
        // SAFETY: the weights and the tap are both freed after the context.
        let start =
            || NonNull::new(unsafe { sys::llama_init_from_model(raw_model(&model), params) });
        let raw =
            backend::explained(|| start().ok_or("it has no room to run")).map_err(|problem| {
                // SAFETY: it came from a box, and no context has it.
                drop(tap.map(|tap| unsafe { Box::from_raw(tap.as_ptr()) }));
                Error::Backend(problem)
            })?;
        let sequences = (0..room.sequences as i32).collect();
        Ok(Self { raw, tap, sequences, added: Vec::new(), model })
    }

    fn memory(&mut self) -> sys::llama_memory_t {
        // SAFETY: the context is alive. The result may be null, which every call on it allows.
        unsafe { sys::llama_get_memory(self.raw.as_ptr()) }
    }

    /// Empties every sequence. Cells are then given out in order again, so each token lies after all
    /// that it attends to, as [`crate::local::kernels`] needs.
    pub(super) fn clear(&mut self) {
        // SAFETY: the memory is the context's own.
        unsafe { sys::llama_memory_clear(self.memory(), false) }
    }

    /// Adds these `positions` of one sequence to another, with no copy. A recurrent model's state is
    /// shared whole.
    pub(super) fn share(&mut self, [from, to]: [usize; 2], positions: Range<usize>) {
        let (from, to) = (self.sequences[from], self.sequences[to]);
        let [start, end] = [positions.start, positions.end].map(|position| position as i32);
        // SAFETY: the memory is the context's own, and has both sequences.
        unsafe { sys::llama_memory_seq_cp(self.memory(), from, to, start, end) }
    }

    pub(super) fn forget(&mut self, sequence: usize) {
        // SAFETY: as in `share`. Removing a whole sequence cannot fail.
        unsafe { sys::llama_memory_seq_rm(self.memory(), self.sequences[sequence], -1, -1) };
    }

    /// Copies out all that the model holds for a sequence.
    pub(super) fn save(&mut self, sequence: usize) -> Result<Vec<u8>, Error> {
        let (raw, sequence) = (self.raw.as_ptr(), self.sequences[sequence]);
        // SAFETY: the library writes no more than the room that it is given, and says how much.
        let save = || unsafe {
            let size = sys::llama_state_seq_get_size(raw, sequence);
            let mut state = Vec::with_capacity(size);
            let written = sys::llama_state_seq_get_data(raw, state.as_mut_ptr(), size, sequence);
            state.set_len(written);
            (written > 0).then_some(state).ok_or("its state cannot be saved")
        };
        backend::explained(save).map_err(Error::Backend)
    }

    /// Replaces a sequence with what [`save`](Self::save) gave.
    pub(super) fn restore(&mut self, sequence: usize, state: &[u8]) -> Result<(), Error> {
        let (raw, sequence) = (self.raw.as_ptr(), self.sequences[sequence]);
        // SAFETY: the library reads within the slice.
        let read =
            || unsafe { sys::llama_state_seq_set_data(raw, state.as_ptr(), state.len(), sequence) };
        backend::explained(|| (read() > 0).then_some(()).ok_or("its state cannot be restored"))
            .map_err(Error::Backend)
    }

    /// From now on, adds a row of `added` to the output of each layer from 1, or nothing if it is
    /// empty. It must have every row, since the library would keep the old ones.
    pub(super) fn steer(&mut self, added: Vec<f32>) -> Result<(), Error> {
        // The library plans its graph again after every call.
        if added == self.added {
            return Ok(());
        }
        let (raw, width, last) =
            (self.raw.as_ptr(), self.model.n_embd(), self.model.n_layer() as i32);
        let data = if added.is_empty() { ptr::null() } else { added.as_ptr() };
        // SAFETY: it copies no more than `len` values.
        let set = || unsafe { sys::llama_set_adapter_cvec(raw, data, added.len(), width, 1, last) };
        backend::explained(|| succeeded(set())).map_err(Error::Backend)?;
        self.added = added;
        Ok(())
    }

    /// The caller keeps `nodes` within a pass, and within the context's room.
    pub(super) fn decode(&mut self, nodes: &[Node]) -> Result<(), Error> {
        let column = |of: fn(&Node) -> i32| nodes.iter().map(of).collect::<Vec<_>>();
        let (mut tokens, mut positions) = (column(|it| it.token), column(|it| it.position as i32));
        let mut counts = column(|it| it.sequences.len() as i32);
        let ids = |node: &Node| self.sequences[node.sequences.clone()].as_ptr().cast_mut();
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
        let decode = || succeeded(unsafe { sys::llama_decode(self.raw.as_ptr(), batch) });
        backend::explained(decode).map_err(Error::Backend)
    }

    /// Gives the logits of a node that the last decode wanted.
    pub(super) fn logits(&self, node: usize) -> &[f32] {
        // SAFETY: the row is null or has a value for each token, and lasts until the next decode.
        unsafe {
            let row = sys::llama_get_logits_ith(self.raw.as_ptr(), node as i32);
            assert!(!row.is_null(), "the plan wanted no logits of this node");
            std::slice::from_raw_parts(row, self.model.n_vocab() as usize)
        }
    }

    /// Takes the tapped layer's output so far, which has a row for each token.
    pub(super) fn take_tapped(&mut self) -> Vec<f32> {
        // SAFETY: no decode is under way.
        self.tap
            .map_or_else(Vec::new, |mut tap| std::mem::take(unsafe { &mut tap.as_mut().values }))
    }
}

fn succeeded(code: i32) -> Result<(), String> {
    if code == 0 { Ok(()) } else { Err(format!("llama.cpp returned {code}")) }
}

/// The library asks of each tensor whether it is wanted, and calls again once that is computed.
unsafe extern "C" fn watch(
    tensor: *mut sys::ggml_tensor,
    is_asking: bool,
    tap: *mut c_void,
) -> bool {
    // SAFETY: `tap` is the context's, and the tensor lasts for the call. The copy fills new room of
    // the tensor's own size.
    unsafe {
        let Tap { name, values } = &mut *tap.cast::<Tap>();
        if is_asking {
            return CStr::from_ptr(sys::ggml_get_name(tensor)).to_bytes() == name.as_bytes()
                && (*tensor).type_ == sys::GGML_TYPE_F32
                && sys::ggml_is_contiguous(tensor);
        }
        let (start, bytes) = (values.len(), sys::ggml_nbytes(tensor));
        values.resize(start + bytes / size_of::<f32>(), 0.0);
        sys::ggml_backend_tensor_get(tensor, values[start..].as_mut_ptr().cast(), 0, bytes);
        false
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: `new` made both, and nothing else frees them.
        unsafe {
            sys::llama_free(self.raw.as_ptr());
            drop(self.tap.map(|tap| Box::from_raw(tap.as_ptr())));
        }
    }
}
