//! Answers how far apart places are, which are nearest, and who is at or near one.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bevy_ecs::resource::Resource;
use indexmap::IndexSet;
use rand::RngExt;
use rand::seq::SliceRandom;
use sim_core::{AgentId, Agents, PlaceId, Places, RngStream, SocietyView};
use smallvec::SmallVec;

use super::routes::Routes;
use super::tree::{
    PlaceTree, Point, TreeNodes, point, squared_chord, squared_reach, surface_distance,
};
use super::whereabouts::{Anchor, Whereabouts};

/// A place's circle is kept if it takes at most this many of the tree's nodes.
const MAX_KEPT_NODES: usize = 32;
/// Up to this many further places that are as near as the last one wanted are listed. Among more,
/// places are drawn without a list.
const MAX_TIED: usize = 64;

/// What follows from the places and from who is where. Each part is made when it is first needed.
#[derive(Resource, Default)]
pub(crate) struct MapIndex {
    routes: Option<Arc<Routes>>,
    points: OnceLock<Vec<Point>>,
    tree: OnceLock<PlaceTree>,
    /// Each place's position in the tree's order, and each area with a place that is part of it.
    layout: OnceLock<(Vec<u32>, Vec<[PlaceId; 2]>)>,
    /// The place on a route that is nearest to each place.
    stops: OnceLock<Vec<PlaceId>>,
    circles: Mutex<Vec<Arc<Circles>>>,
    occupants: [OnceLock<Occupants>; Anchor::CAPACITY],
}

/// The tree's nodes that are within one distance of each place.
pub(crate) struct Circles {
    reach: f64,
    kept: Vec<OnceLock<TreeNodes>>,
}

/// The living, by the place that they have as one anchor. The places are in the tree's order.
struct Occupants {
    agents: Vec<AgentId>,
    starts: Vec<u32>,
}

impl MapIndex {
    pub(crate) fn new(routes: Option<Arc<Routes>>) -> Self {
        Self { routes, ..Self::default() }
    }

    /// Forgets everything, since there are new places.
    pub(crate) fn forget_places(&mut self) {
        *self = Self::new(self.routes.take());
    }

    /// Forgets who has which place as an anchor.
    pub(crate) fn forget_occupants(&mut self, anchor: Anchor) {
        self.occupants[anchor.index()].take();
    }
}

/// A read-only view of a society's places, and of who is where.
#[derive(Clone, Copy)]
pub(crate) struct Map<'a> {
    pub(crate) places: &'a Places,
    whereabouts: Agents<'a, Whereabouts>,
    living: &'a [AgentId],
    index: &'a MapIndex,
    is_geographic: bool,
}

impl<'a> Map<'a> {
    pub(crate) fn new(society: &SocietyView<'a>) -> Self {
        Self {
            places: society.resource(),
            whereabouts: society.agents(),
            living: society.living(),
            index: society.resource(),
            is_geographic: society
                .catalog
                .places
                .as_ref()
                .is_some_and(|places| places.is_geographic),
        }
    }

    #[inline]
    pub(crate) fn place_of(&self, agent: AgentId, anchor: Anchor) -> Option<PlaceId> {
        self.whereabouts.get(agent).get(anchor)
    }

    #[inline]
    fn point(&self, place: PlaceId) -> Point {
        let points = || {
            self.places.list.iter().map(|place| point(place.position, self.is_geographic)).collect()
        };
        self.index.points.get_or_init(points)[place.index()]
    }

    fn tree_of(&self, places: impl Iterator<Item = PlaceId>) -> PlaceTree {
        PlaceTree::new(places.map(|place| (self.point(place), place)).collect())
    }

    pub(crate) fn tree(&self) -> &'a PlaceTree {
        self.index.tree.get_or_init(|| self.tree_of(self.places.ids()))
    }

    /// Returns the distance from one place to another. With routes, the way leads straight to the
    /// nearest place that is on one, along them, and straight on to the end.
    #[inline]
    pub(crate) fn distance(&self, from: PlaceId, to: PlaceId) -> f64 {
        let straight = |a, b| surface_distance(self.point(a), self.point(b), self.is_geographic);
        let Some(routes) = &self.index.routes else { return straight(from, to) };
        let stops = self.index.stops.get_or_init(|| {
            let tree = self.tree_of(routes.places());
            let nearest =
                |place| tree.by_distance(self.point(place)).next().map_or(place, |(_, stop)| stop);
            self.places
                .ids()
                .map(|place| if routes.has(place) { place } else { nearest(place) })
                .collect()
        });
        match [from, to].map(|place| stops[place.index()]) {
            [first, last] if first == last => straight(from, to),
            [first, last] => {
                straight(from, first) + routes.distance(first, last) + straight(last, to)
            }
        }
    }

    /// Returns the circles of one straight distance.
    pub(crate) fn circles(&self, distance: f64) -> Arc<Circles> {
        let reach = squared_reach(distance, self.is_geographic);
        let all = &mut *self.index.circles.lock().unwrap_or_else(PoisonError::into_inner);
        if all.iter().all(|circles| circles.reach != reach) {
            all.push(Arc::new(Circles {
                reach,
                kept: vec![OnceLock::new(); self.places.list.len()],
            }));
        }
        all[all.iter().position(|circles| circles.reach == reach).unwrap_or(0)].clone()
    }

    /// Returns the tree's nodes that hold the places in the circle around `centre`.
    #[inline]
    pub(crate) fn cover<'c>(&self, circles: &'c Circles, centre: PlaceId) -> Cow<'c, [u32]> {
        let kept = &circles.kept[centre.index()];
        kept.get().map_or_else(|| self.new_cover(circles, centre), |nodes| nodes.as_slice().into())
    }

    #[inline(never)]
    fn new_cover<'c>(&self, circles: &'c Circles, centre: PlaceId) -> Cow<'c, [u32]> {
        let nodes = self.tree().cover(self.point(centre), circles.reach);
        match nodes.len() <= MAX_KEPT_NODES {
            true => circles.kept[centre.index()].get_or_init(|| nodes).as_slice().into(),
            false => nodes.into_vec().into(),
        }
    }

    /// Returns whether a place is in the circle around `centre` or, with no circles, is `centre`
    /// or a part of it.
    #[inline]
    pub(crate) fn includes(
        &self,
        centre: PlaceId,
        circles: Option<&Circles>,
        place: PlaceId,
    ) -> bool {
        place == centre
            || match circles {
                Some(circles) => {
                    squared_chord(self.point(centre), self.point(place)) <= circles.reach
                }
                None => self.places[place].area == Some(centre),
            }
    }

    fn layout(&self) -> &'a (Vec<u32>, Vec<[PlaceId; 2]>) {
        self.index.layout.get_or_init(|| {
            let mut positions = vec![0; self.places.list.len()];
            self.tree().order.iter().zip(0..).for_each(|(place, at)| positions[place.index()] = at);
            let mut parts: Vec<_> =
                self.places.ids().filter_map(|id| Some([self.places[id].area?, id])).collect();
            parts.sort_unstable();
            (positions, parts)
        })
    }

    /// Returns the people whose `anchor` is a place that the circle [includes](Self::includes).
    pub(crate) fn people(
        &self,
        anchor: Anchor,
        centre: PlaceId,
        circles: Option<&Circles>,
    ) -> SmallVec<[&'a [AgentId]; 16]> {
        let (positions, parts) = self.layout();
        let Occupants { agents, starts } = self.index.occupants[anchor.index()].get_or_init(|| {
            let seat =
                |&agent: &AgentId| Some((positions[self.place_of(agent, anchor)?.index()], agent));
            let mut seats: Vec<_> = self.living.iter().filter_map(seat).collect();
            seats.sort_unstable();
            let mut starts = vec![0; positions.len() + 1];
            seats.iter().for_each(|&(position, _)| starts[position as usize + 1] += 1);
            (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
            Occupants { agents: seats.into_iter().map(|(_, agent)| agent).collect(), starts }
        });
        let people =
            |run: Range<usize>| &agents[starts[run.start] as usize..starts[run.end] as usize];
        if let Some(circles) = circles {
            return self
                .cover(circles, centre)
                .iter()
                .map(|&node| people(self.tree().run(node)))
                .collect();
        }
        let own = parts[parts.partition_point(|&[area, _]| area < centre)..].iter();
        let own = own.take_while(|&&[area, _]| area == centre).map(|&[_, part]| part);
        let runs = own.chain([centre]).map(|place| positions[place.index()] as usize);
        runs.map(|position| people(position..position + 1)).collect()
    }
}

/// Finds the nearest of some places.
pub(crate) struct PlaceFinder<'a> {
    map: Map<'a>,
    tree: PlaceTree,
}

impl<'a> PlaceFinder<'a> {
    pub(crate) fn new(map: Map<'a>, places: &[PlaceId]) -> Self {
        Self { map, tree: map.tree_of(places.iter().copied()) }
    }

    /// Returns up to `count` of the places that `is_open` accepts, the nearest to `origin` first.
    /// `stream` picks among those that are equally far.
    pub(crate) fn nearest(
        &self,
        origin: PlaceId,
        count: usize,
        is_open: impl Fn(PlaceId) -> bool,
        stream: &mut RngStream,
    ) -> Vec<PlaceId> {
        let map = &self.map;
        let mut found: Vec<(f64, PlaceId)> = Vec::with_capacity(count + 1);
        if map.index.routes.is_some() {
            let open = self.tree.order.iter().filter(|&&place| is_open(place));
            found.extend(open.map(|&place| (map.distance(origin, place), place)));
            found.sort_unstable_by(|(a, a_id), (b, b_id)| a.total_cmp(b).then(a_id.cmp(b_id)));
        } else {
            for entry in
                self.tree.by_distance(map.point(origin)).filter(|&(_, place)| is_open(place))
            {
                if found.len() >= count + MAX_TIED
                    || found.len() >= count && found[count - 1].0 < entry.0
                {
                    break;
                }
                found.push(entry);
            }
        }
        let is_cut_short = map.index.routes.is_none() && found.len() >= count + MAX_TIED;
        if let Some(&(limit, _)) = found.get(count) {
            let tied = found.partition_point(|&(distance, _)| distance < limit)
                ..found.partition_point(|&(distance, _)| distance <= limit);
            found[tied.clone()].shuffle(stream);
            if is_cut_short {
                let drawn = self.draws_within(origin, limit, stream).take(count * MAX_TIED);
                let drawn = drawn.filter(|&(distance, place)| distance == limit && is_open(place));
                found.splice(tied.start..tied.start, drawn.take(2 * count));
                let distinct: IndexSet<_> = found.iter().map(|&(_, place)| place).collect();
                return distinct.into_iter().take(count).collect();
            }
        }
        found.into_iter().take(count).map(|(_, place)| place).collect()
    }

    /// Draws places within a squared chord of `origin` for ever, each with its own squared chord.
    fn draws_within(
        &self,
        origin: PlaceId,
        reach: f64,
        stream: &mut RngStream,
    ) -> impl Iterator<Item = (f64, PlaceId)> {
        let centre = self.map.point(origin);
        let nodes = self.tree.cover(centre, reach);
        let runs: Vec<_> =
            nodes.iter().map(|&node| &self.tree.order[self.tree.run(node)]).collect();
        let count = runs.iter().map(|run| run.len() as u32).sum();
        std::iter::from_fn(move || {
            let &place =
                runs.iter().copied().flatten().nth(stream.random_range(0..count) as usize)?;
            Some((squared_chord(centre, self.map.point(place)), place))
        })
    }
}
