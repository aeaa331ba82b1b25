//! The plain values of a world file, each with its place in the text.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, Visitor};

/// A range of bytes in a file's text.
pub type Span = std::ops::Range<usize>;
pub type Text = Spanned<String>;
pub type Number = Spanned<f64>;
pub type Count = Spanned<u32>;
/// The source of an expression, or a plain number or truth value.
pub type Code = Spanned<Scalar>;
/// A table of named entries, in the order of the file.
pub type Named<T> = IndexMap<Text, T>;

/// A value with its span in the file. It wraps `toml::Spanned` to give it the schema of `T`.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(transparent)]
pub struct Spanned<T>(toml::Spanned<T>);

impl<T> Spanned<T> {
    pub fn new(span: Span, value: T) -> Self {
        Self(toml::Spanned::new(span, value))
    }

    pub fn span(&self) -> Span {
        self.0.span()
    }

    pub fn get_ref(&self) -> &T {
        self.0.get_ref()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get_ref().fmt(formatter)
    }
}

impl std::borrow::Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self.get_ref()
    }
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

/// A string, a number or a truth value, stored as text.
#[derive(Clone)]
pub struct Scalar {
    pub text: String,
    pub is_quoted: bool,
}

impl Scalar {
    /// Returns the value as a number, unless it is quoted. A truth value counts as 0 or 1.
    pub fn number(&self) -> Option<f64> {
        let truth = self.truth().map(f64::from);
        truth.or(self.text.parse().ok().filter(|_| !self.is_quoted))
    }

    /// Returns the value if it is an unquoted `true` or `false`.
    pub fn truth(&self) -> Option<bool> {
        self.text.parse().ok().filter(|_| !self.is_quoted)
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Expression".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["boolean", "number", "string"] })
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ScalarVisitor;

        fn bare<E>(value: impl ToString) -> Result<Scalar, E> {
            Ok(Scalar { text: value.to_string(), is_quoted: false })
        }

        impl Visitor<'_> for ScalarVisitor {
            type Value = Scalar;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a number, or an expression in quotes")
            }

            fn visit_str<E>(self, value: &str) -> Result<Scalar, E> {
                Ok(Scalar { text: value.into(), is_quoted: true })
            }

            fn visit_bool<E>(self, value: bool) -> Result<Scalar, E> {
                bare(value)
            }

            fn visit_i64<E>(self, value: i64) -> Result<Scalar, E> {
                bare(value)
            }

            fn visit_f64<E>(self, value: f64) -> Result<Scalar, E> {
                bare(value)
            }
        }

        deserializer.deserialize_any(ScalarVisitor)
    }
}

/// A value that the schema check accepts as it is, such as a world's keys in an experiment's file.
#[derive(Deserialize, JsonSchema)]
#[schemars(extend("any" = true))]
pub struct AnyValue(#[schemars(with = "serde_json::Value")] IgnoredAny);
