//! Reads the fields of places for a batch of agents.

use sim_core::PlaceId;

use super::lanes::Lanes;
use super::place::{PlaceField, PlaceRef};
use super::scope::Scope;
use super::variable::code_or_none;
use crate::space::Map;

const NO_PLACE: &str =
    "this reads a place that the agent does not have; test it first, as in `work.exists`";
const NO_VALUE: &str = "this reads an attribute or a capacity that the place does not have; test it first with `known`";
pub(super) const OWN_GAP: &str = "this reads a place that the agent does not have, or a gap in one; test it first, as in `work.exists` or `known(work.rent)`";

impl<const N: usize> Scope<'_, N> {
    /// Returns the place that a lane has by this name, if it has one.
    #[inline]
    pub(super) fn resolve(&self, map: &Map<'_>, place: PlaceRef, lane: usize) -> Option<PlaceId> {
        let found = match place.anchor {
            Some((who, anchor)) => map.place_of(self.people(who)[lane], anchor)?,
            None => self.places[lane],
        };
        if place.is_area { map.places[found].area } else { Some(found) }
    }

    /// Writes a field of a place in each of the `lanes`. A number that is missing is a gap where
    /// gaps are noted, and an error elsewhere.
    #[inline(never)]
    pub(super) fn read_place(
        &mut self,
        place: PlaceRef,
        field: PlaceField,
        lanes: Lanes,
        out: &mut [f64; N],
    ) {
        let map = Map::new(self.society);
        let places = map.places;
        let attribute = |index: u16, id: PlaceId| {
            Some(places.attributes[usize::from(index)][id.index()]).filter(|value| !value.is_nan())
        };
        let mut placeless = Lanes::NONE;
        let mut valueless = Lanes::NONE;
        for lane in lanes.iter() {
            let found = self.resolve(&map, place, lane);
            let value = match (field, found) {
                (PlaceField::Exists, _) => Some(found.is_some().into()),
                (PlaceField::Id, _) => Some(found.map_or(f64::NAN, |id| id.0.into())),
                (PlaceField::Kind, _) => Some(found.map_or(0, |id| places[id].kind).into()),
                (PlaceField::Name, _) => Some(found.map_or(0, |id| places[id].name).into()),
                (PlaceField::HasCapacity, _) => {
                    Some(found.and_then(|id| places[id].capacity).is_some().into())
                }
                (PlaceField::Known(index), _) => {
                    Some(found.and_then(|id| attribute(index, id)).is_some().into())
                }
                (PlaceField::Category(index), _) => Some(code_or_none(
                    found.and_then(|id| attribute(index, id)).map(|value| value as usize),
                )),
                (_, None) => None,
                (PlaceField::IdNumber, Some(id)) => Some(id.0.into()),
                (PlaceField::Coordinate(axis), Some(id)) => {
                    Some(places[id].position[usize::from(axis)])
                }
                (PlaceField::Stat(index), Some(id)) => {
                    Some(places.stats[usize::from(index)][id.index()])
                }
                (PlaceField::Distance(to), Some(id)) => {
                    self.resolve(&map, to, lane).map(|to| map.distance(id, to))
                }
                (PlaceField::Number(_) | PlaceField::Capacity, Some(id)) => {
                    let value = match field {
                        PlaceField::Number(index) => attribute(index, id),
                        _ => places[id].capacity.map(f64::from),
                    };
                    valueless |= Lanes::only(lane).filter(|_| value.is_none());
                    value.or(Some(0.0))
                }
            };
            placeless |= Lanes::only(lane).filter(|_| value.is_none());
            out[lane] = value.unwrap_or(0.0);
        }
        if self.notes_gaps {
            self.gaps |= placeless | valueless;
            let is_own_gap =
                |end: PlaceRef, lane| !end.is_others() && self.resolve(&map, end, lane).is_none();
            self.own_gaps |= match field {
                PlaceField::Distance(to) => {
                    placeless.filter(|lane| is_own_gap(place, lane) || is_own_gap(to, lane))
                }
                _ if place.is_others() => Lanes::NONE,
                _ => placeless | valueless,
            };
        }
        self.fail(placeless, NO_PLACE);
        self.fail(valueless, NO_VALUE);
    }
}
