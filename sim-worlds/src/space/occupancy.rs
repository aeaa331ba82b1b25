//! Counts who holds each place while people are being moved, and finds the places that have room.

use sim_core::{Place, PlaceId, Places};

/// The number of people who have each place as one anchor.
pub(crate) struct Occupancy<'a> {
    places: &'a Places,
    /// The number of kinds of place.
    kinds: usize,
    counts: Vec<u32>,
    /// Whether a place is for one group only, as a household's own house is.
    is_exclusive: bool,
    vacancies: Vec<Vacancies>,
}

/// The places of one kind or name that may have room. One that has filled up stays in the list
/// until it is drawn.
struct Vacancies {
    name: u32,
    places: Vec<PlaceId>,
    is_listed: Vec<bool>,
}

impl<'a> Occupancy<'a> {
    pub(crate) fn new(
        places: &'a Places,
        kinds: usize,
        held: impl Iterator<Item = PlaceId>,
        is_exclusive: bool,
    ) -> Self {
        let mut counts = vec![0; places.list.len()];
        held.for_each(|place| counts[place.index()] += 1);
        Self { places, kinds, counts, is_exclusive, vacancies: Vec::new() }
    }

    pub(crate) fn is_empty(&self, place: PlaceId) -> bool {
        self.counts[place.index()] == 0
    }

    /// Returns whether more people can join those who hold a place, within its capacity.
    #[inline]
    pub(crate) fn fits(&self, place: PlaceId, people: usize) -> bool {
        let count = self.counts[place.index()] as usize;
        self.places[place].capacity.is_none_or(|capacity| count + people <= capacity as usize)
    }

    /// Returns whether a place can be drawn for some people.
    #[inline]
    pub(crate) fn has_room(&self, place: PlaceId, people: usize) -> bool {
        self.fits(place, people) && (!self.is_exclusive || self.is_empty(place))
    }

    /// Returns the kind and the name that a place is drawn by. A kind's name always means that kind.
    fn names(&self, place: PlaceId) -> [u32; 2] {
        let Place { kind, name, .. } = self.places[place];
        [kind, if name as usize > self.kinds { name } else { kind }]
    }

    /// Counts one person's move.
    #[inline]
    pub(crate) fn shift(&mut self, from: Option<PlaceId>, to: Option<PlaceId>) {
        to.into_iter().for_each(|place| self.counts[place.index()] += 1);
        let Some(from) = from else { return };
        self.counts[from.index()] -= 1;
        let names = self.names(from);
        for list in self.vacancies.iter_mut().filter(|list| names.contains(&list.name)) {
            if !std::mem::replace(&mut list.is_listed[from.index()], true) {
                list.places.push(from);
            }
        }
    }

    /// Draws a place with this kind or `name` that has room for some `people`, other than `except`.
    /// `draw` is uniform in `0..1`.
    pub(crate) fn draw(
        &mut self,
        name: u32,
        people: usize,
        except: Option<PlaceId>,
        mut draw: f64,
    ) -> Option<PlaceId> {
        let known = self.vacancies.iter().position(|list| list.name == name);
        let mut list = known.map(|at| self.vacancies.swap_remove(at)).unwrap_or_else(|| {
            let is_open = |id| self.names(id).contains(&name) && self.has_room(id, 1);
            let is_listed: Vec<bool> = self.places.ids().map(is_open).collect();
            Vacancies {
                name,
                places: self.places.ids().filter(|id| is_listed[id.index()]).collect(),
                is_listed,
            }
        });
        // The places that are passed over, but still have room for someone, gather after `open`.
        let mut open = list.places.len();
        let mut found = None;
        while open > 0 && found.is_none() {
            let at = ((draw * open as f64) as usize).min(open - 1);
            let place = list.places[at];
            // The rest of the draw is uniform again. The step keeps it from running out of digits.
            draw = (draw * open as f64 + std::f64::consts::FRAC_1_PI).fract();
            found = Some(place).filter(|_| Some(place) != except && self.has_room(place, people));
            if found.is_none() {
                open -= 1;
                list.places.swap(at, open);
                if !self.has_room(place, 1) {
                    list.is_listed[list.places.swap_remove(open).index()] = false;
                }
            }
        }
        self.vacancies.push(list);
        found
    }
}
