//! The form in which a run keeps its world and that world's files. Their names are a stored format.

use sim_core::{Catalog, CueEffect};
use sim_import::{ImportedEdge, Sheet, SheetColumn, SheetColumnKind};
use toml_edit::Value;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::diagnostics::LoadError;
use crate::text::world_text::WorldText;

/// A world that needs no file but these.
pub struct PackedWorld {
    pub text: String,
    /// Each is named by its contents.
    pub files: Vec<(String, Vec<u8>)>,
}

/// The files are kept as they were understood, with no dialect or missing codes left to guess.
/// The text looks for them in `folder`.
pub(crate) fn pack(
    source: &WorldText,
    catalog: &Catalog,
    people: Option<&Sheet>,
    ties: Option<&[ImportedEdge]>,
    folder: &str,
) -> Result<PackedWorld, LoadError> {
    let (mut files, mut edits) = (Vec::new(), Vec::new());
    let mut keep = |sort: &str, columns: &[SheetColumn]| {
        let mut hasher = Xxh3Default::new();
        for SheetColumn { name, kind, values } in columns {
            let (tag, texts) = match kind {
                SheetColumnKind::Number => ("number", &[][..]),
                SheetColumnKind::Truth => ("truth", &[][..]),
                SheetColumnKind::Text(texts) => ("text", &texts[..]),
            };
            // UTF-8 never has this byte.
            let texts = [name.as_str(), tag].into_iter().chain(texts.iter().map(String::as_str));
            texts.for_each(|text| hasher.update(&[text.as_bytes(), &[0xff]].concat()));
            values.iter().for_each(|it| {
                hasher.update(&if it.is_nan() { u64::MAX } else { it.to_bits() }.to_le_bytes())
            });
        }
        let name = format!("{sort}-{:016x}.parquet", hasher.digest());
        let path = Value::from(format!("{folder}/{name}"));
        files.push((name, SheetColumn::write_all(columns).map_err(LoadError)?));
        Ok::<_, LoadError>(Some(path))
    };
    if let Some(sheet) = people {
        edits.push(("population.file", keep("people", &sheet.columns)?));
    }
    if let Some(edges) = ties {
        let column = |name: &str, kind, value: &dyn Fn(&ImportedEdge) -> f64| SheetColumn {
            name: name.into(),
            kind,
            values: edges.iter().map(value).collect(),
        };
        let mut columns = vec![
            column("source", SheetColumnKind::Number, &|edge| edge.from.into()),
            column("target", SheetColumnKind::Number, &|edge| edge.to.into()),
            column("directed", SheetColumnKind::Truth, &|edge| {
                (edge.is_directed == Some(true)).into()
            }),
        ];
        columns.extend((0..3).map(|slot| {
            column(ImportedEdge::VALUES[slot], SheetColumnKind::Number, &|edge| edge.values[slot])
        }));
        edits.extend([
            ("network.file", keep("ties", &columns)?),
            ("network.match", Some("agent".into())),
        ]);
        let spent = [
            "network.sheet",
            "network.directed",
            "network.shape",
            "network.degree",
            "network.rewiring",
            "network.by",
            "network.homophily",
        ];
        edits.extend(spent.map(|key| (key, None)));
    }
    let keys: Vec<_> =
        catalog.cues.iter().map(|it| format!("steering.{}.vector", it.name)).collect();
    for (cue, key) in catalog.cues.iter().zip(&keys) {
        if let Some(CueEffect::Steer { vector, .. }) = &cue.effect {
            let name = format!("vector-{:016x}.gguf", xxh3_64(vector));
            edits.push((key, Some(format!("{folder}/{name}").into())));
            if files.iter().all(|it| it.0 != name) {
                files.push((name, vector.to_vec()));
            }
        }
    }
    if files.is_empty() {
        return Ok(PackedWorld { text: source.text().into(), files });
    }
    edits.extend(
        [
            "population.sheet",
            "population.decimal",
            "population.missing",
            "population.no_gaps",
            "population.columns",
        ]
        .map(|key| (key, None)),
    );
    Ok(PackedWorld { text: source.rewritten(&edits)?, files })
}
