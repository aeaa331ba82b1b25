//! Errors and warnings that point into a world file.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use sim_import::Remarks;

use crate::config::{Span, Text};
use crate::text::origins::SourceMap;
use crate::text::world_text::{Layer, LayerAuthor, LayerOrigin, WorldText};

/// The most errors, and the most warnings, that are shown at once.
const SHOWN: usize = 100;

/// Why a world cannot be used, worded for its author.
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
    /// For each layer.
    line_starts: Vec<Vec<usize>>,
    /// One with no span is about another file, and says where.
    errors: Vec<(Option<Span>, String)>,
    warnings: Vec<(Option<Span>, String)>,
    /// Where a stand-in has taken a mistake's place.
    mended: HashSet<Span>,
    /// Whether a file could not be read, so that its names are not known.
    lacks_file: bool,
    pub(crate) remarks: Remarks,
}

impl<'a> Diagnostics<'a> {
    pub(crate) fn new(source: &'a WorldText) -> Self {
        let line_starts = |layer: &Layer| {
            [0].into_iter().chain(layer.text.match_indices('\n').map(|(at, _)| at + 1)).collect()
        };
        let (errors, warnings, mended) = Default::default();
        Self {
            source,
            origins: SourceMap::new(source),
            line_starts: source.layers.iter().map(line_starts).collect(),
            errors,
            warnings,
            mended,
            lacks_file: false,
            remarks: Remarks { notes: Vec::new(), warnings: source.warnings.clone() },
        }
    }

    pub(crate) fn error(&mut self, span: Span, message: impl Into<String>) {
        let message = message.into();
        let may_be_in_file = |sort: &&str| message.starts_with(&format!("there is no {sort} "));
        let follows =
            self.lacks_file && ["name", "attribute", "person", "value"].iter().any(may_be_in_file);
        if !self.mended.contains(&span) && !follows {
            self.errors.push((Some(span), message));
        }
    }

    /// A file that the world needs cannot be read.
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

    pub(crate) fn author(&self, span: &Span) -> LayerAuthor {
        self.source.layers[self.origins.of(span).0].author
    }

    /// The place of a top-level key.
    pub(crate) fn key(&self, name: &str) -> Span {
        let table = toml::de::DeTable::parse(&self.source.text).ok();
        table.and_then(|it| Some(it.get_ref().get_key_value(name)?.0.span())).unwrap_or_default()
    }

    /// An error that is the last to be reported at its place.
    pub(crate) fn mended(&mut self, span: Span, message: String) {
        self.errors.push((Some(span.clone()), message));
        self.mended.insert(span);
    }

    /// An error in a file that the world reads.
    pub(crate) fn error_elsewhere(&mut self, message: String) {
        self.errors.push((None, message));
    }

    pub(crate) fn warn(&mut self, span: Span, message: String) {
        self.warnings.push((Some(span), message));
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

    /// Whether there are more errors than will be shown.
    pub(crate) fn is_full(&self) -> bool {
        self.errors.len() > SHOWN
    }

    /// The first of each line, since the others mostly follow from it.
    pub(crate) fn syntax_errors(&mut self, errors: &[toml::de::Error]) {
        let mut lines = HashSet::new();
        for error in errors {
            let span = error.span().unwrap_or_default();
            let (layer, there) = self.origins.of(&span);
            if lines.insert((layer, self.line(layer, there.start))) {
                let rest = self.source.text.get(span.start..).unwrap_or_default();
                let hint = match rest.chars().next() {
                    Some('“' | '”' | '‘' | '’') => "; use straight quotes, not curly ones",
                    _ => "",
                };
                self.error(span, format!("{}{hint}", error.message()));
            }
        }
    }

    /// The span of `part` of the string `value`, which the file has at `span`. If escapes keep it
    /// from standing there letter for letter, this is the whole string's.
    pub(crate) fn within(&self, span: Span, value: &str, part: Span) -> Span {
        match self.source.text.get(span.clone()).and_then(|written| written.find(value)) {
            Some(at) if !part.is_empty() && !self.mended.contains(&span) => {
                span.start + at + part.start..span.start + at + part.end
            }
            _ => span,
        }
    }

    /// `FILE:LINE`, for errors that come later, in a run.
    pub(crate) fn place(&self, span: &Span) -> Arc<str> {
        let (layer, span) = self.origins.of(span);
        match &self.source.layers[layer].origin {
            LayerOrigin::File(name) => {
                format!("{name}:{}", self.line(layer, span.start) + 1).into()
            }
            LayerOrigin::Flag(key) => {
                format!("the line that a flag gave `{}`", key.join(".")).into()
            }
        }
    }

    /// A path in the world starts from the file that has it.
    pub(crate) fn path(&self, path: &Text) -> PathBuf {
        self.source.layers[self.origins.of(&path.span()).0].folder.join(path.get_ref())
    }

    /// Counts from 0.
    fn line(&self, layer: usize, offset: usize) -> usize {
        self.line_starts[layer].partition_point(|&start| start <= offset) - 1
    }

    pub(crate) fn single(mut self, span: Option<Span>, message: &str) -> LoadError {
        self.error(span.unwrap_or(0..0), message);
        self.report()
    }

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
        let ((errors, count), WorldText { noun, origin, .. }) =
            (self.rendered(&self.errors), self.source);
        let title = match count {
            1 => format!("the {noun} `{origin}` has an error"),
            ..=SHOWN => format!("the {noun} `{origin}` has {count} errors"),
            _ => format!("the {noun} `{origin}` has {count} errors; the first {SHOWN} follow"),
        };
        LoadError(format!("{title}\n\n{}", errors.join("\n\n")))
    }

    /// The first of them, in the order of the files, and how many there are.
    fn rendered(&self, all: &[(Option<Span>, String)]) -> (Vec<String>, usize) {
        let located = |(span, message): &(Option<Span>, String)| {
            let place = span.as_ref().map(|span| self.origins.of(span));
            (place.map(|(layer, span)| (layer, span.start, span.end)), message.clone())
        };
        let mut all: Vec<_> = all.iter().map(located).collect();
        all.sort();
        all.dedup();
        let count = all.len();
        let render = |(place, message)| match place {
            Some((layer, start, end)) => self.snippet(layer, start..end, message),
            None => message,
        };
        (all.into_iter().take(SHOWN).map(render).collect(), count)
    }

    fn snippet(&self, layer: usize, span: Span, message: String) -> String {
        let Layer { origin, text, .. } = &self.source.layers[layer];
        // A table's span runs over all its lines, and the first is enough.
        let start = text.floor_char_boundary(span.start);
        let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);
        let (line, end) =
            (self.line(layer, start), text.ceil_char_boundary(span.end).min(line_end));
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
