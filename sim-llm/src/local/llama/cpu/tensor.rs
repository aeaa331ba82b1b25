//! Gives safe access to the tensors of a graph that is being computed.

use std::ffi::CStr;
use std::ops::Deref;

use llama_cpp_sys_2 as sys;

/// A view of a ggml tensor in host memory.
#[derive(Clone, Copy)]
pub(super) struct GraphTensor<'a>(&'a sys::ggml_tensor);

// SAFETY: nothing changes a tensor's description while its graph is computed.
unsafe impl Sync for GraphTensor<'_> {}

impl Deref for GraphTensor<'_> {
    type Target = sys::ggml_tensor;

    fn deref(&self) -> &sys::ggml_tensor {
        self.0
    }
}

impl<'a> GraphTensor<'a> {
    /// # Safety
    /// The tensor and its sources must be allocated in host memory for as long as the view lasts.
    pub(super) unsafe fn new(raw: *const sys::ggml_tensor) -> Self {
        // SAFETY: the caller guarantees that the pointer is valid.
        Self(unsafe { &*raw })
    }

    pub(super) fn raw(self) -> *mut sys::ggml_tensor {
        std::ptr::from_ref(self.0).cast_mut()
    }

    pub(super) fn name(self) -> &'a [u8] {
        // SAFETY: ggml keeps a tensor's name a C string.
        unsafe { CStr::from_ptr(self.0.name.as_ptr()) }.to_bytes()
    }

    pub(super) fn source(self, index: usize) -> Option<Self> {
        // SAFETY: a source is null, or as valid as this tensor.
        unsafe { self.0.src[index].as_ref().map(Self) }
    }

    /// Returns the size of each dimension, from the innermost.
    pub(super) fn shape(self) -> [usize; 4] {
        self.ne.map(|size| size as usize)
    }

    pub(super) fn len(self) -> usize {
        self.shape().iter().product()
    }

    pub(super) fn needs_computing(self) -> bool {
        let views = [
            sys::GGML_OP_NONE,
            sys::GGML_OP_RESHAPE,
            sys::GGML_OP_VIEW,
            sys::GGML_OP_PERMUTE,
            sys::GGML_OP_TRANSPOSE,
        ];
        let is_wanted = self.flags & sys::GGML_TENSOR_FLAG_COMPUTE as i32 != 0;
        is_wanted && !views.contains(&self.op) && self.len() > 0
    }

    /// Tells whether the tensor has this type, with no gaps within a row.
    pub(super) fn has_rows_of(self, kind: sys::ggml_type) -> bool {
        // SAFETY: this looks up a constant.
        self.type_ == kind && self.nb[0] == unsafe { sys::ggml_type_size(kind) }
    }

    /// Returns the tensor's memory, from its first element to its last. `T` must be a plain number
    /// type.
    pub(super) fn values<T: Copy>(self) -> &'a [T] {
        assert!(self.data.cast::<T>().is_aligned());
        // SAFETY: the tensor has this many bytes, and an operation does not write to its sources.
        unsafe {
            std::slice::from_raw_parts(self.data.cast(), sys::ggml_nbytes(self.0) / size_of::<T>())
        }
    }

    /// Returns the row at these indices of the outer three dimensions.
    pub(super) fn row<T: Copy>(self, [i1, i2, i3]: [usize; 3]) -> &'a [T] {
        let start = i1 * self.nb[1] + i2 * self.nb[2] + i3 * self.nb[3];
        &self.values()[start / size_of::<T>()..][..self.shape()[0]]
    }

    /// Returns the memory of an operation's result, which must be contiguous floats.
    ///
    /// # Safety
    /// The operation must not work in place, and must ask for this only once.
    pub(super) unsafe fn output(self) -> &'a mut [f32] {
        // SAFETY: the assertion checks the size, and the caller that nothing else refers to it.
        unsafe {
            assert!(self.type_ == sys::GGML_TYPE_F32 && sys::ggml_is_contiguous(self.0));
            std::slice::from_raw_parts_mut(self.data.cast(), self.len())
        }
    }
}
