//! Implements matrix products and attention, where a model spends its time, for each family of
//! processors.
//!
//! The terms of every sum are added in one fixed order, within one lane of a vector. A token's
//! results are therefore the same bits in any batch and on any number of threads, which lets a
//! cached prefix stand in for an evaluated one. Work is shared out on the current rayon pool.

#![allow(unsafe_code)]

mod attention;
mod decoder;
mod floats;
mod formats;
mod matmul;
mod portable;
mod quantized;
mod simd;
#[cfg(test)]
mod tests;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

use rayon::prelude::*;

pub(crate) use self::attention::{AttentionInputs, HeadVectors, MaskVisibility};
pub(crate) use self::matmul::{WeightEncoding, WeightMatrix};
use self::portable::Portable;
use self::simd::Simd;
#[cfg(target_arch = "x86_64")]
use self::x86::{Avx2, Avx512};

/// Declares [`Kernels`] from its variants, best first, and `with_simd!`, which runs generic code
/// with the variant's instructions.
macro_rules! instruction_sets {
    ($($(#[$only:meta])? $variant:ident($simd:ty) = $name:literal,)*) => {
        /// The kernels for one set of instructions, which this processor is known to have.
        #[derive(Clone, Copy)]
        pub(crate) enum Kernels {
            $($(#[$only])? $variant($simd),)*
        }

        impl Kernels {
            /// Lists the sets that this processor can run, best first.
            pub(crate) fn available() -> Vec<Self> {
                [$($(#[$only])? <$simd>::detect().map(Self::$variant),)*].into_iter().flatten().collect()
            }

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $($(#[$only])? Self::$variant(_) => $name,)*
                }
            }
        }

        macro_rules! with_simd {
            ($kernels:expr, |$binding:ident| $body:expr) => {
                match $kernels {
                    $($(#[$only])? Kernels::$variant($binding) => $body,)*
                }
            };
        }
    };
}

instruction_sets! {
    #[cfg(target_arch = "x86_64")]
    Avx512Bf16(Avx512<true, true>) = "AVX-512-VNNI-BF16",
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(Avx512<true, false>) = "AVX-512-VNNI",
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512<false, false>) = "AVX-512",
    #[cfg(target_arch = "x86_64")]
    Avx2Vnni(Avx2<true>) = "AVX2-VNNI",
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2<false>) = "AVX2",
    #[cfg(target_arch = "aarch64")]
    NeonDot(Portable<true>) = "NEON-DOTPROD",
    Baseline(Portable<false>) = "baseline",
}

impl Kernels {
    /// Tells whether the processor can multiply BF16 weights directly. If not, they are widened to
    /// 32 bits.
    pub(crate) fn has_bf16(self) -> bool {
        fn has_bf16<S: Simd>(_: S) -> bool {
            S::HAS_BF16
        }
        with_simd!(self, |simd| has_bf16(simd))
    }

    /// Sets each of `outputs` to the product of `weights` and the input with the same index.
    pub(crate) fn multiply(
        self,
        weights: &WeightMatrix,
        inputs: &[&[f32]],
        outputs: &mut [&mut [f32]],
    ) {
        with_simd!(self, |simd| matmul::multiply(simd, weights, inputs, outputs))
    }

    /// Multiplies with inputs of about 16 bits, where [`multiply`](Self::multiply) would round them
    /// to 8. Each input's rounding error is multiplied too, as an extra token.
    pub(crate) fn multiply_with_16_bit_inputs(
        self,
        weights: &WeightMatrix,
        inputs: &[&[f32]],
        outputs: &mut [&mut [f32]],
    ) {
        let Some(group) = weights.encoding.rounded_group() else {
            return self.multiply(weights, inputs, outputs);
        };
        let parts: Vec<_> =
            inputs.par_iter().map(|input| formats::split_at_8_bits(input, group)).collect();
        let parts: Vec<&[f32]> =
            (0..2).flat_map(|part| parts.iter().map(move |both| &*both[part])).collect();
        let mut corrections = vec![0.0; outputs.len() * weights.rows];
        let rows = outputs
            .iter_mut()
            .map(|output| &mut **output)
            .chain(corrections.chunks_mut(weights.rows));
        self.multiply(weights, &parts, &mut rows.collect::<Vec<_>>());
        outputs.par_iter_mut().zip(corrections.par_chunks(weights.rows)).for_each(
            |(output, corrections)| {
                output
                    .iter_mut()
                    .zip(corrections)
                    .for_each(|(value, correction)| *value += correction);
            },
        );
    }

    /// Reads an attention mask, which has a row of F16 biases for each token. `group` is the number
    /// of query heads for each key head.
    pub(crate) fn visibility(self, mask: &[&[u16]], group: usize) -> MaskVisibility {
        with_simd!(self, |simd| MaskVisibility::new(simd, mask, group))
    }

    /// Computes attention, and writes a row to `output` for each head of each token.
    pub(crate) fn attend(self, attention: &AttentionInputs, output: &mut [f32]) {
        with_simd!(self, |simd| attention.compute(simd, output))
    }

    /// Computes the logarithm of the softmax's denominator.
    pub(crate) fn log_sum_exp(self, logits: &[f32]) -> f32 {
        with_simd!(self, |simd| simd::log_sum_exp(simd, logits))
    }
}
