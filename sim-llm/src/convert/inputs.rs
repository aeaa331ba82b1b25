//! Names the files that a conversion reads.

/// The files that a model needs for conversion, besides its weights.
pub(crate) const REQUIRED: [&str; 2] = ["config.json", "tokenizer.json"];
const OPTIONAL: [&str; 2] = [TOKENIZER_CONFIG, "chat_template.jinja"];

pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(crate) const ADAPTER_CONFIG: &str = "adapter_config.json";
pub(crate) const ADAPTER_WEIGHTS: &str = "adapter_model.safetensors";

pub(crate) fn is_weights(name: &str) -> bool {
    name.starts_with("model") && name.ends_with(".safetensors")
}

pub(crate) fn is_input(name: &str) -> bool {
    is_weights(name)
        || [ADAPTER_CONFIG, ADAPTER_WEIGHTS].contains(&name)
        || REQUIRED.contains(&name)
        || OPTIONAL.contains(&name)
}
