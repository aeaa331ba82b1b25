//! Reads GeoJSON as a table, with a row for each feature.

use geo::Centroid;
use geojson::{Feature, GeoJson};
use serde_json::Value;

use super::cell::RawCell;
use super::json;
use super::raw_table::RawTable;
use crate::column_names::{COORDINATES, column_name};
use crate::context::ReadResult;

/// Returns whether a JSON text has features.
pub(crate) fn is_geojson(text: &str) -> bool {
    json::is_json(text) && (text.contains("\"FeatureCollection\"") || text.contains("\"Feature\""))
}

/// Reads a collection of features, or features that follow one another. A feature's position is the
/// centroid of its geometry.
pub(crate) fn read_table(text: &str) -> ReadResult<RawTable> {
    let mut table = RawTable::new("feature");
    for value in serde_json::Deserializer::from_str(text).into_iter::<GeoJson>() {
        let (features, crs) = match value
            .map_err(|error| format!("it is not valid GeoJSON: {error}"))?
        {
            GeoJson::FeatureCollection(all) => {
                (all.features, all.foreign_members.and_then(|mut members| members.remove("crs")))
            }
            GeoJson::Feature(feature) => (vec![feature], None),
            GeoJson::Geometry(_) => return Err("it has a geometry outside any feature".into()),
        };
        // GDAL names the reference system of a layer that is not in degrees.
        let crs =
            crs.as_ref().and_then(|crs| crs.pointer("/properties/name")).and_then(Value::as_str);
        let in_degrees = crs.is_none_or(|name| DEGREES.iter().any(|code| name.ends_with(code)));
        let axes = if in_degrees { ["longitude", "latitude"] } else { ["x", "y"] };
        for feature in features {
            let number = table.len() + 1;
            let record =
                record(feature, axes).map_err(|problem| format!("feature {number} {problem}"))?;
            table.push_record(number, record)?;
        }
    }
    Ok(table)
}

/// The ends of the names of the common reference systems that are in degrees.
const DEGREES: [&str; 8] = ["CRS84", "CRS83", ":4326", ":4269", ":4258", ":4283", ":7844", ":4674"];

fn record(feature: Feature, axes: [&str; 2]) -> ReadResult<json::NamedCells> {
    let geometry = feature.geometry.ok_or("has no geometry")?;
    let geometry = geo::Geometry::<f64>::try_from(geometry)
        .map_err(|error| format!("has a geometry that cannot be read: {error}"))?;
    let centre = geometry.centroid().ok_or("has an empty geometry")?;
    let mut record = json::flattened(feature.properties.unwrap_or_default());
    let has = |record: &json::NamedCells, name: &str| {
        record.iter().any(|(key, _)| column_name(key) == name)
    };
    if let Some(id) = feature.id.filter(|_| !has(&record, "id")) {
        record.push(("id".into(), json::cell(&serde_json::json!(id))));
    }
    for (key, _) in &mut record {
        if COORDINATES.iter().any(|(names, _)| names.contains(&&*column_name(key))) {
            key.insert_str(0, "file_");
        }
    }
    let position = [centre.x(), centre.y()].map(RawCell::number);
    record.extend(axes.map(String::from).into_iter().zip(position));
    Ok(record)
}
