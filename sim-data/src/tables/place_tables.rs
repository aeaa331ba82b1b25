//! Defines the tables of a world with places: `places`, `place_states` and `visits`.

use serde_json::json;
use sim_core::{PlaceId, Places, SocietyView, TickLog};

use super::builder::{Columns, PointGeometry, TableResult};
use super::chunks::{ChunkedResult, ChunkedRows};
use super::log_tables::TickRecord;

const CHUNK: usize = 4096;

/// Builds the rows of the places that a tick has added. The table is GeoParquet.
pub(super) fn places(log: &TickLog, society: &SocietyView<'_>) -> ChunkedResult {
    let (places, catalog) = society.places().expect("only a world with places has this table");
    let mut geometry = json!({ "encoding": "WKB", "geometry_types": ["Point"] });
    // GeoParquet takes a missing `crs` to mean longitude and latitude, and a null one to be unknown.
    if !catalog.is_geographic {
        geometry["crs"] = json!(null);
    }
    let geo = json!({
        "version": "1.1.0",
        "primary_column": "geometry",
        "columns": { "geometry": geometry },
    });
    ChunkedRows::build(log.new_places.len(), CHUNK, |range| {
        let ids: Vec<PlaceId> = range.map(|row| (log.new_places.start + row).into()).collect();
        let mut columns = Columns::of(&ids)
            .add("tick", |_| log.tick)
            .add("place", |&id| id)
            .add("name", |&id| places.name(catalog, id).into_owned())
            .add("kind", |&id| &catalog.names[places[id].kind as usize])
            .add("area", |&id| places[id].area)
            .add("capacity", |&id| places[id].capacity)
            .add("x", |&id| places[id].position[0])
            .add("y", |&id| places[id].position[1]);
        for (attribute, values) in catalog.attributes.iter().zip(&places.attributes) {
            let value = |id: &PlaceId| Some(values[id.index()]).filter(|value| !value.is_nan());
            columns = columns.attribute(attribute, value);
        }
        let mut rows =
            columns.add("geometry", |&id| PointGeometry::new(places[id].position)).finish()?;
        rows.schema_metadata_mut().insert("geo".to_owned(), geo.to_string());
        Ok(rows)
    })
}

/// Builds a sample of the places' stats. Places that have none get no rows.
pub(super) fn place_states(tick: u32, society: &SocietyView<'_>, sampled: bool) -> ChunkedResult {
    let Places { list, stats, .. } = society.resource();
    let names = society.catalog.places.iter().flat_map(|catalog| &catalog.stats);
    let count = if sampled && !stats.is_empty() { list.len() } else { 0 };
    ChunkedRows::build(count, CHUNK, |range| {
        let ids: Vec<PlaceId> = range.map(PlaceId::from).collect();
        let mut columns = Columns::of(&ids).add("tick", |_| tick).add("place", |&id| id);
        for (stat, values) in names.clone().zip(stats) {
            columns = columns.add(&stat.name, |id| values[id.index()]);
        }
        columns.finish()
    })
}

pub(super) fn visits(TickRecord { log, catalog, .. }: &TickRecord) -> TableResult {
    Columns::of(&log.visits)
        .add("tick", |_| log.tick)
        .add("agent", |visit| visit.agent)
        .add("place", |visit| visit.place)
        .add("kind", |visit| &catalog.events[visit.cause.event.index()])
        .add("decision", |visit| visit.cause.decision)
        .finish()
}
