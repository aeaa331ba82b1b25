//! The numbers that sentences show, such as a stat or a poll, and how they are rounded and written.

use std::sync::Arc;

use super::template::SlotOwner;
use crate::ids::{AttributeId, NumberId};

/// A slot that shows the value of an expression, such as `{metrics.poll:%}`.
#[derive(Clone, Debug, PartialEq)]
pub struct ShownNumber {
    /// The text between the slot's braces, as it is written.
    pub source: String,
    pub format: SlotFormat,
    /// For a category, such as a place's name, the text of each value. The value 0 is a gap.
    pub labels: Option<Arc<[String]>>,
    /// The attributes that the expression reads.
    pub attributes: Vec<(SlotOwner, AttributeId)>,
    /// Whether a prompt cannot do without the slot's sentence. Without a value, such a slot reads
    /// "unknown". Any other slot's sentence is left out.
    pub is_needed: bool,
}

impl ShownNumber {
    /// Returns what the slot keeps of a value, or `None` if it has nothing to show.
    pub fn shown(&self, value: f64) -> Option<f64> {
        self.format.round(value).filter(|&value| self.labels.is_none() || value > 0.0)
    }

    /// Returns the text of a value that is [shown](Self::shown).
    pub fn text(&self, value: f64) -> String {
        let label = |labels: &Arc<[String]>| labels[value as usize].clone();
        self.labels.as_ref().map_or_else(|| self.format.text(value), label)
    }
}

/// How a number is rounded and written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotFormat {
    /// The whole part, with any decimals that are needed for two significant digits.
    Short,
    /// This many decimals.
    Decimals(u8),
    /// A share as a percentage, with this many decimals.
    Percent(u8),
}

impl SlotFormat {
    /// The most decimals that a number is written with.
    pub const MAX_DECIMALS: u8 = 6;

    /// Rounds a value to what is shown. A percentage stays a share, so "54%" is 0.54. Returns
    /// `None` if the value is not finite, or is too large to round.
    pub fn round(self, value: f64) -> Option<f64> {
        let scale_of = |decimals: u8| 10u64.pow(decimals.into()) as f64;
        let scale = scale_of(match self {
            Self::Short => (0..Self::MAX_DECIMALS)
                .find(|&decimals| value.abs() * scale_of(decimals) >= 10.0)
                .unwrap_or(Self::MAX_DECIMALS),
            Self::Decimals(decimals) => decimals,
            Self::Percent(decimals) => decimals + 2,
        });
        // Adding zero turns -0 into 0.
        Some((value * scale).round() / scale + 0.0).filter(|rounded| rounded.is_finite())
    }

    /// Returns the text of a value that has been [rounded](Self::round).
    pub fn text(self, rounded: f64) -> String {
        match self {
            Self::Short => rounded.to_string(),
            Self::Decimals(decimals) => format!("{rounded:.*}", usize::from(decimals)),
            Self::Percent(decimals) => format!("{:.*}%", usize::from(decimals), 100.0 * rounded),
        }
    }
}

/// The rounded values of a question's numbers at one moment. A number that has no value is absent.
/// This is one null pointer in a question that has no numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NumberValues(Option<Arc<PartitionedValues>>);

#[derive(Debug, PartialEq)]
struct PartitionedValues {
    /// The values that the choice's prompt shows, and then the rest. Each part is sorted by id.
    values: Vec<(NumberId, f64)>,
    shown: usize,
}

impl NumberValues {
    /// The values of a sentence that is filled outside any situation.
    pub const NONE: &Self = &Self(None);

    pub(crate) fn new(mut values: Vec<(NumberId, f64)>, shown: &[NumberId]) -> Self {
        values.sort_unstable_by_key(|&(id, _)| (!shown.contains(&id), id));
        let shown = values.partition_point(|(id, _)| shown.contains(id));
        Self((!values.is_empty()).then(|| Arc::new(PartitionedValues { values, shown })))
    }

    /// Returns every value, shown or not.
    pub fn all(&self) -> &[(NumberId, f64)] {
        self.0.as_ref().map_or(&[], |parts| &parts.values)
    }

    pub(crate) fn shown(&self) -> &[(NumberId, f64)] {
        self.0.as_ref().map_or(&[], |parts| &parts.values[..parts.shown])
    }
}

#[cfg(test)]
mod tests {
    use super::SlotFormat::{Decimals, Percent, Short};

    #[test]
    fn a_number_is_rounded_to_what_is_written() {
        for (format, value, rounded, text) in [
            (Short, 1234.5, 1235.0, "1235"),
            (Short, 47.3, 47.0, "47"),
            (Short, -4.26, -4.3, "-4.3"),
            (Short, 3.0, 3.0, "3"),
            (Short, 0.05449, 0.054, "0.054"),
            (Short, -1e-9, 0.0, "0"),
            (Decimals(2), 3.0, 3.0, "3.00"),
            (Decimals(0), -0.2, 0.0, "0"),
            (Percent(0), 0.5449, 0.54, "54%"),
            (Percent(1), 0.5449, 0.545, "54.5%"),
        ] {
            assert_eq!((format.round(value), &*format.text(rounded)), (Some(rounded), text));
        }
        assert_eq!([Short.round(f64::NAN), Percent(0).round(f64::MAX)], [None; 2]);
    }
}
