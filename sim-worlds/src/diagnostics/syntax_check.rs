//! Checks that a file is valid TOML, in a version of the format that this build reads.

use sim_import::wording::with_article;
use toml_edit::DocumentMut;

use super::collector::{Diagnostics, LoadError};
use crate::layers::world_text::WorldText;

/// The version of the file format that this build reads.
const FORMAT: i64 = 1;

fn wrong_format(is_integer: bool) -> String {
    if is_integer {
        format!("this version of populace reads format {FORMAT}; a later one may read this")
    } else {
        format!("this must be a whole number, without quotes: {FORMAT}")
    }
}

impl WorldText {
    /// Fails unless the text is TOML in this version of the format. It is checked first, because
    /// errors about a newer format's keys would only confuse.
    pub(crate) fn check_syntax(&self) -> Result<(), LoadError> {
        let (table, errors) = toml::de::DeTable::parse_recoverable(&self.text);
        let mut diagnostics = Diagnostics::new(self);
        diagnostics.syntax_errors(&errors);
        if errors.is_empty() {
            match table.get_ref().get("format") {
                None => {
                    let file = with_article(self.noun);
                    diagnostics.error(0..0, format!("{file} starts with `format = {FORMAT}`"));
                }
                Some(format) if self.text[format.span()] != FORMAT.to_string() => {
                    diagnostics.error(format.span(), wrong_format(format.get_ref().is_integer()));
                }
                Some(_) => {}
            }
        }
        diagnostics.finish().map(drop)
    }

    /// Parses the text into a document that keeps its comments and layout.
    pub fn document(&self) -> Result<DocumentMut, LoadError> {
        self.check_syntax()?;
        self.text.parse().map_err(|error: toml_edit::TomlError| {
            Diagnostics::new(self).single(error.span(), error.message())
        })
    }
}
