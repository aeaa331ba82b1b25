//! Adds places to a society: the listed ones, those that a kind generates, and those that an anchor
//! needs later.

use std::f64::consts::TAU;
use std::ops::Range;

use rand::RngExt;
use sim_core::{Draws, Place, PlaceCatalog, PlaceId, Places, RngDomain, Tick, TickError, parallel};

use super::declaration::{DeclaredPlaces, find_kind};
use crate::compile::Compiler;
use crate::config::{PlaceKindConfig, PlaceLayout, PlacesConfig};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;
use crate::space::{EARTH_RADIUS, MapIndex};

const RNG_DOMAIN: RngDomain = RngDomain::new("places");
const MAX_PLACES: usize = 10_000_000;

/// How one kind's places are generated.
struct KindRule {
    count: Option<Expr>,
    is_grid: bool,
    width: Option<u32>,
    spacing: f64,
    area: Option<u32>,
    spread: f64,
    names: Vec<u32>,
    capacity: Option<Expr>,
}

/// What the caller settles about a place that is to be generated.
#[derive(Clone, Copy, Default)]
pub(super) struct PlaceOrder {
    pub(super) name: Option<u32>,
    /// The area to build in, if the kind has areas and this is one of them.
    pub(super) area: Option<PlaceId>,
}

pub(super) struct PlaceBuilder {
    pub(super) declared: DeclaredPlaces,
    /// The rule of each kind that the world declares, from kind 1.
    kinds: Vec<KindRule>,
    /// Each stat's random domain, first value and drift.
    stats: Vec<(RngDomain, Expr, Option<Expr>)>,
}

impl KindRule {
    fn compile(
        compiler: &mut Compiler<'_>,
        declared: &DeclaredPlaces,
        config: &PlaceKindConfig,
    ) -> Self {
        let catalog = compiler.catalog.places.clone().unwrap_or_default();
        let is_grid =
            config.layout.as_ref().is_some_and(|layout| *layout.get_ref() == PlaceLayout::Grid);
        compiler.refuse_unused(&config.layout, config.count.is_none(), "a `count`");
        compiler.refuse_unused(&config.width, !is_grid, "`layout = \"grid\"`");
        compiler.refuse_unused(&config.spread, config.area.is_none(), "an `area`");
        for span in [
            config.layout.as_ref().map(|key| key.span()),
            config.spacing.as_ref().map(|key| key.span()),
        ]
        .into_iter()
        .flatten()
        {
            compiler.diagnostics.require(
                config.area.is_none(),
                span,
                "this key has no effect beside `area`",
            );
        }
        let names = config.names.iter().flat_map(|names| names.get_ref());
        Self {
            count: config.count.as_ref().map(|code| compiler.number(code, ExprContext::NONE)),
            is_grid,
            width: config.width.as_ref().map(|width| compiler.count(width, 1..=MAX_PLACES as u32)),
            spacing: compiler.bounded_or(&config.spacing, 1.0, 1e-9..=1e9),
            area: config.area.as_ref().and_then(|name| find_kind(compiler, &catalog, name)),
            spread: compiler.bounded_or(&config.spread, 0.5, 0.0..=1e9),
            names: names
                .filter_map(|name| Some(declared.names.get_index_of(name.get_ref())? as u32))
                .collect(),
            capacity: config
                .capacity
                .as_ref()
                .map(|code| compiler.number(code, ExprContext::PLACE)),
        }
    }
}

impl PlaceBuilder {
    pub(super) fn compile(
        compiler: &mut Compiler<'_>,
        declared: DeclaredPlaces,
        config: &PlacesConfig,
    ) -> Self {
        let kinds = config
            .kinds
            .values()
            .map(|kind| KindRule::compile(compiler, &declared, kind))
            .collect();
        let context = ExprContext::PLACE | ExprContext::RANDOM;
        let stats = config.stats.iter().map(|(name, stat)| {
            let start = compiler.number(&stat.start, context);
            (
                RNG_DOMAIN.and("stat").and(name.get_ref()),
                start,
                stat.drift.as_ref().map(|code| compiler.number(code, context)),
            )
        });
        let builder = Self { stats: stats.collect(), kinds, declared };
        for ((config, rule), kind) in config.kinds.values().zip(&builder.kinds).zip(1..) {
            let Some((key, area)) = config.area.as_ref().zip(rule.area) else { continue };
            let own = builder.rule(area);
            let is_ready = !builder.is_on_demand(area)
                && own.is_none_or(|own| own.area.is_none() && (own.count.is_none() || area < kind));
            let message = "an area's kind must be listed, or come earlier with a `count`, and cannot have an `area` itself";
            compiler.diagnostics.require(is_ready, key.span(), message);
            let is_generated = rule.count.is_some() || builder.is_on_demand(kind);
            compiler.diagnostics.require(
                is_generated,
                key.span(),
                "this key is for generated places; give listed ones an `area` of their own",
            );
        }
        builder
    }

    fn rule(&self, kind: u32) -> Option<&KindRule> {
        self.kinds.get(kind as usize - 1)
    }

    /// Returns whether a kind has no places but those that anchors need.
    pub(super) fn is_on_demand(&self, kind: u32) -> bool {
        self.rule(kind).is_some_and(|rule| rule.count.is_none())
            && self.declared.labels.iter().all(|&[own, _]| own != kind)
    }

    /// Adds the listed places, and then those of each kind that has a `count`.
    pub(super) fn start(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let DeclaredPlaces { listed, labels, .. } = &self.declared;
        let mut counts =
            vec![0; tick.catalog().places.as_ref().map_or(0, |catalog| catalog.kinds) + 1];
        let side = (labels.len() as f64).sqrt();
        let stream = &mut tick.rng_key(RNG_DOMAIN.and("position")).stream();
        let place = |(row, &[kind, name]): (usize, &[u32; 2])| {
            counts[kind as usize] += 1;
            let position = listed.positions.as_ref().map_or_else(
                || stream.random::<[f64; 2]>().map(|share| share * side),
                |positions| positions[row],
            );
            Place {
                kind,
                name,
                ordinal: counts[kind as usize] - 1,
                area: listed.areas[row],
                position,
                capacity: None,
            }
        };
        let places = labels.iter().enumerate().map(place).collect();
        self.add(tick, places)?;
        for (rule, kind) in self.kinds.iter().zip(1..) {
            let Some(count) = &rule.count else { continue };
            let count =
                count.global_value(&mut EvalContext::new(tick, RNG_DOMAIN).scope(0.into()))?;
            // The margin keeps a count such as 8000 / 0.8 from being rounded up to one more.
            let mut count = ((count - 1e-6).ceil() as usize).min(MAX_PLACES + 1);
            if rule.is_grid {
                count = count.next_multiple_of(rule.width(count));
            }
            self.generate(tick, kind, &vec![PlaceOrder::default(); count])?;
        }
        Ok(())
    }

    /// Generates a place of one kind for each order, and returns their ids.
    pub(super) fn generate(
        &self,
        tick: &mut Tick<'_>,
        kind: u32,
        orders: &[PlaceOrder],
    ) -> Result<Range<usize>, TickError> {
        let society = tick.society();
        let (Some((places, catalog)), Some(rule), false) =
            (society.places(), self.rule(kind), orders.is_empty())
        else {
            return Ok(0..0);
        };
        if places.list.len() + orders.len() > MAX_PLACES {
            return Err(TickError::Rule(format!(
                "there would be over {MAX_PLACES} places, which is the limit"
            )));
        }
        let first = places.list.iter().filter(|place| place.kind == kind).count();
        let areas: Vec<_> = places
            .ids()
            .filter(|&id| Some(places[id].kind) == rule.area && places[id].area.is_none())
            .collect();
        let [low, high] = extent(places);
        let width = rule.width(orders.len());
        // On the Earth, a grid's widest row has the spacing, so that no neighbour is further than that.
        let height = ((orders.len() - 1) / width) as f64 * rule.spacing;
        let widest = 0.0_f64.min(offset(catalog, low, [0.0, height])[1]).max(low[1]);
        let [first_row, widest_row] = [low[1], widest].map(|y| libm::cos(y.to_radians()));
        let across =
            rule.spacing * if catalog.is_geographic { first_row / widest_row } else { 1.0 };
        let rng_key = tick.rng_key(RNG_DOMAIN.and("position")).timeless();
        let place = |index: usize| {
            let ordinal = first + index;
            let name = orders[index].name.or(rule.names.get(ordinal).copied()).unwrap_or(kind);
            // Places that are made one after another share an area, and the areas get equal shares.
            let in_turn = || {
                areas
                    .get((first + index * areas.len() / orders.len()) % areas.len().max(1))
                    .copied()
            };
            let area = orders[index]
                .area
                .filter(|area| areas.binary_search(area).is_ok())
                .or_else(in_turn);
            let mut place =
                Place { kind, name, ordinal: ordinal as u32, area, position: low, capacity: None };
            let mut draws = [0.0; 2];
            Draws::for_each((!rule.is_grid).then(|| rng_key.agent(place.key())), |mut stream| {
                draws = stream.random()
            });
            place.position = match area {
                Some(area) => {
                    let (sin, cos) = libm::sincos(TAU * draws[0]);
                    offset(
                        catalog,
                        places[area].position,
                        [cos, sin].map(|part| part * rule.spread * draws[1].sqrt()),
                    )
                }
                None if rule.is_grid => offset(
                    catalog,
                    low,
                    [(index % width) as f64 * across, (index / width) as f64 * rule.spacing],
                ),
                None if low == high => offset(
                    catalog,
                    low,
                    draws.map(|draw| draw * rule.spacing * (orders.len() as f64).sqrt()),
                ),
                None => [0, 1].map(|axis| low[axis] + draws[axis] * (high[axis] - low[axis])),
            };
            place
        };
        let new = parallel::collect(orders.len(), 1024, place);
        Ok(self.add(tick, new)?)
    }

    /// Adds places, and gives them their attributes, stats and capacities.
    fn add(&self, tick: &mut Tick<'_>, new: Vec<Place>) -> Result<Range<usize>, EvalError> {
        let DeclaredPlaces { sampler, attributes, stats, .. } = &self.declared;
        let first = tick.society().resource::<Places>().list.len();
        let ids = first..first + new.len();
        let given = |column: &Vec<f64>, id: usize| column.get(id).copied().unwrap_or(f64::NAN);
        let domains = sampler.specs.iter().map(|spec| RNG_DOMAIN.and("attribute").and(&spec.name));
        let rng_keys: Vec<_> = domains.map(|domain| tick.rng_key(domain).timeless()).collect();
        let rows =
            parallel::collect(if attributes.is_empty() { 0 } else { new.len() }, 256, |index| {
                let mut values: Vec<f64> =
                    attributes.iter().map(|column| given(column, first + index)).collect();
                sampler.fill(&mut values, &rng_keys, new[index].key());
                values
            });
        let places = tick.resource_mut::<Places>();
        places.list.extend(new);
        places.attributes.resize(attributes.len(), Vec::new());
        for (index, column) in places.attributes.iter_mut().enumerate() {
            column.extend(rows.iter().map(|values| values[index]));
        }
        places.stats.resize(stats.len(), Vec::new());
        places.stats.iter_mut().for_each(|column| column.resize(ids.end, 0.0));
        tick.resource_mut::<MapIndex>().forget_places();
        tick.log_new_places(ids.clone());
        for (index, (domain, start, _)) in self.stats.iter().enumerate() {
            let lacking: Vec<PlaceId> = ids
                .clone()
                .filter(|&id| given(&stats[index], id).is_nan())
                .map(Into::into)
                .collect();
            let values =
                EvalContext::new(tick, domain.and("start")).place_values(&lacking, start)?;
            let listed = ids
                .clone()
                .map(|id| (id.into(), given(&stats[index], id)))
                .filter(|(_, value)| !value.is_nan());
            set_stat(tick, index, listed.chain(lacking.into_iter().zip(values)));
        }
        self.set_capacities(tick, ids.clone()).map(|()| ids)
    }

    /// Works out the capacities of the places with these ids. A listed place may have its own.
    pub(super) fn set_capacities(
        &self,
        tick: &mut Tick<'_>,
        ids: Range<usize>,
    ) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN);
        let places: &Places = context.society.resource();
        let own = |id: usize| {
            self.declared
                .capacities
                .get(id)
                .filter(|capacity| !capacity.is_nan())
                .map(|&capacity| capacity as u32)
        };
        let mut capacities: Vec<_> = ids.clone().map(own).collect();
        for (rule, kind) in self.kinds.iter().zip(1..) {
            let Some(capacity) = &rule.capacity else { continue };
            let lacking =
                ids.clone().filter(|&id| places.list[id].kind == kind && own(id).is_none());
            let lacking: Vec<PlaceId> = lacking.map(Into::into).collect();
            for (id, value) in lacking.iter().zip(context.place_values(&lacking, capacity)?) {
                capacities[id.index() - ids.start] = Some(value.min(1e9) as u32);
            }
        }
        if places.list[ids.clone()].iter().map(|place| &place.capacity).ne(&capacities) {
            let list = &mut tick.resource_mut::<Places>().list[ids];
            list.iter_mut().zip(capacities).for_each(|(place, capacity)| place.capacity = capacity);
        }
        Ok(())
    }

    pub(super) fn has_drift(&self) -> bool {
        self.stats.iter().any(|(.., drift)| drift.is_some())
    }

    /// Adds each stat's `drift`. Every amount is worked out before any is added.
    pub(super) fn drift(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let places: &Places = tick.society().resource();
        let ids: Vec<_> = places.ids().collect();
        let mut columns = Vec::new();
        for (index, (domain, _, drift)) in self.stats.iter().enumerate() {
            let Some(drift) = drift else { continue };
            let mut values = EvalContext::new(tick, *domain).place_values(&ids, drift)?;
            values.iter_mut().zip(&places.stats[index]).for_each(|(amount, old)| *amount += old);
            columns.push((index, values));
        }
        columns
            .into_iter()
            .for_each(|(index, values)| set_stat(tick, index, ids.iter().copied().zip(values)));
        Ok(())
    }
}

impl KindRule {
    /// Returns the number of places in a row of a grid that has `count` of them.
    fn width(&self, count: usize) -> usize {
        self.width.map_or((count as f64).sqrt().ceil() as usize, |width| width as usize).max(1)
    }
}

fn set_stat(tick: &mut Tick<'_>, index: usize, values: impl Iterator<Item = (PlaceId, f64)>) {
    let Some(stat) = tick.catalog().places.as_ref().map(|catalog| catalog.stats[index].clone())
    else {
        return;
    };
    let column = &mut tick.resource_mut::<Places>().stats[index];
    values.for_each(|(id, value)| column[id.index()] = stat.nearest(value));
}

/// Returns the low and the high corner of the box around all the places.
fn extent(places: &Places) -> [[f64; 2]; 2] {
    let corner = |pick: fn(f64, f64) -> f64| {
        [0, 1].map(|axis| {
            places.list.iter().map(|place| place.position[axis]).reduce(pick).unwrap_or(0.0)
        })
    };
    [corner(f64::min), corner(f64::max)]
}

/// Returns the position that is some way east and north of another.
fn offset(catalog: &PlaceCatalog, [x, y]: [f64; 2], [east, north]: [f64; 2]) -> [f64; 2] {
    if !catalog.is_geographic {
        return [x + east, y + north];
    }
    let [east, north] =
        [east / libm::cos(y.to_radians()), north].map(|way| (way / EARTH_RADIUS).to_degrees());
    [(x + east + 180.0).rem_euclid(360.0) - 180.0, (y + north).clamp(-90.0, 90.0)]
}
