//! Compares the results of small graphs, computed with each set of kernels, with ggml's own.

use std::ptr;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

type RawTensor = *mut sys::ggml_tensor;

/// A ggml context that holds its tensors' data.
struct Arena {
    context: *mut sys::ggml_context,
    rng: ChaCha8Rng,
}

impl Arena {
    fn new() -> Self {
        let params = sys::ggml_init_params {
            mem_size: 32 << 20,
            mem_buffer: ptr::null_mut(),
            no_alloc: false,
        };
        crate::local::llama::backend::start().unwrap();
        // SAFETY: ggml allocates the memory itself.
        Self { context: unsafe { sys::ggml_init(params) }, rng: ChaCha8Rng::seed_from_u64(1) }
    }

    fn tensor(
        &mut self,
        kind: sys::ggml_type,
        shape: [i64; 3],
        mut value: impl FnMut(f32) -> f32,
    ) -> RawTensor {
        let count: i64 = shape.iter().product();
        let values: Vec<f32> =
            (0..count).map(|_| value(self.rng.random_range(-1.0..1.0))).collect();
        // SAFETY: the tensor has room for these values in its type.
        unsafe {
            let tensor = sys::ggml_new_tensor(self.context, kind, 3, shape.as_ptr());
            let from = values.as_ptr();
            let to = (*tensor).data;
            sys::ggml_quantize_chunk(kind, from, to, 0, count / shape[0], shape[0], ptr::null());
            tensor
        }
    }

    fn random(&mut self, kind: sys::ggml_type, shape: [i64; 3]) -> RawTensor {
        self.tensor(kind, shape, |draw| draw)
    }

    fn graph(&mut self, result: RawTensor) -> *mut sys::ggml_cgraph {
        // SAFETY: the tensor is this context's.
        unsafe {
            let graph = sys::ggml_new_graph(self.context);
            sys::ggml_build_forward_expand(graph, result);
            graph
        }
    }

    fn compute_with_ggml(&mut self, result: RawTensor) -> Vec<f32> {
        // SAFETY: the graph's tensors are this context's.
        unsafe {
            sys::ggml_graph_compute_with_ctx(self.context, self.graph(result), 1);
            GraphTensor::new(result).values().to_vec()
        }
    }

    fn compare(&mut self, result: RawTensor, tolerance: f32, is_invariant: bool) {
        let expected = self.compute_with_ggml(result);
        self.compare_with(result, &expected, tolerance, is_invariant);
    }

    /// Checks the result's relative error, and whether the graph is reported as batch invariant.
    fn compare_with(
        &mut self,
        result: RawTensor,
        expected: &[f32],
        tolerance: f32,
        is_invariant: bool,
    ) {
        let graph = self.graph(result);
        // SAFETY: the graph's tensors are this context's, and the result is contiguous floats.
        unsafe {
            for kernels in Kernels::available() {
                GraphTensor::new(result).output().fill(f32::NAN);
                let outcome = check_batch_invariance(|| compute_with(kernels, graph));
                assert_eq!(outcome, (sys::GGML_STATUS_SUCCESS, is_invariant));
                let pairs = GraphTensor::new(result).values::<f32>().iter().zip(expected);
                let squared_error: f32 = pairs.map(|(a, b)| (a - b).powi(2)).sum();
                let error = (squared_error
                    / expected.iter().map(|value| value * value).sum::<f32>())
                .sqrt();
                let kind = (*(*result).src[0]).type_;
                assert!(error <= tolerance, "{error} with {} for type {kind}", kernels.name());
            }
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: `new` made it, and nothing else frees it.
        unsafe { sys::ggml_free(self.context) }
    }
}

#[test]
fn every_type_of_weights_multiplies_as_in_ggml() {
    let quantized = [
        sys::GGML_TYPE_Q8_0,
        sys::GGML_TYPE_Q5_0,
        sys::GGML_TYPE_Q4_0,
        sys::GGML_TYPE_Q6_K,
        sys::GGML_TYPE_Q5_K,
        sys::GGML_TYPE_Q4_K,
        sys::GGML_TYPE_Q3_K,
        sys::GGML_TYPE_IQ4_NL,
        sys::GGML_TYPE_MXFP4,
    ];
    let floats =
        [(sys::GGML_TYPE_F32, 1e-6), (sys::GGML_TYPE_F16, 1e-3), (sys::GGML_TYPE_BF16, 3e-3)];
    for (kind, tolerance) in quantized.map(|kind| (kind, 0.008)).into_iter().chain(floats) {
        let mut arena = Arena::new();
        let weights = arena.random(kind, [512, 21, 2]);
        let inputs = arena.random(sys::GGML_TYPE_F32, [512, 19, 6]);
        // SAFETY: the shapes agree.
        let product = unsafe { sys::ggml_mul_mat(arena.context, weights, inputs) };
        arena.compare(product, tolerance, true);
    }
}

#[test]
fn the_logits_lose_nothing_to_the_rounding_of_their_inputs() {
    for kind in [sys::GGML_TYPE_Q8_0, sys::GGML_TYPE_Q6_K] {
        let mut arena = Arena::new();
        let weights = arena.random(kind, [512, 21, 1]);
        let inputs = arena.random(sys::GGML_TYPE_F32, [512, 19, 1]);
        // SAFETY: the shapes agree.
        let [exact, logits] = unsafe {
            let floats = sys::ggml_cast(arena.context, weights, sys::GGML_TYPE_F32);
            [floats, weights].map(|weights| sys::ggml_mul_mat(arena.context, weights, inputs))
        };
        // SAFETY: the name is a C string, which ggml copies.
        unsafe { sys::ggml_set_name(logits, c"result_output".as_ptr()) };
        let expected = arena.compute_with_ggml(exact);
        arena.compare_with(logits, &expected, 1e-4, true);
    }
}

#[test]
fn experts_multiply_as_in_ggml() {
    for inputs_per_token in [1, 2] {
        let mut arena = Arena::new();
        let weights = arena.random(sys::GGML_TYPE_F32, [64, 21, 5]);
        let inputs = arena.random(sys::GGML_TYPE_F32, [64, inputs_per_token, 30]);
        // The last expert is never picked.
        let gates = arena.random(sys::GGML_TYPE_F32, [4, 30, 1]);
        // SAFETY: the shapes agree.
        let product = unsafe {
            let picks = sys::ggml_argsort_top_k(arena.context, gates, 2);
            sys::ggml_mul_mat_id(arena.context, weights, inputs, picks)
        };
        arena.compare(product, 1e-6, true);
    }
}

#[test]
fn attention_is_as_in_ggml_with_alibi_a_soft_cap_or_sinks() {
    for (max_bias, soft_cap, has_sinks) in
        [(0.0, 0.0, false), (8.0, 0.0, false), (0.0, 1.5, false), (0.0, 0.0, true)]
    {
        let mut arena = Arena::new();
        let queries = arena.random(sys::GGML_TYPE_F32, [72, 11, 6]);
        let keys = arena.random(sys::GGML_TYPE_F16, [72, 50, 2]);
        let values = arena.random(sys::GGML_TYPE_F16, [48, 50, 2]);
        let bias = |draw: f32| if draw < 0.0 { f32::NEG_INFINITY } else { -max_bias * draw };
        let mask = arena.tensor(sys::GGML_TYPE_F16, [50, 11, 1], bias);
        let sinks = arena.random(sys::GGML_TYPE_F32, [6, 1, 1]);
        // SAFETY: the shapes agree.
        let attention = unsafe {
            let attention = sys::ggml_flash_attn_ext(
                arena.context,
                queries,
                keys,
                values,
                mask,
                0.4,
                max_bias,
                soft_cap,
            );
            sys::ggml_flash_attn_ext_add_sinks(
                attention,
                if has_sinks { sinks } else { ptr::null_mut() },
            );
            attention
        };
        arena.compare(attention, 3e-3, true);
    }
}

#[test]
fn other_operations_are_ggmls_own_and_only_known_ones_count_as_batch_invariant() {
    let mut arena = Arena::new();
    let input = arena.random(sys::GGML_TYPE_F32, [300, 301, 1]);
    // SAFETY: the shapes agree.
    let [by_rows, masked, unknown] = unsafe {
        let normed = sys::ggml_rms_norm(arena.context, input, 1e-5);
        let by_rows = sys::ggml_swiglu_split(arena.context, normed, input);
        let masked = sys::ggml_soft_max_ext(arena.context, by_rows, input, 1.0, 0.0);
        [by_rows, masked, sys::ggml_cumsum(arena.context, by_rows)]
    };
    arena.compare(by_rows, 0.0, true);
    arena.compare(masked, 0.0, false);
    arena.compare(unknown, 0.0, false);
}
