//! Implements [`Simd`] for x86-64: AVX2 and AVX-512, each with or without VNNI's products of bytes.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::simd::{Simd, VectorSquare};

/// Defines methods that are each one expression of intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        #[allow(clippy::missing_transmute_annotations)]
        fn $name(self, $($argument: $kind),*) $(-> $result)? {
            // SAFETY: `self` proves that the processor has the instructions. Slices are cut to the
            // size that is read or written, and a vector's types differ only in name.
            unsafe { $body }
        }
    )*};
}

/// Calls `$work` from a function that is compiled with the `$features`.
macro_rules! call_with {
    ($features:literal, $work:ident) => {{
        #[target_feature(enable = $features)]
        fn call<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the type's `detect` found these features.
        unsafe { call($work) }
    }};
}

#[derive(Clone, Copy)]
pub(crate) struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub(super) fn detect() -> Option<Self> {
        let is_present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && (!VNNI || is_x86_feature_detected!("avxvnni"));
        is_present.then_some(Self(()))
    }
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    type Vector = __m256;
    const LANES: usize = 8;
    const INTEGERS: usize = if VNNI { 4 } else { 2 };
    const WEIGHT_BIAS: i16 = if VNNI { 128 } else { 0 };

    fn enabled<R>(self, work: impl FnOnce() -> R) -> R {
        match const { VNNI } {
            true => call_with!("avx2,fma,f16c,avxvnni", work),
            false => call_with!("avx2,fma,f16c", work),
        }
    }

    intrinsics! {
        fn splat(value: f32) -> __m256 { _mm256_set1_ps(value) }
        fn load(from: &[f32]) -> __m256 { _mm256_loadu_ps(from[..8].as_ptr()) }
        fn load_halves(from: &[u16]) -> __m256 { _mm256_cvtph_ps(_mm_loadu_si128(from[..8].as_ptr().cast())) }
        fn store(vector: __m256, to: &mut [f32]) { _mm256_storeu_ps(to[..8].as_mut_ptr(), vector) }
        fn widen(half: u16) -> f32 { _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(half.into()))) }
        fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        fn add(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        fn sub(a: __m256, b: __m256) -> __m256 { _mm256_sub_ps(a, b) }
        fn mul(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn div(a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
        fn max(a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
        fn mul_add(a: __m256, b: __m256, sum: __m256) -> __m256 { _mm256_fmadd_ps(a, b, sum) }
        fn to_integers(floats: __m256) -> __m256 { transmute(_mm256_cvtps_epi32(floats)) }
        fn to_floats(integers: __m256) -> __m256 { _mm256_cvtepi32_ps(transmute(integers)) }
        fn add_integers(a: __m256, b: __m256) -> __m256 { transmute(_mm256_add_epi32(transmute(a), transmute(b))) }
        fn and(a: __m256, b: __m256) -> __m256 { _mm256_and_ps(a, b) }
        fn shift_left(words: __m256, bits: u32) -> __m256 {
            transmute(_mm256_sllv_epi32(transmute(words), _mm256_set1_epi32(bits as i32)))
        }
        fn shift_right(words: __m256, bits: u32) -> __m256 {
            transmute(_mm256_srlv_epi32(transmute(words), _mm256_set1_epi32(bits as i32)))
        }
        fn dot_integers(sum: __m256, weights: __m256, inputs: __m256) -> __m256 {
            let [sum, weights, inputs]: [__m256i; 3] = transmute([sum, weights, inputs]);
            transmute(match VNNI {
                true => _mm256_dpbusd_avx_epi32(sum, weights, inputs),
                false => _mm256_add_epi32(sum, _mm256_madd_epi16(weights, inputs)),
            })
        }
        fn transpose(square: &mut VectorSquare<Self>) {
            // Each half becomes a transposed 4 × 4 square, and then the halves are exchanged.
            for _ in 0..2 {
                let old = *square;
                for (from, to) in [(0, 0), (1, 2), (4, 4), (5, 6)] {
                    square[to] = _mm256_unpacklo_ps(old[from], old[from + 2]);
                    square[to + 1] = _mm256_unpackhi_ps(old[from], old[from + 2]);
                }
            }
            let old = *square;
            for row in 0..4 {
                square[row] = _mm256_permute2f128_ps::<0x20>(old[row], old[row + 4]);
                square[row + 4] = _mm256_permute2f128_ps::<0x31>(old[row], old[row + 4]);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx512<const VNNI: bool, const BF16: bool>(());

impl<const VNNI: bool, const BF16: bool> Avx512<VNNI, BF16> {
    pub(super) fn detect() -> Option<Self> {
        let is_present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && (!(VNNI || BF16) || is_x86_feature_detected!("avx512vnni"))
            && (!BF16 || is_x86_feature_detected!("avx512bf16"));
        is_present.then_some(Self(()))
    }
}

impl<const VNNI: bool, const BF16: bool> Simd for Avx512<VNNI, BF16> {
    type Vector = __m512;
    const LANES: usize = 16;
    const INTEGERS: usize = if VNNI { 4 } else { 2 };
    const WEIGHT_BIAS: i16 = if VNNI { 128 } else { 0 };
    const HAS_BF16: bool = BF16;

    fn enabled<R>(self, work: impl FnOnce() -> R) -> R {
        if const { BF16 } {
            call_with!("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16", work)
        } else if const { VNNI } {
            call_with!("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni", work)
        } else {
            call_with!("avx512f,avx512bw,avx512dq,avx512vl", work)
        }
    }

    intrinsics! {
        fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn load(from: &[f32]) -> __m512 { _mm512_loadu_ps(from[..16].as_ptr()) }
        fn load_halves(from: &[u16]) -> __m512 { _mm512_cvtph_ps(_mm256_loadu_si256(from[..16].as_ptr().cast())) }
        fn store(vector: __m512, to: &mut [f32]) { _mm512_storeu_ps(to[..16].as_mut_ptr(), vector) }
        fn widen(half: u16) -> f32 { _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(half.into()))) }
        fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn div(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        fn max(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
        fn mul_add(a: __m512, b: __m512, sum: __m512) -> __m512 { _mm512_fmadd_ps(a, b, sum) }
        fn to_integers(floats: __m512) -> __m512 { transmute(_mm512_cvtps_epi32(floats)) }
        fn to_floats(integers: __m512) -> __m512 { _mm512_cvtepi32_ps(transmute(integers)) }
        fn add_integers(a: __m512, b: __m512) -> __m512 { transmute(_mm512_add_epi32(transmute(a), transmute(b))) }
        fn and(a: __m512, b: __m512) -> __m512 { _mm512_and_ps(a, b) }
        fn shift_left(words: __m512, bits: u32) -> __m512 {
            transmute(_mm512_sllv_epi32(transmute(words), _mm512_set1_epi32(bits as i32)))
        }
        fn shift_right(words: __m512, bits: u32) -> __m512 {
            transmute(_mm512_srlv_epi32(transmute(words), _mm512_set1_epi32(bits as i32)))
        }
        fn dot_integers(sum: __m512, weights: __m512, inputs: __m512) -> __m512 {
            let [sum, weights, inputs]: [__m512i; 3] = transmute([sum, weights, inputs]);
            transmute(match VNNI {
                true => _mm512_dpbusd_epi32(sum, weights, inputs),
                false => _mm512_add_epi32(sum, _mm512_madd_epi16(weights, inputs)),
            })
        }
        fn dot_bf16(sum: __m512, weights: __m512, inputs: __m512) -> __m512 {
            assert!(BF16);
            _mm512_dpbf16_ps(sum, transmute(inputs), transmute(weights))
        }
        fn transpose(square: &mut VectorSquare<Self>) {
            // Interleaving each row with the one 8 below, four times over, transposes the square.
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            for _ in 0..4 {
                let old = *square;
                for row in 0..8 {
                    square[2 * row] = _mm512_permutex2var_ps(old[row], low, old[row + 8]);
                    square[2 * row + 1] = _mm512_permutex2var_ps(old[row], high, old[row + 8]);
                }
            }
        }
    }
}
