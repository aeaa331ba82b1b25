//! A question's `history` key, which is a count or a table.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use super::values::{Count, Spanned, Text};

pub(crate) enum HistoryConfig {
    /// This many of the latest events, of any kind.
    Last(u32),
    Table(HistoryTableConfig),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HistoryTableConfig {
    /// The number of latest events that the prompt shows.
    pub(crate) last: Count,
    /// Only these kinds of memory count as events [all kinds].
    pub(crate) of: Option<Spanned<Vec<Text>>>,
}

impl JsonSchema for HistoryConfig {
    fn schema_name() -> Cow<'static, str> {
        "History".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = HistoryTableConfig::json_schema(generator);
        schema.insert("type".into(), ["integer", "object"].into());
        schema.insert("format".into(), "uint32".into());
        schema.insert("minimum".into(), 0.into());
        schema
    }
}

impl<'de> Deserialize<'de> for HistoryConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // An untagged enum would lose the spans within the table.
        struct HistoryVisitor;

        impl<'de> Visitor<'de> for HistoryVisitor {
            type Value = HistoryConfig;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a whole number, or a table")
            }

            fn visit_i64<E: Error>(self, last: i64) -> Result<HistoryConfig, E> {
                last.try_into().map(HistoryConfig::Last).map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<HistoryConfig, A::Error> {
                Deserialize::deserialize(MapAccessDeserializer::new(table))
                    .map(HistoryConfig::Table)
            }
        }

        deserializer.deserialize_any(HistoryVisitor)
    }
}
