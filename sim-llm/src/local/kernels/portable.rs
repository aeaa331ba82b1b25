//! Implements [`Simd`] with plain arrays, which the compiler turns into the instructions that every
//! processor of its family has, such as NEON on ARM. With `DOT`, products of bytes use ARM's
//! dot-product instruction.

use std::array::from_fn;

use super::simd::{Simd, VectorSquare};

const LANES: usize = 8;
type PortableVector = [f32; LANES];

#[derive(Clone, Copy)]
pub(crate) struct Portable<const DOT: bool>(());

impl<const DOT: bool> Portable<DOT> {
    pub(super) fn detect() -> Option<Self> {
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("dotprod") {
            return Some(Self(()));
        }
        (!DOT).then_some(Self(()))
    }
}

/// Defines methods that compute each lane from the same lane of their arguments.
macro_rules! lane_by_lane {
    ($(fn $name:ident($($vector:ident),* $(; $bits:ident)?) $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($vector: PortableVector),* $(, $bits: u32)?) -> PortableVector {
            let mut result = [0.0; LANES];
            for lane in 0..LANES {
                $(let $vector = $vector[lane];)*
                result[lane] = $body;
            }
            result
        }
    )*};
}

impl<const DOT: bool> Simd for Portable<DOT> {
    type Vector = PortableVector;
    const LANES: usize = LANES;
    const INTEGERS: usize = if DOT { 4 } else { 2 };

    fn enabled<R>(self, work: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "aarch64")]
        if const { DOT } {
            // SAFETY: `detect` found the feature.
            return unsafe { arm::enabled(work) };
        }
        work()
    }

    #[inline(always)]
    fn splat(self, value: f32) -> PortableVector {
        [value; LANES]
    }

    #[inline(always)]
    fn load(self, from: &[f32]) -> PortableVector {
        from[..LANES].as_chunks().0[0]
    }

    #[inline(always)]
    fn load_halves(self, from: &[u16]) -> PortableVector {
        let halves: [u16; LANES] = from[..LANES].as_chunks().0[0];
        from_fn(|lane| self.widen(halves[lane]))
    }

    #[inline(always)]
    fn store(self, vector: PortableVector, to: &mut [f32]) {
        to[..LANES].copy_from_slice(&vector);
    }

    /// Moves the bits into place and corrects the exponent with a multiplication. Unlike the `half`
    /// crate's conversion, this compiles to vector instructions.
    #[inline(always)]
    fn widen(self, half: u16) -> f32 {
        let sign = u32::from(half & 0x8000) << 16;
        let magnitude = u32::from(half & 0x7fff) << 13;
        let not_finite = if half & 0x7c00 == 0x7c00 { 0x7f80_0000 } else { 0 };
        let scaled = f32::from_bits(magnitude) * f32::from_bits((127 + 112) << 23);
        f32::from_bits(scaled.to_bits() | not_finite | sign)
    }

    #[inline(always)]
    fn transpose(self, square: &mut VectorSquare<Self>) {
        let old = *square;
        for (row, vector) in square.iter_mut().enumerate().take(LANES) {
            *vector = from_fn(|lane| old[lane][row]);
        }
    }

    lane_by_lane! {
        fn add(a, b) { a + b }
        fn sub(a, b) { a - b }
        fn mul(a, b) { a * b }
        fn div(a, b) { a / b }
        fn max(a, b) { if a > b { a } else { b } }
        // An x86 processor that needs these kernels has no fused instruction.
        fn mul_add(a, b, sum) { if cfg!(target_arch = "x86_64") { a * b + sum } else { a.mul_add(b, sum) } }
        fn to_integers(float) { f32::from_bits(float.round_ties_even() as i32 as u32) }
        fn to_floats(integer) { integer.to_bits() as i32 as f32 }
        fn add_integers(a, b) { f32::from_bits(a.to_bits().wrapping_add(b.to_bits())) }
        fn and(a, b) { f32::from_bits(a.to_bits() & b.to_bits()) }
        fn shift_left(word; bits) { f32::from_bits(word.to_bits() << bits) }
        fn shift_right(word; bits) { f32::from_bits(word.to_bits() >> bits) }
    }

    #[inline(always)]
    fn dot_integers(
        self,
        sum: PortableVector,
        weights: PortableVector,
        inputs: PortableVector,
    ) -> PortableVector {
        #[cfg(target_arch = "aarch64")]
        if DOT {
            // SAFETY: `detect` found the feature.
            return unsafe { arm::dot_bytes(sum, weights, inputs) };
        }
        let products = from_fn(|lane| {
            let a = weights[lane].to_bits() as i32;
            let b = inputs[lane].to_bits() as i32;
            f32::from_bits(((a >> 16) * (b >> 16) + (a << 16 >> 16) * (b << 16 >> 16)) as u32)
        });
        self.add_integers(sum, products)
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::int32x4_t;
    use std::arch::asm;
    use std::mem::transmute;

    use super::PortableVector;

    #[target_feature(enable = "dotprod")]
    pub(super) fn enabled<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    /// Adds dot products of bytes to `sum`. It uses assembly, since the intrinsic is not stable.
    #[inline]
    #[target_feature(enable = "dotprod")]
    pub(super) fn dot_bytes(
        sum: PortableVector,
        weights: PortableVector,
        inputs: PortableVector,
    ) -> PortableVector {
        // SAFETY: both types are 32 bytes with no invalid values, and `sdot` touches only
        // registers.
        unsafe {
            let [mut sum, weights, inputs] =
                transmute::<[PortableVector; 3], [[int32x4_t; 2]; 3]>([sum, weights, inputs]);
            for half in 0..2 {
                asm!(
                    "sdot {:v}.4s, {:v}.16b, {:v}.16b",
                    inout(vreg) sum[half], in(vreg) weights[half], in(vreg) inputs[half],
                    options(pure, nomem, nostack),
                );
            }
            transmute::<[int32x4_t; 2], PortableVector>(sum)
        }
    }
}
