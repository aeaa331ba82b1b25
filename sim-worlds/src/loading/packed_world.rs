//! The form in which a run keeps its world and that world's files. Their names are a stored format.

use sim_core::{Catalog, CueEffect};
use sim_import::{Column, Edge, Kind, Sheet};
use toml_edit::Value;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::diagnostics::collector::LoadError;
use crate::text::world_text::WorldText;

/// A world that needs no file but these.
pub struct Packed {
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
    ties: Option<&[Edge]>,
    folder: &str,
) -> Result<Packed, LoadError> {
    let (mut files, mut edits) = (Vec::new(), Vec::new());
    let mut keep = |sort: &str, columns: &[Column]| {
        let mut hasher = Xxh3Default::new();
        for Column { name, kind, values } in columns {
            let (tag, texts) = match kind {
                Kind::Number => ("number", &[][..]),
                Kind::Truth => ("truth", &[][..]),
                Kind::Text(texts) => ("text", &texts[..]),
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
        files.push((name, Column::write_all(columns).map_err(LoadError)?));
        Ok::<_, LoadError>(Some(path))
    };
    if let Some(sheet) = people {
        edits.push(("population.file", keep("people", &sheet.columns)?));
    }
    if let Some(edges) = ties {
        let column = |name: &str, kind, value: &dyn Fn(&Edge) -> f64| Column {
            name: name.into(),
            kind,
            values: edges.iter().map(value).collect(),
        };
        let mut columns = vec![
            column("source", Kind::Number, &|edge| edge.from.into()),
            column("target", Kind::Number, &|edge| edge.to.into()),
            column("directed", Kind::Truth, &|edge| (edge.is_directed == Some(true)).into()),
        ];
        columns.extend(
            (0..3).map(|slot| column(Edge::VALUES[slot], Kind::Number, &|edge| edge.values[slot])),
        );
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
        if let Some(CueEffect::Steer { vector, .. }) = &cue.force {
            let name = format!("vector-{:016x}.gguf", xxh3_64(vector));
            edits.push((key, Some(format!("{folder}/{name}").into())));
            if files.iter().all(|it| it.0 != name) {
                files.push((name, vector.to_vec()));
            }
        }
    }
    if files.is_empty() {
        return Ok(Packed { text: source.text().into(), files });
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
    Ok(Packed { text: source.rewritten(&edits)?, files })
}
