//! What a table has learned from its teams, and which hidden sides still fit. Sets of seats are bit
//! masks.

use smallvec::SmallVec;

pub(super) type SeatSets = SmallVec<[u32; 10]>;

/// What a whole table has seen.
#[derive(Default)]
pub(super) struct Evidence {
    /// Teams, each with the fewest hidden players that it had.
    pub(super) failures: Vec<(u32, u32)>,
    /// The largest team that has proved itself, and the earliest of equals.
    pub(super) proven: u32,
}

impl Evidence {
    /// Who the `hidden` may be, to one who knows the side of the `known`.
    pub(super) fn line_ups(&self, seats: usize, hidden: u32, known: u32) -> SeatSets {
        let fits = |it: &u32| {
            it & known == hidden & known
                && self.failures.iter().all(|&(team, count)| (it & team).count_ones() >= count)
        };
        sets(seats, hidden.count_ones()).filter(fits).collect()
    }

    /// The teams that are clean under the most line-ups. Of those, any that are within the proven
    /// team, or else any that hold all of it.
    pub(super) fn kept(&self, seats: usize, size: u32, line_ups: &[u32]) -> SeatSets {
        let clean = |team: u32| line_ups.iter().filter(|&it| it & team == 0).count();
        let most = sets(seats, size).map(clean).max();
        let best: SeatSets = sets(seats, size).filter(|&team| Some(clean(team)) == most).collect();
        let narrowed = |keep: &dyn Fn(u32) -> bool| {
            Some(best.iter().copied().filter(|&it| keep(it)).collect::<SeatSets>())
                .filter(|it| !it.is_empty())
        };
        let within = narrowed(&|team| team & self.proven == team);
        within.or_else(|| narrowed(&|team| team & self.proven == self.proven)).unwrap_or(best)
    }
}

fn sets(seats: usize, size: u32) -> impl Iterator<Item = u32> {
    (0..1u32 << seats).filter(move |set| set.count_ones() == size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_team_is_shunned_and_a_proven_one_is_built_on() {
        let mut evidence = Evidence { failures: vec![(0b00110, 1)], proven: 0 };
        let line_ups = evidence.line_ups(5, 0b10010, 0b00001);
        assert_eq!(line_ups[..], [0b00110, 0b01010, 0b01100, 0b10010, 0b10100]);
        assert_eq!(evidence.kept(5, 2, &line_ups)[..], [0b01001, 0b10001]);
        evidence.proven = 0b01001;
        assert_eq!(evidence.kept(5, 2, &line_ups)[..], [0b01001]);
        assert_eq!(evidence.kept(5, 3, &line_ups)[..], [0b01011, 0b01101, 0b11001]);
    }
}
