//! Collects errors and warnings, and renders each at its place in a world file.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use sim_import::Remarks;

use crate::config::{Span, Text};
use crate::layers::origins::SourceMap;
use crate::layers::world_text::{Layer, LayerAuthor, LayerOrigin, WorldText};

/// The largest number of errors, and of warnings, that are shown at once.
const MAX_SHOWN: usize = 100;

/// The reason why a world cannot be used, worded for its author.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(pub(crate) String);

impl LoadError {
    pub fn new(message: String) -> Self {
        Self(message)
    }
}

/// Collects every error in a world, so that its author sees them all at once.
pub(crate) struct Diagnostics<'a> {
    source: &'a WorldText,
    origins: SourceMap,
    /// The offset of each line, in each layer.
    line_starts: Vec<Vec<usize>>,
    /// The errors. One that has no span is about another file, and its message says where.
    errors: Vec<(Option<Span>, String)>,
    warnings: Vec<(Option<Span>, String)>,
    /// The spans at which a mistake was replaced by a placeholder. No more errors are reported
    /// there.
    placeholders: HashSet<Span>,
    /// Warnings about files that may explain an error, and so are shown with any.
    causes: Vec<String>,
    /// Whether a file could not be read, so that its names are not known.
    lacks_file: bool,
    pub(crate) remarks: Remarks,
}

impl<'a> Diagnostics<'a> {
    pub(crate) fn new(source: &'a WorldText) -> Self {
        let line_starts = |layer: &Layer| {
            [0].into_iter()
                .chain(layer.text.match_indices('\n').map(|(offset, _)| offset + 1))
                .collect()
        };

        Self {
            source,
            origins: SourceMap::new(source),
            line_starts: source.layers.iter().map(line_starts).collect(),
            errors: Vec::new(),
            warnings: Vec::new(),
            placeholders: HashSet::new(),
            causes: Vec::new(),
            lacks_file: false,
            remarks: Remarks { notes: Vec::new(), warnings: source.warnings.clone() },
        }
    }

    /// Records an error, unless it probably follows from an earlier one.
    pub(crate) fn error(&mut self, span: Span, message: impl Into<String>) {
        let message = message.into();
        let may_be_in_file = |noun: &&str| message.starts_with(&format!("there is no {noun} "));
        let follows_from_file =
            self.lacks_file && ["name", "attribute", "person", "value"].iter().any(may_be_in_file);
        if !self.placeholders.contains(&span) && !follows_from_file {
            self.errors.push((Some(span), message));
        }
    }

    /// Records that a file which the world needs cannot be read.
    pub(crate) fn unreadable(&mut self, message: String) {
        self.lacks_file = true;
        self.error_elsewhere(message);
    }

    pub(crate) fn lacks_file(&self) -> bool {
        self.lacks_file
    }

    pub(crate) fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    pub(crate) fn source(&self) -> &'a WorldText {
        self.source
    }

    /// Returns the author of the layer that a span came from.
    pub(crate) fn author(&self, span: &Span) -> LayerAuthor {
        self.layer(span).author
    }

    fn layer(&self, span: &Span) -> &Layer {
        let (layer, _) = self.origins.locate(span);
        &self.source.layers[layer]
    }

    /// Returns the span of a top-level key.
    pub(crate) fn key(&self, name: &str) -> Span {
        let table = toml::de::DeTable::parse(&self.source.text).ok();
        table
            .and_then(|table| table.get_ref().get_key_value(name).map(|(key, _)| key.span()))
            .unwrap_or_default()
    }

    /// Records an error whose value is replaced by a placeholder, and ignores later errors at its
    /// span.
    pub(crate) fn error_with_placeholder(&mut self, span: Span, message: String) {
        self.errors.push((Some(span.clone()), message));
        self.placeholders.insert(span);
    }

    /// Records an error in a file that the world reads.
    pub(crate) fn error_elsewhere(&mut self, message: String) {
        self.errors.push((None, message));
    }

    pub(crate) fn warn(&mut self, span: Span, message: String) {
        self.warnings.push((Some(span), message));
    }

    /// Records a warning about a file, which is shown even if the world has errors.
    pub(crate) fn warn_of_cause(&mut self, warning: String) {
        self.causes.push(format!("warning: {warning}"));
        if !self.remarks.warnings.contains(&warning) {
            self.remarks.warnings.push(warning);
        }
    }

    pub(crate) fn note(&mut self, note: String) {
        self.remarks.notes.push(note);
    }

    /// Records `message` unless `holds`, and returns `holds`.
    pub(crate) fn require(&mut self, holds: bool, span: Span, message: impl Into<String>) -> bool {
        if !holds {
            self.error(span, message);
        }
        holds
    }

    /// Returns whether there are more errors than will be shown.
    pub(crate) fn is_full(&self) -> bool {
        self.errors.len() > MAX_SHOWN
    }

    /// Records the first syntax error of each line, since the others mostly follow from it.
    pub(crate) fn syntax_errors(&mut self, errors: &[toml::de::Error]) {
        let mut lines = HashSet::new();
        for error in errors {
            let span = error.span().unwrap_or_default();
            let (layer, layer_span) = self.origins.locate(&span);
            if lines.insert((layer, self.line(layer, layer_span.start))) {
                let rest = self.source.text.get(span.start..).unwrap_or_default();
                let hint = match rest.chars().next() {
                    Some('“' | '”' | '‘' | '’') => "; use straight quotes, not curly ones",
                    _ => "",
                };
                self.error(span, format!("{}{hint}", error.message()));
            }
        }
    }

    /// Returns the span of `part` of the string `value`, which the file has at `span`. If escapes
    /// make the written string differ from `value`, it returns the whole span.
    pub(crate) fn within(&self, span: Span, value: &str, part: Span) -> Span {
        match self.source.text.get(span.clone()).and_then(|written| written.find(value)) {
            Some(start) if !part.is_empty() && !self.placeholders.contains(&span) => {
                span.start + start + part.start..span.start + start + part.end
            }
            _ => span,
        }
    }

    /// Returns `FILE:LINE` for a span, for errors that come later, during a run.
    pub(crate) fn place(&self, span: &Span) -> Arc<str> {
        let (layer, span) = self.origins.locate(span);
        match &self.source.layers[layer].origin {
            LayerOrigin::File(name) => {
                format!("{name}:{}", self.line(layer, span.start) + 1).into()
            }
            LayerOrigin::Flag(key) => {
                format!("the line that a flag gave `{}`", key.join(".")).into()
            }
        }
    }

    /// Resolves a path in the world against the folder of the file that has it.
    pub(crate) fn path(&self, path: &Text) -> PathBuf {
        self.layer(&path.span()).folder.join(path.get_ref())
    }

    /// Returns the line that contains an offset, counting from 0.
    fn line(&self, layer: usize, offset: usize) -> usize {
        self.line_starts[layer].partition_point(|&start| start <= offset) - 1
    }

    /// Records one last error, and returns all of them.
    pub(crate) fn single(mut self, span: Option<Span>, message: &str) -> LoadError {
        self.error(span.unwrap_or(0..0), message);
        self.report()
    }

    /// Returns the notes and warnings, or the errors if there are any.
    pub(crate) fn finish(self) -> Result<Remarks, LoadError> {
        if !self.errors.is_empty() {
            return Err(self.report());
        }
        let (warnings, _) = self.rendered(&self.warnings);
        let mut remarks = self.remarks;
        remarks.warnings.extend(warnings);
        Ok(remarks)
    }

    pub(crate) fn report(self) -> LoadError {
        let (mut errors, count) = self.rendered(&self.errors);
        errors.extend(self.causes.iter().take(MAX_SHOWN).cloned());
        let WorldText { noun, origin, .. } = self.source;
        let title = match count {
            1 => format!("the {noun} `{origin}` has an error"),
            ..=MAX_SHOWN => format!("the {noun} `{origin}` has {count} errors"),
            _ => format!("the {noun} `{origin}` has {count} errors; the first {MAX_SHOWN} follow"),
        };
        LoadError(format!("{title}\n\n{}", errors.join("\n\n")))
    }

    /// Renders the first [`MAX_SHOWN`] messages, in the order of the files. Returns the number of
    /// all distinct messages too.
    fn rendered(&self, messages: &[(Option<Span>, String)]) -> (Vec<String>, usize) {
        let located = |(span, message): &(Option<Span>, String)| {
            let place = span.as_ref().map(|span| self.origins.locate(span));
            (place.map(|(layer, span)| (layer, span.start, span.end)), message.clone())
        };
        let mut messages: Vec<_> = messages.iter().map(located).collect();
        messages.sort();
        messages.dedup();
        let count = messages.len();
        let render = |(place, message)| match place {
            Some((layer, start, end)) => self.snippet(layer, start..end, message),
            None => message,
        };
        (messages.into_iter().take(MAX_SHOWN).map(render).collect(), count)
    }

    /// Renders a message with the line that it points at.
    fn snippet(&self, layer: usize, span: Span, message: String) -> String {
        let Layer { origin, text, .. } = &self.source.layers[layer];
        // A table's span runs over all its lines, and the first is enough.
        let start = text.floor_char_boundary(span.start);
        let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
        let line = self.line(layer, start);
        let end = text.ceil_char_boundary(span.end).min(line_end);
        let line_start = self.line_starts[layer][line];
        let mark = AnnotationKind::Primary.span(start - line_start..end - line_start);
        let snippet = Snippet::source(&text[line_start..line_end]).annotation(mark);
        let (snippet, message) = match origin {
            LayerOrigin::File(name) => (snippet.path(name).line_start(line + 1), message),
            LayerOrigin::Flag(key) => {
                (snippet, format!("after a flag set `{}`: {message}", key.join(".")))
            }
        };
        let group = Level::ERROR.no_name().primary_title(message).element(snippet);
        Renderer::plain().render(&[group])
    }
}
