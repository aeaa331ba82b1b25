//! Generates the JSON Schema of a world file from its config types.

use std::sync::LazyLock;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use super::misplaced::BELONGS;
use super::world::WorldConfig;

pub(crate) static WORLD_SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<WorldConfig>);

/// Returns the schema that a file of type `T` is checked against.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    generate::<T>(settings())
}

fn settings() -> SchemaSettings {
    SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true)
}

fn generate<T: JsonSchema>(settings: SchemaSettings) -> Value {
    settings.into_generator().into_root_schema_for::<T>().into()
}

/// Returns the JSON Schema of a world file, for editors. It requires no key, since a world that
/// extends another may leave out any.
pub fn schema() -> String {
    let relax = |schema: &mut schemars::Schema| {
        schema.remove("required");
        schema.remove(BELONGS);
    };
    format!("{:#}", generate::<WorldConfig>(settings().with_transform(RecursiveTransform(relax))))
}

pub(crate) fn top_level_keys() -> impl Iterator<Item = &'static str> {
    WORLD_SCHEMA["properties"]
        .as_object()
        .into_iter()
        .flat_map(|keys| keys.keys().map(String::as_str))
}

pub(crate) fn is_top_level(key: &str) -> bool {
    WORLD_SCHEMA["properties"].get(key).is_some()
}
