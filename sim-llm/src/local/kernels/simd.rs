//! Defines the vector operations that the kernels need of a processor, and the functions built
//! directly on them.
//!
//! All generic code must be inlined into [`Simd::enabled`], or its vector operations become calls.

use std::cell::Cell;
use std::thread::LocalKey;

/// The most lanes that any vector has.
pub(super) const MAX_LANES: usize = 16;

/// A square matrix of vectors, of which only the first [`Simd::LANES`] are used.
pub(super) type VectorSquare<S> = [<S as Simd>::Vector; MAX_LANES];

/// A set of vector instructions. Holding a value proves that the processor has them.
///
/// A lane is a 32-bit *word*: a float, an integer, or several small numbers. Memory for words is
/// always `f32`, whatever they hold.
pub(super) trait Simd: Copy + Send + Sync {
    type Vector: Copy;
    const LANES: usize;
    /// The number of integers in a word of [`dot_integers`](Self::dot_integers): 2 or 4.
    const INTEGERS: usize;
    /// The amount added to each weight for `dot_integers`, where that needs them unsigned.
    const WEIGHT_BIAS: i16 = 0;
    const HAS_BF16: bool = false;

    /// Runs `work`, which must be `#[inline(always)]`, compiled for these instructions.
    fn enabled<R>(self, work: impl FnOnce() -> R) -> R;

    fn splat(self, value: f32) -> Self::Vector;
    fn load(self, from: &[f32]) -> Self::Vector;
    /// Loads F16 numbers as floats.
    fn load_halves(self, from: &[u16]) -> Self::Vector;
    fn store(self, vector: Self::Vector, to: &mut [f32]);
    /// Widens one F16 number.
    fn widen(self, half: u16) -> f32;
    fn prefetch(self, _address: *const u8) {}
    fn transpose(self, square: &mut VectorSquare<Self>);

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Takes the larger value in each lane, or `b` where either is NaN.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul_add(self, a: Self::Vector, b: Self::Vector, sum: Self::Vector) -> Self::Vector;

    /// Rounds to the nearest integer, with ties going to the even one.
    fn to_integers(self, floats: Self::Vector) -> Self::Vector;
    fn to_floats(self, integers: Self::Vector) -> Self::Vector;
    fn add_integers(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn shift_left(self, words: Self::Vector, bits: u32) -> Self::Vector;
    fn shift_right(self, words: Self::Vector, bits: u32) -> Self::Vector;

    /// Adds to each lane of `sum` the dot product of the integers in that lane's two words.
    fn dot_integers(
        self,
        sum: Self::Vector,
        weights: Self::Vector,
        inputs: Self::Vector,
    ) -> Self::Vector;

    /// Adds each lane's dot product of BF16 pairs to `sum`. It needs [`HAS_BF16`](Self::HAS_BF16).
    fn dot_bf16(self, _sum: Self::Vector, _: Self::Vector, _: Self::Vector) -> Self::Vector {
        unreachable!("these instructions have no BF16 product")
    }

    /// Adds each lane's product of floats to `sum`.
    #[inline(always)]
    fn dot_floats(
        self,
        sum: Self::Vector,
        weights: Self::Vector,
        inputs: Self::Vector,
    ) -> Self::Vector {
        self.mul_add(weights, inputs, sum)
    }

    #[inline(always)]
    fn splat_bits(self, bits: u32) -> Self::Vector {
        self.splat(f32::from_bits(bits))
    }

    /// Loads the numbers from `start`, with zeros for those past the end.
    #[inline(always)]
    fn load_padded(self, from: &[f32], start: usize) -> Self::Vector {
        match from.get(start..start + Self::LANES) {
            Some(whole) => self.load(whole),
            None => self.load(&padded(from, start)),
        }
    }

    /// Loads the F16 numbers from `start`, with zeros for those past the end.
    #[inline(always)]
    fn load_halves_padded(self, from: &[u16], start: usize) -> Self::Vector {
        match from.get(start..start + Self::LANES) {
            Some(whole) => self.load_halves(whole),
            None => self.load_halves(&padded(from, start)),
        }
    }

    /// Stores as many lanes as `to` has room for.
    #[inline(always)]
    fn store_some(self, vector: Self::Vector, to: &mut [f32]) {
        if to.len() >= Self::LANES {
            return self.store(vector, to);
        }
        let mut lanes = [0.0; MAX_LANES];
        self.store(vector, &mut lanes);
        to.copy_from_slice(&lanes[..to.len()]);
    }

    /// Loads a vector for each of the columns from `start`, with one of the `rows` in each lane.
    #[inline(always)]
    fn load_columns(self, rows: &[&[f32]], start: usize) -> VectorSquare<Self> {
        let mut square = [self.splat(0.0); MAX_LANES];
        for (lane, vector) in square.iter_mut().enumerate().take(Self::LANES) {
            if let Some(row) = rows.get(lane) {
                *vector = self.load_padded(row, start);
            }
        }
        self.transpose(&mut square);
        square
    }

    /// Computes e to the power `x`, for `x` up to 88, within two parts in ten million. From −88
    /// down it is exactly zero.
    #[inline(always)]
    fn exp(self, x: Self::Vector) -> Self::Vector {
        // This is ln 2 in two parts, so that the first part times any exponent is exact.
        const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
        let x = self.max(self.splat(-88.0), x);
        let exponent = self.to_integers(self.mul(x, self.splat(std::f32::consts::LOG2_E)));
        let mut rest = x;
        for part in LN_2 {
            rest = self.mul_add(self.to_floats(exponent), self.splat(-part), rest);
        }
        let mut series = self.splat(1.0 / 5040.0);
        for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
            series = self.mul_add(series, rest, self.splat(1.0 / factorial));
        }
        self.mul(series, self.shift_left(self.add_integers(exponent, self.splat_bits(127)), 23))
    }
}

#[cold]
fn padded<T: Copy + Default>(from: &[T], start: usize) -> [T; MAX_LANES] {
    std::array::from_fn(|lane| from.get(start + lane).copied().unwrap_or_default())
}

/// Computes the logarithm of the sum of the logits' exponentials. It keeps [`MAX_LANES`] partial
/// sums whatever the vectors' width, so that all widths give the same bits.
pub(super) fn log_sum_exp<S: Simd>(simd: S, logits: &[f32]) -> f32 {
    let (whole, rest) = logits.as_chunks::<MAX_LANES>();
    let last = [std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(f32::MIN))];
    simd.enabled(
        #[inline(always)]
        || {
            let mut maxima = [f32::MIN; MAX_LANES];
            for chunk in whole.iter().chain(&last) {
                for (maxima, logits) in maxima.chunks_mut(S::LANES).zip(chunk.chunks(S::LANES)) {
                    simd.store(simd.max(simd.load(logits), simd.load(maxima)), maxima);
                }
            }
            let maximum = maxima.into_iter().fold(f32::MIN, f32::max);
            let mut sums = [0.0; MAX_LANES];
            for chunk in whole.iter().chain(&last) {
                for (sums, logits) in sums.chunks_mut(S::LANES).zip(chunk.chunks(S::LANES)) {
                    let terms = simd.exp(simd.sub(simd.load(logits), simd.splat(maximum)));
                    simd.store(simd.add(simd.load(sums), terms), sums);
                }
            }
            maximum + libm::log(sums.into_iter().map(f64::from).sum()) as f32
        },
    )
}

/// Lends `work` a slice of `words` that starts on a cache line, from a buffer that the thread
/// keeps. The slice holds whatever the last borrower left in it.
pub(super) fn with_scratch<R>(
    buffer: &'static LocalKey<Cell<Vec<f32>>>,
    words: usize,
    work: impl FnOnce(&mut [f32]) -> R,
) -> R {
    let mut memory = buffer.take();
    memory.resize(memory.len().max(words + MAX_LANES), 0.0);
    let start = memory.as_ptr().align_offset(MAX_LANES * size_of::<f32>());
    let result = work(&mut memory[start..start + words]);
    buffer.set(memory);
    result
}

/// A row of results that several tasks write to, each in a different part.
#[derive(Clone, Copy)]
pub(super) struct SharedRow(*mut [f32]);

// SAFETY: the row is reached only through `part`, whose callers keep their parts apart.
unsafe impl Sync for SharedRow {}

impl SharedRow {
    pub(super) fn new(row: &mut [f32]) -> Self {
        Self(row)
    }

    /// Returns `len` numbers from `start`, or as many as there are.
    ///
    /// # Safety
    /// The row must still be borrowed, and nothing else may use this part meanwhile.
    #[inline(always)]
    pub(super) unsafe fn part<'a>(self, start: usize, len: usize) -> &'a mut [f32] {
        assert!(start <= self.0.len());
        let len = len.min(self.0.len() - start);
        // SAFETY: the part is within the row, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.0.cast::<f32>().add(start), len) }
    }
}
