//! Lists the number types that converted weights can be stored in.

use std::str::FromStr;

/// The type that a converted model's matrices are stored in. Its debug form is GGUF's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WeightType {
    Q8_0,
    BF16,
    F16,
    Q4_0,
}

impl WeightType {
    pub(crate) const ALL: [Self; 4] = [Self::Q8_0, Self::BF16, Self::F16, Self::Q4_0];

    /// Estimates the size of a model with this many parameters.
    pub(crate) fn bytes_for(self, parameters: usize) -> usize {
        let block_of_32 = match self {
            Self::BF16 | Self::F16 => 64,
            Self::Q8_0 => 34,
            Self::Q4_0 => 18,
        };
        parameters / 32 * block_of_32
    }
}

impl FromStr for WeightType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found =
            Self::ALL.into_iter().find(|kind| format!("{kind:?}").eq_ignore_ascii_case(text));
        found.ok_or_else(|| {
            format!("a checkpoint converts to F16, BF16, Q8_0 or Q4_0, not `{text}`")
        })
    }
}
