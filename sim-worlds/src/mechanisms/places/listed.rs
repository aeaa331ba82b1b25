//! Reads the places that a world lists or has in a file, and the routes between them.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use sim_core::PlaceId;
use sim_import::wording::{counted, listed, quoted};
use sim_import::{
    COORDINATES, ReadOptions, Sheet, SheetColumn, SheetColumnKind, column_name, read_sheet,
};

use crate::compile::Compiler;
use crate::config::{Code, Named, PlacesConfig, Spanned, Text};
use crate::population::attributes::MAX_ATTRIBUTE;
use crate::population::input_files::{LoadedFile, code_text, encoding, open, texts};
use crate::space::{MAX_ROUTE_PLACES, Routes, straight_distance};

/// The pairs of columns that can hold a route's ends.
const ROUTE_ENDS: [[&str; 2]; 4] =
    [["from", "to"], ["source", "target"], ["origin", "destination"], ["u", "v"]];
const ROUTE_LENGTHS: [&str; 3] = ["length", "distance", "weight"];
/// Routes on the Earth that are this many times as long as straight lines cannot be in kilometres.
const MAX_DETOUR: f64 = 300.0;

/// The places that are not generated. Each one's id is its row.
#[derive(Default)]
pub(super) struct ListedPlaces {
    /// The table as it was read, and what messages call it.
    pub(super) sheet: Sheet,
    pub(super) origin: String,
    /// Each place's position, unless the table has none.
    pub(super) positions: Option<Vec<[f64; 2]>>,
    pub(super) is_geographic: bool,
    pub(super) areas: Vec<Option<PlaceId>>,
    /// The columns that say what a place is, and that do not become attributes.
    pub(super) own_columns: Vec<&'static str>,
    /// The place that each id or name stands for, or `None` if several have it.
    keys: HashMap<String, Option<PlaceId>>,
}

impl ListedPlaces {
    pub(super) fn read(compiler: &mut Compiler<'_>, config: &PlacesConfig) -> Self {
        let file_keys = [
            config.sheet.as_ref().map(Spanned::span),
            config.missing.as_ref().map(Spanned::span),
            config.columns.first().map(|(name, _)| name.span()),
        ];
        let text_keys = [
            config.encoding.as_ref().map(Spanned::span),
            config.decimal.as_ref().map(Spanned::span),
        ];
        let unused =
            file_keys.into_iter().chain(text_keys.into_iter().filter(|_| config.routes.is_none()));
        for span in unused.flatten().filter(|_| config.file.is_none()) {
            compiler.diagnostics.error(span, "this key has no effect without a `file`");
        }
        let (sheet, origin) = match &config.file {
            Some(path) => {
                if let Some((name, _)) = config.list.first() {
                    compiler.diagnostics.error(
                        name.span(),
                        "places come from a `file` or a `list`, and not from both",
                    );
                }
                let columns = compiler.entries(&config.columns).into_iter();
                let options = ReadOptions {
                    sheet: config.sheet.as_ref().map(Text::to_string),
                    missing: texts(compiler, &config.missing, code_text),
                    columns: columns
                        .map(|(name, header)| (name.to_string(), header.to_string()))
                        .collect(),
                    ..read_options(compiler, config)
                };
                let file = open(compiler, path, &options, read_sheet);
                file.map(|LoadedFile { path, contents }| (contents, path)).unwrap_or_default()
            }
            None => (written_sheet(compiler, &config.list), "`places.list`".into()),
        };
        let own_columns = vec!["name", "kind", "area", "capacity"];
        let mut places =
            Self { areas: vec![None; sheet.len()], sheet, origin, own_columns, ..Self::default() };
        places.index_keys();
        if let Err(problem) = places.read_positions().and_then(|()| places.read_areas()) {
            places.report(compiler, &problem);
        }
        places
    }

    pub(super) fn report(&self, compiler: &mut Compiler<'_>, problem: &str) {
        compiler.diagnostics.error_elsewhere(format!("{}: {problem}", self.origin));
    }

    fn index_keys(&mut self) {
        // An id wins over another place's name.
        for column in ["name", "id"].into_iter().filter_map(|name| self.sheet.column(name)) {
            let mut keys = HashMap::new();
            for (text, id) in column.texts().zip((0..).map(PlaceId)) {
                text.into_iter().for_each(|text| {
                    _ = keys
                        .entry(with_plain_spaces(&text))
                        .and_modify(|place| *place = None)
                        .or_insert(Some(id))
                });
            }
            self.keys.extend(keys);
        }
    }

    /// Finds the place that has an id or a name. The error is a phrase about that `key`.
    pub(super) fn find(&self, key: &str) -> Result<PlaceId, String> {
        match self.keys.get(&with_plain_spaces(key)) {
            Some(&Some(place)) => Ok(place),
            Some(None) => {
                Err(format!("{}, which several places have; give each its own `id`", quoted(key)))
            }
            None => Err(format!("{}, which is no place's `id` or `name`", quoted(key))),
        }
    }

    fn read_positions(&mut self) -> Result<(), String> {
        let has = |(names, _): &([&str; 2], bool)| {
            names.iter().all(|name| self.sheet.column(name).is_some())
        };
        let Some((names, is_geographic)) = COORDINATES.into_iter().find(has) else {
            let hints = COORDINATES.iter().flat_map(|(names, _)| names).chain(&["geometry", "wkt"]);
            return hints.filter_map(|name| self.sheet.column(name)).next().map_or(Ok(()), |column| {
                Err(format!("it has {}, but a position needs `x` and `y`, `longitude` and `latitude`, or GeoJSON", quoted(&column.name)))
            });
        };
        self.own_columns.extend(names);
        let limits = if is_geographic { [180.0, 90.0] } else { [MAX_ATTRIBUTE; 2] };
        let [x, y] = [0, 1]
            .map(|axis| numbers(&self.sheet, names[axis], [-limits[axis], limits[axis]], false));
        let hint = if is_geographic {
            "; positions that are not in degrees are called `x` and `y`, and in GeoJSON need a `crs`"
        } else {
            ""
        };
        let [x, y] = [x.map_err(|problem| problem + hint)?, y.map_err(|problem| problem + hint)?];
        self.positions = Some(x.into_iter().zip(y).map(Into::into).collect());
        self.is_geographic = is_geographic;
        Ok(())
    }

    fn read_areas(&mut self) -> Result<(), String> {
        // A column of numbers that are mostly no ids is a size, as GIS programs write one.
        let is_size = |column: &SheetColumn| {
            let ids = column.texts().flatten().filter(|key| self.find(key).is_ok()).count();
            column.kind == SheetColumnKind::Number && 2 * ids <= column.given().count()
        };
        let Some(column) = self.sheet.column("area").filter(|column| !is_size(column)) else {
            self.own_columns.retain(|&name| name != "area");
            return Ok(());
        };
        for (row, key) in column.texts().enumerate() {
            let problem = |problem| {
                format!(
                    "{} has {problem}; if the column is a size, rename it with `columns.size = \"area\"`",
                    self.sheet.place(row, column)
                )
            };
            self.areas[row] = key.map(|key| self.find(&key)).transpose().map_err(problem)?;
        }
        let is_nested =
            |area: &Option<PlaceId>| area.is_some_and(|area| self.areas[area.index()].is_some());
        self.areas.iter().position(is_nested).map_or(Ok(()), |row| {
            Err(format!(
                "{} names a place that has an area itself, and areas cannot be nested",
                self.sheet.place(row, column)
            ))
        })
    }

    /// Reads the file of routes, and returns its table too.
    pub(super) fn routes(
        &self,
        compiler: &mut Compiler<'_>,
        config: &PlacesConfig,
    ) -> Option<(Sheet, Arc<Routes>)> {
        let options = read_options(compiler, config);
        let LoadedFile { path, contents } =
            open(compiler, config.routes.as_ref()?, &options, read_sheet)?;
        let routes = self
            .link(&contents)
            .map_err(|problem| compiler.diagnostics.error_elsewhere(format!("{path}: {problem}")));
        let routes = routes.ok()?;
        let off_route = self.sheet.len() - routes.places().count();
        if off_route > 0 {
            compiler.diagnostics.note(format!(
                "{path}: {} on no route, and reached in a straight line from the nearest that is",
                counted(off_route, "place")
            ));
        }
        Some((contents, Arc::new(routes)))
    }

    fn link(&self, sheet: &Sheet) -> Result<Routes, String> {
        let ends =
            ROUTE_ENDS.iter().find_map(|[from, to]| Some([sheet.column(from)?, sheet.column(to)?]));
        let ends = ends.ok_or("it needs the columns `from` and `to`")?;
        let lengths = ROUTE_LENGTHS.iter().find(|name| sheet.column(name).is_some());
        let lengths =
            lengths.map(|name| numbers(sheet, name, [0.0, MAX_ATTRIBUTE], true)).transpose()?;
        let one_way = sheet.column("one_way").or(sheet.column("oneway"));
        if one_way.is_some_and(|column| {
            column
                .given()
                .any(|value| value > 1.0 || matches!(column.kind, SheetColumnKind::Text(_)))
        }) {
            return Err("`one_way` must be true or false".into());
        }
        let mut routes = Routes::default();
        let mut total_length = 0.0;
        let mut total_straight = 0.0;
        for row in 0..sheet.len() {
            let end = |column: &SheetColumn| {
                let found =
                    column.text(row).ok_or("no value".into()).and_then(|key| self.find(&key));
                found.map_err(|problem| format!("{} has {problem}", sheet.place(row, column)))
            };
            let [from, to] = [end(ends[0])?, end(ends[1])?];
            let straight = |positions: &Vec<[f64; 2]>| {
                straight_distance([from, to].map(|end| positions[end.index()]), self.is_geographic)
            };
            let length =
                lengths.as_ref().map(|lengths| lengths[row]).filter(|length| !length.is_nan());
            let length = length.or(self.positions.as_ref().map(straight));
            let length = length.ok_or_else(|| {
                format!(
                    "{} has no `length`, and the places have no positions",
                    sheet.place(row, ends[0])
                )
            })?;
            total_length += length;
            total_straight += self.positions.as_ref().map_or(0.0, straight);
            routes.add([from, to], length);
            if one_way.is_none_or(|column| column.value(row) != Some(1.0)) {
                routes.add([to, from], length);
            }
        }
        if self.is_geographic && total_straight > 0.0 && total_length > MAX_DETOUR * total_straight
        {
            return Err(format!(
                "its lengths are {:.0} times the straight distances in kilometres, so they may be in metres; give them in kilometres",
                total_length / total_straight
            ));
        }
        if routes.places().count() > MAX_ROUTE_PLACES {
            return Err(format!("it joins over {MAX_ROUTE_PLACES} places, which is the limit"));
        }
        let name = |place: PlaceId| {
            let key = ["name", "id"]
                .into_iter()
                .find_map(|name| self.sheet.column(name)?.text(place.index()));
            quoted(&key.unwrap_or_default())
        };
        routes.unconnected().map_or(Ok(routes), |[from, to]| {
            Err(format!("no route leads from {} to {}; every place on a route must be within reach of the others", name(from), name(to)))
        })
    }
}

/// Replaces each run of white space, such as a spreadsheet's no-break space, with one space.
fn with_plain_spaces(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn read_options(compiler: &mut Compiler<'_>, config: &PlacesConfig) -> ReadOptions {
    ReadOptions {
        block: "places",
        encoding: encoding(compiler, &config.encoding),
        decimal: config.decimal.as_ref().map(|mark| (*mark.get_ref()).into()),
        ..ReadOptions::default()
    }
}

/// Returns a column's values, which must be numbers in a range. A column that is missing is all gaps.
pub(super) fn numbers(
    sheet: &Sheet,
    name: &str,
    [min, max]: [f64; 2],
    may_lack: bool,
) -> Result<Vec<f64>, String> {
    let Some(column) = sheet.column(name) else { return Ok(vec![f64::NAN; sheet.len()]) };
    let is_text = matches!(column.kind, SheetColumnKind::Text(_));
    let number = |row: usize| match column.value(row) {
        None if may_lack => Ok(f64::NAN),
        value => {
            let value =
                if is_text { column.text(row).and_then(|text| text.parse().ok()) } else { value };
            value.filter(|value| (min..=max).contains(value)).ok_or_else(|| {
                let found = column.text(row).map_or("no value".into(), |text| quoted(&text));
                let range = if min > -MAX_ATTRIBUTE {
                    format!(" from {min} to {max}")
                } else {
                    String::new()
                };
                format!("{} has {found}, and needs a number{range}", sheet.place(row, column))
            })
        }
    };
    (0..sheet.len()).map(number).collect()
}

/// Makes a table of the places that the world writes out.
fn written_sheet(compiler: &mut Compiler<'_>, list: &Named<Named<Code>>) -> Sheet {
    let places = compiler.limited_entries(list);
    let mut columns = vec![SheetColumn::from_texts(
        "name",
        places.iter().map(|(name, _)| Some(name.to_string())),
    )];
    let keys: IndexSet<&Text> = places.iter().flat_map(|(_, values)| values.keys()).collect();
    for key in keys {
        let is_plain = column_name(key.get_ref()) == *key.get_ref() && key.get_ref() != "name";
        compiler.diagnostics.require(
            is_plain,
            key.span(),
            "a key of a place is lower-case letters, digits and `_`, and is not `name`",
        );
        let cells = || places.iter().map(|(_, values)| values.get(key).map(Code::get_ref));
        let kind = if cells().flatten().all(|cell| cell.truth().is_some()) {
            SheetColumnKind::Truth
        } else {
            SheetColumnKind::Number
        };
        let quoted_in = places
            .iter()
            .filter(|(_, values)| values.get(key).is_some_and(|code| code.get_ref().is_quoted));
        let quoted_in: Vec<_> = quoted_in.map(|(name, _)| quoted(name.get_ref())).collect();
        if (1..cells().flatten().count()).contains(&quoted_in.len()) {
            compiler.diagnostics.error(
                key.span(),
                format!(
                    "this is text in {}, and not in the other places",
                    listed(quoted_in.clone(), 3)
                ),
            );
        }
        columns.push(match quoted_in.is_empty() {
            true => SheetColumn::new(
                key.get_ref(),
                kind,
                cells()
                    .map(|cell| cell.and_then(|cell| cell.number()).unwrap_or(f64::NAN))
                    .collect(),
            ),
            false => {
                SheetColumn::from_texts(key.get_ref(), cells().map(|cell| Some(cell?.text.clone())))
            }
        });
    }
    Sheet::new(columns, places.len(), "place")
}
