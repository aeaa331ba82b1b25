//! A k-d tree of places. Each node stands for a run of places, so a search can take a whole node
//! at once, and a sum over a wide circle need not visit every place in it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use sim_core::PlaceId;
use smallvec::SmallVec;

/// The Earth's mean radius, in kilometres.
pub(crate) const EARTH_RADIUS: f64 = 6371.0088;

/// A point in space. A plane's points have no height. Those on the Earth are on a sphere, where the
/// chord between two grows with the distance along the surface.
pub(super) type Point = [f64; 3];

pub(super) fn point([x, y]: [f64; 2], is_geographic: bool) -> Point {
    if !is_geographic {
        return [x, y, 0.0];
    }
    let (sin_longitude, cos_longitude) = libm::sincos(x.to_radians());
    let (sin_latitude, cos_latitude) = libm::sincos(y.to_radians());
    [cos_latitude * cos_longitude, cos_latitude * sin_longitude, sin_latitude]
        .map(|part| EARTH_RADIUS * part)
}

#[inline]
pub(super) fn squared_chord(a: Point, b: Point) -> f64 {
    (0..3).map(|axis| (a[axis] - b[axis]) * (a[axis] - b[axis])).sum()
}

/// Returns the distance between two points, along the surface that they are on.
#[inline]
pub(super) fn surface_distance(a: Point, b: Point, is_geographic: bool) -> f64 {
    let chord = squared_chord(a, b).sqrt();
    let diameter = 2.0 * EARTH_RADIUS;
    if is_geographic { diameter * libm::asin((chord / diameter).min(1.0)) } else { chord }
}

/// Returns the distance between two positions, which on the Earth is in kilometres.
pub(crate) fn straight_distance([a, b]: [[f64; 2]; 2], is_geographic: bool) -> f64 {
    surface_distance(point(a, is_geographic), point(b, is_geographic), is_geographic)
}

/// Returns the largest squared chord that is within a distance. It allows for rounding, so that
/// places which are exactly that far apart always count.
pub(super) fn squared_reach(distance: f64, is_geographic: bool) -> f64 {
    let diameter = 2.0 * EARTH_RADIUS;
    let half_angle = (distance / diameter).min(std::f64::consts::FRAC_PI_2);
    let chord = if is_geographic { diameter * libm::sin(half_angle) } else { distance };
    chord * chord * (1.0 + 1e-9)
}

/// Some of a tree's nodes, by their indices.
pub(super) type TreeNodes = SmallVec<[u32; 12]>;

struct TreeNode {
    low: Point,
    high: Point,
    /// The node's run in the tree's `order`.
    places: Range<u32>,
}

impl TreeNode {
    #[inline]
    fn nearest(&self, to: Point) -> f64 {
        // These comparisons are one instruction each, and `f64::max`, which allows for NaN, is not.
        let nearest = |axis: usize| {
            let above_low = if to[axis] > self.low[axis] { to[axis] } else { self.low[axis] };
            if above_low < self.high[axis] { above_low } else { self.high[axis] }
        };
        squared_chord(to, std::array::from_fn(nearest))
    }

    fn furthest(&self, from: Point) -> f64 {
        let corner = |axis: usize| {
            let is_low = from[axis] - self.low[axis] > self.high[axis] - from[axis];
            if is_low { self.low[axis] } else { self.high[axis] }
        };
        squared_chord(from, std::array::from_fn(corner))
    }
}

pub(crate) struct PlaceTree {
    /// The places, in the order of the leaves.
    pub(super) order: Vec<PlaceId>,
    /// The nodes, each before its descendants. A leaf has one place.
    nodes: Vec<TreeNode>,
}

impl PlaceTree {
    pub(super) fn new(mut places: Vec<(Point, PlaceId)>) -> Self {
        let mut nodes = Vec::with_capacity(2 * places.len());
        if !places.is_empty() {
            add_nodes(&mut places, 0, &mut nodes);
        }
        Self { order: places.into_iter().map(|(_, id)| id).collect(), nodes }
    }

    /// Returns the run of `order` that a node stands for.
    #[inline]
    pub(super) fn run(&self, node: u32) -> Range<usize> {
        let Range { start, end } = self.nodes[node as usize].places;
        start as usize..end as usize
    }

    fn children(&self, node: u32) -> Option<[u32; 2]> {
        let count = self.run(node).len() as u32;
        (count > 1).then(|| [node + 1, node + 2 * (count / 2)])
    }

    /// Returns a value for each node, from those of the places below it.
    pub(crate) fn fold<T: Copy + Default>(
        &self,
        of_place: impl Fn(PlaceId) -> T,
        merge: impl Fn(T, T) -> T,
    ) -> Vec<T> {
        let mut values = vec![T::default(); self.nodes.len()];
        for node in (0..self.nodes.len() as u32).rev() {
            values[node as usize] = match self.children(node) {
                Some([left, right]) => merge(values[left as usize], values[right as usize]),
                None => of_place(self.order[self.run(node).start]),
            };
        }
        values
    }

    /// Returns the fewest nodes that hold just the places within a squared chord of `centre`.
    pub(super) fn cover(&self, centre: Point, reach: f64) -> TreeNodes {
        let mut found = TreeNodes::new();
        let mut node = 0;
        while let Some(bounds) = self.nodes.get(node) {
            let is_outside = bounds.nearest(centre) > reach;
            let is_inside =
                !is_outside && (bounds.places.len() == 1 || bounds.furthest(centre) <= reach);
            if is_inside {
                found.push(node as u32);
            }
            let is_done = is_inside || is_outside;
            node += if is_done { 2 * bounds.places.len() - 1 } else { 1 };
        }
        found
    }

    /// Returns the places from the nearest on, each with its squared chord from `centre`.
    pub(super) fn by_distance(&self, centre: Point) -> impl Iterator<Item = (f64, PlaceId)> {
        // The bits of numbers that are not negative have the numbers' own order.
        let entry =
            move |node: u32| Reverse((self.nodes[node as usize].nearest(centre).to_bits(), node));
        let mut waiting = BinaryHeap::with_capacity(32);
        waiting.extend((!self.nodes.is_empty()).then(|| entry(0)));
        std::iter::from_fn(move || {
            loop {
                let Reverse((bits, node)) = waiting.pop()?;
                let Some(children) = self.children(node) else {
                    return Some((f64::from_bits(bits), self.order[self.run(node).start]));
                };
                children.into_iter().for_each(|child| waiting.push(entry(child)));
            }
        })
    }
}

/// Adds the node of these places, which start at `first` in the order, and all below it.
fn add_nodes(places: &mut [(Point, PlaceId)], first: u32, nodes: &mut Vec<TreeNode>) {
    let mut low = places[0].0;
    let mut high = low;
    for (point, _) in &*places {
        low = std::array::from_fn(|axis| low[axis].min(point[axis]));
        high = std::array::from_fn(|axis| high[axis].max(point[axis]));
    }
    nodes.push(TreeNode { low, high, places: first..first + places.len() as u32 });
    if places.len() > 1 {
        let width = |axis: usize| high[axis] - low[axis];
        let axis = (0..3).max_by(|&a, &b| width(a).total_cmp(&width(b))).unwrap_or(0);
        let half = places.len() / 2;
        places.select_nth_unstable_by(half, |(a, a_id), (b, b_id)| {
            a[axis].total_cmp(&b[axis]).then(a_id.cmp(b_id))
        });
        let (left, right) = places.split_at_mut(half);
        add_nodes(left, first, nodes);
        add_nodes(right, first + half as u32, nodes);
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use sim_core::RngStream;

    use super::*;

    #[test]
    fn searches_find_what_a_look_at_every_place_finds() {
        for seed in 0..40 {
            let rng = &mut RngStream::seed_from_u64(seed);
            let is_geographic = seed % 2 == 0;
            let position = |_| point([0, 1].map(|_| rng.random_range(-9..9).into()), is_geographic);
            let points: Vec<Point> = (0..seed * 5 + 1).map(position).collect();
            let tree = PlaceTree::new(points.iter().copied().zip((0..).map(PlaceId)).collect());
            let centre = points[0];
            let distance =
                |id: &PlaceId| surface_distance(centre, points[id.index()], is_geographic);
            for radius in [0.0, 1.0, 5.0, 300.0, 30_000.0] {
                let nodes = tree.cover(centre, squared_reach(radius, is_geographic));
                let mut found: Vec<_> =
                    nodes.iter().flat_map(|&node| tree.order[tree.run(node)].to_vec()).collect();
                found.sort();
                let all = (0..points.len()).map(PlaceId::from);
                assert_eq!(found, all.filter(|id| distance(id) <= radius).collect::<Vec<_>>());
                let counts = tree.fold(|_| 1, |a, b| a + b);
                assert_eq!(
                    nodes.iter().map(|&node| counts[node as usize]).sum::<usize>(),
                    found.len()
                );
            }
            let distances: Vec<_> = tree.by_distance(centre).map(|(_, id)| distance(&id)).collect();
            assert!(distances.len() == points.len() && distances.is_sorted());
        }
    }

    #[test]
    fn a_distance_on_the_earth_is_along_a_great_circle() {
        let quarter = EARTH_RADIUS * std::f64::consts::FRAC_PI_2;
        assert!((straight_distance([[10.0, 0.0], [-70.0, 90.0]], true) - quarter).abs() < 1e-6);
        let across_the_date_line = straight_distance([[179.5, 0.0], [-179.5, 0.0]], true);
        assert!((across_the_date_line - quarter / 90.0).abs() < 1e-6);
    }
}
