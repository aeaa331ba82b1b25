//! Packs a world and its input files into the form that a run stores. The files' names are a stored
//! format.

use sim_core::{Catalog, CueEffect};
use sim_import::{ImportedEdge, Sheet, SheetColumn, SheetColumnKind};
use toml_edit::Value;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::diagnostics::LoadError;
use crate::layers::world_text::WorldText;

/// A world's text, together with all the files that it needs.
pub struct PackedWorld {
    pub text: String,
    /// Each file's name and contents. The name includes a hash of the contents.
    pub files: Vec<(String, Vec<u8>)>,
}

/// Packs a world. Its files are stored as they were understood, so that no dialect or code for
/// missing values has to be guessed again. The packed text looks for them in `folder`.
pub(crate) fn pack(
    source: &WorldText,
    catalog: &Catalog,
    people: Option<&Sheet>,
    ties: Option<&[ImportedEdge]>,
    [places, routes]: [Option<&Sheet>; 2],
    folder: &str,
) -> Result<PackedWorld, LoadError> {
    let mut files = Vec::new();
    let mut edits = Vec::new();
    let mut add_table = |prefix: &str, columns: &[SheetColumn]| {
        let mut hasher = Xxh3Default::new();
        for SheetColumn { name, kind, values, .. } in columns {
            let (tag, texts) = match kind {
                SheetColumnKind::Number => ("number", &[][..]),
                SheetColumnKind::Truth => ("truth", &[][..]),
                SheetColumnKind::Text(texts) => ("text", &texts[..]),
            };
            // The byte 0xff separates the texts, since UTF-8 never contains it.
            let texts = [name.as_str(), tag].into_iter().chain(texts.iter().map(String::as_str));
            texts.for_each(|text| hasher.update(&[text.as_bytes(), &[0xff]].concat()));
            values.iter().for_each(|value| {
                hasher
                    .update(&if value.is_nan() { u64::MAX } else { value.to_bits() }.to_le_bytes())
            });
        }
        let name = format!("{prefix}-{:016x}.parquet", hasher.digest());
        let path = Value::from(format!("{folder}/{name}"));
        files.push((name, SheetColumn::write_all(columns).map_err(LoadError)?));
        Ok::<_, LoadError>(Some(path))
    };
    if let Some(sheet) = people {
        edits.push(("population.file", add_table("people", &sheet.columns)?));
    }
    for (key, prefix, sheet) in
        [("places.file", "places", places), ("places.routes", "routes", routes)]
    {
        if let Some(sheet) = sheet {
            edits.push((key, add_table(prefix, &sheet.columns)?));
        }
    }
    if let Some(edges) = ties {
        let column = |name: &str, kind, value: &dyn Fn(&ImportedEdge) -> f64| {
            SheetColumn::new(name, kind, edges.iter().map(value).collect())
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
            ("network.file", add_table("ties", &columns)?),
            ("network.match", Some("agent".into())),
        ]);
        let obsolete = [
            "network.sheet",
            "network.encoding",
            "network.layout",
            "network.header",
            "network.source",
            "network.target",
            "network.targets",
            "network.weight",
            "network.missing",
            "network.repeats",
            "network.directed",
            "network.shape",
            "network.degree",
            "network.rewiring",
            "network.by",
            "network.homophily",
        ];
        edits.extend(obsolete.map(|key| (key, None)));
    }
    let keys: Vec<_> =
        catalog.cues.iter().map(|cue| format!("steering.{}.vector", cue.name)).collect();
    for (cue, key) in catalog.cues.iter().zip(&keys) {
        if let Some(CueEffect::Steer { vector, .. }) = &cue.effect {
            let name = format!("vector-{:016x}.gguf", xxh3_64(vector));
            edits.push((key, Some(format!("{folder}/{name}").into())));
            if files.iter().all(|(known, _)| *known != name) {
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
            "population.encoding",
            "population.decimal",
            "population.missing",
            "population.no_gaps",
            "population.columns",
            "places.sheet",
            "places.encoding",
            "places.decimal",
            "places.missing",
            "places.columns",
        ]
        .map(|key| (key, None)),
    );
    Ok(PackedWorld { text: source.rewritten(&edits)?, files })
}
