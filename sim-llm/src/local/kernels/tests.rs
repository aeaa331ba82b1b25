//! Checks that every set of kernels that this processor can run gives the same results. The tests
//! in `llama/cpu` compare them with ggml's.

use half::{bf16, f16};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

fn random(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// Tells whether the kernels have a fused multiply-add. Only the baseline on x86 lacks one.
fn rounds_like_the_rest(kernels: Kernels) -> bool {
    kernels.name() != "baseline" || !cfg!(target_arch = "x86_64")
}

fn product(kernels: Kernels, matrix: &WeightMatrix, inputs: &[f32]) -> Vec<f32> {
    let inputs: Vec<&[f32]> = inputs.chunks(matrix.columns).collect();
    let mut outputs = vec![f32::NAN; inputs.len() * matrix.rows];
    kernels.multiply(matrix, &inputs, &mut outputs.chunks_mut(matrix.rows).collect::<Vec<_>>());
    outputs
}

/// Encodes `weights` exactly. They must be multiples of 1/128.
fn encode(encoding: WeightEncoding, weights: &[f32]) -> Vec<u8> {
    let block = |block: &[f32]| {
        let integers = block.iter().map(|weight| (weight * 128.0) as i8 as u8);
        f16::from_f32(1.0 / 128.0).to_le_bytes().into_iter().chain(integers).collect::<Vec<_>>()
    };
    match encoding {
        WeightEncoding::F32 => weights.iter().flat_map(|weight| weight.to_le_bytes()).collect(),
        WeightEncoding::F16 => {
            weights.iter().flat_map(|&weight| f16::from_f32(weight).to_le_bytes()).collect()
        }
        WeightEncoding::Bf16 => {
            weights.iter().flat_map(|&weight| bf16::from_f32(weight).to_le_bytes()).collect()
        }
        _ => weights.chunks(32).flat_map(block).collect(),
    }
}

#[test]
fn a_product_is_right_and_the_same_bits_in_any_batch_and_on_any_threads() {
    let cases = [
        (WeightEncoding::F32, 75, 1e-5),
        (WeightEncoding::F16, 75, 1e-5),
        (WeightEncoding::Bf16, 75, 0.03),
        (WeightEncoding::Q8_0, 96, 0.06),
    ];
    for (encoding, columns, tolerance) in cases {
        let rows = 37;
        let tokens = 101;
        let weights: Vec<f32> =
            random(rows * columns, 1).iter().map(|draw| (draw * 128.0).floor() / 128.0).collect();
        let bytes = encode(encoding, &weights);
        let inputs = random(tokens * columns, 2);
        let row_bytes = bytes.len() / rows;
        let matrix =
            WeightMatrix { encoding, bytes: &bytes, rows, columns, row_bytes, stride: row_bytes };
        let best = product(Kernels::available()[0], &matrix, &inputs);
        for kernels in Kernels::available() {
            let whole = on_threads(3, || product(kernels, &matrix, &inputs));
            for (index, found) in whole.iter().enumerate() {
                let pairs = weights[index % rows * columns..][..columns]
                    .iter()
                    .zip(&inputs[index / rows * columns..]);
                let expected: f32 = pairs.map(|(weight, input)| weight * input).sum();
                assert!(
                    (found - expected).abs() < tolerance,
                    "{}: {found} {expected}",
                    kernels.name()
                );
            }
            for size in [1, 7, 16, 33] {
                let parts =
                    inputs.chunks(size * columns).flat_map(|part| product(kernels, &matrix, part));
                assert_eq!(
                    on_threads(1, || parts.collect::<Vec<_>>()),
                    whole,
                    "{}",
                    kernels.name()
                );
            }
            if rounds_like_the_rest(kernels) && !matches!(encoding, WeightEncoding::Bf16) {
                assert_eq!(whole, best, "{}", kernels.name());
            }
            let mut broken = inputs[..2 * columns].to_vec();
            broken[3] = f32::NAN;
            let found = product(kernels, &matrix, &broken);
            assert!(
                found[..rows].iter().all(|value| value.is_nan())
                    && found[rows..] == whole[rows..2 * rows]
            );
        }
    }
}

#[test]
fn attention_is_right_and_depends_only_on_the_cells_that_a_token_sees() {
    let tokens = 23;
    let cells = 60;
    let width = 40;
    let group = 3;
    let key_heads = 2;
    let heads = group * key_heads;
    let halves = |seed| {
        random(cells * key_heads * width, seed)
            .into_iter()
            .map(|draw| f16::from_f32(draw).to_bits())
    };
    let keys: Vec<u16> = halves(1).collect();
    let values: Vec<u16> = halves(2).collect();
    let queries = random(tokens * heads * width, 3);
    let bias = |draw: f32| if draw > 0.2 { f16::ZERO } else { f16::NEG_INFINITY }.to_bits();
    let mask: Vec<u16> = random(tokens * cells, 4).into_iter().map(bias).collect();
    let mask: Vec<&[u16]> = mask.chunks(cells).collect();
    fn view<T>(values: &[T], heads: usize, width: usize) -> HeadVectors<'_, T> {
        HeadVectors { values, heads, width, token_stride: heads * width, head_stride: width }
    }
    let attend = |kernels: Kernels, first: usize, count: usize| {
        let attention = AttentionInputs {
            queries: view(&queries[first * heads * width..], heads, width),
            keys: view(&keys, key_heads, width),
            values: view(&values, key_heads, width),
            visibility: &kernels.visibility(&mask[first..first + count], group),
            scale: 0.7,
            soft_cap: None,
            slopes: &[1.0; 6],
            sinks: None,
        };
        let mut output = vec![f32::NAN; count * heads * width];
        kernels.attend(&attention, &mut output);
        output
    };
    let expected = (0..tokens * heads * width).map(|index| {
        let query = index / width;
        let column = index % width;
        let read = |all: &[u16], cell: usize, column: usize| {
            f16::from_bits(all[(cell * key_heads + query % heads / group) * width + column])
                .to_f32()
        };
        let share = |cell: usize| {
            let products = (0..width).map(|d| queries[query * width + d] * read(&keys, cell, d));
            (0.7 * products.sum::<f32>() + f16::from_bits(mask[query / heads][cell]).to_f32()).exp()
        };
        let sum: f32 = (0..cells).map(|cell| share(cell) * read(&values, cell, column)).sum();
        sum / (0..cells).map(share).sum::<f32>()
    });
    let expected: Vec<f32> = expected.collect();
    for kernels in Kernels::available() {
        let whole = on_threads(3, || attend(kernels, 0, tokens));
        assert!(
            whole.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5),
            "{}",
            kernels.name()
        );
        let alone: Vec<f32> = (0..tokens).flat_map(|token| attend(kernels, token, 1)).collect();
        assert_eq!(alone, whole, "{}", kernels.name());
        assert!(
            !rounds_like_the_rest(kernels) || whole == attend(Kernels::available()[0], 0, tokens)
        );
    }
}

#[test]
fn the_softmax_denominator_is_exact_to_six_places() {
    let logits: Vec<f32> =
        random(1003, 1).iter().map(|draw| draw * draw * draw * 60.0 - 58.0).collect();
    let expected = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
    for kernels in Kernels::available() {
        assert!(
            (f64::from(kernels.log_sum_exp(&logits)) - expected).abs() < 1e-6,
            "{}",
            kernels.name()
        );
        assert!(kernels.log_sum_exp(&[0.0, f32::NAN]).is_nan());
    }
}
