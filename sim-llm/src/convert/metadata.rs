//! Defines the keys and values of a GGUF header.

/// A value in a GGUF header.
#[derive(Debug, PartialEq)]
pub(super) enum GgufValue {
    Bool(bool),
    U32(u32),
    F32(f32),
    Text(String),
    Texts(Vec<String>),
    I32s(Vec<i32>),
    F32s(Vec<f32>),
}

pub(super) type GgufMetadata = Vec<(String, GgufValue)>;
