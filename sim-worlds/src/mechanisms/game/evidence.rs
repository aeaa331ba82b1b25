//! Records what a table has learned from its teams, and finds the hidden sides that still fit. Sets
//! of seats are bit masks.

use smallvec::SmallVec;

pub(super) type SeatSets = SmallVec<[u32; 10]>;

/// The results of teams that a whole table has seen.
#[derive(Default)]
pub(super) struct Evidence {
    /// Each team that failed, with the smallest number of hidden players that it can have had.
    pub(super) failures: Vec<(u32, u32)>,
    /// The largest team that has proved itself. Among teams of equal size, it is the earliest.
    pub(super) proven: u32,
}

impl Evidence {
    /// Returns the sets of seats that could be the `hidden` side, for a player who knows the side
    /// of each `known` seat.
    pub(super) fn line_ups(&self, seats: usize, hidden: u32, known: u32) -> SeatSets {
        let fits = |line_up: &u32| {
            line_up & known == hidden & known
                && self.failures.iter().all(|&(team, count)| (line_up & team).count_ones() >= count)
        };
        subsets(seats, hidden.count_ones()).filter(fits).collect()
    }

    /// Returns the teams that have no hidden player under the largest number of line-ups. If any of
    /// those lie within the proven team, it returns only these. Failing that, it prefers the ones
    /// that contain the whole proven team.
    pub(super) fn best_teams(&self, seats: usize, size: u32, line_ups: &[u32]) -> SeatSets {
        let clean_count =
            |team: u32| line_ups.iter().filter(|&line_up| line_up & team == 0).count();
        let most = subsets(seats, size).map(clean_count).max();
        let best: SeatSets =
            subsets(seats, size).filter(|&team| Some(clean_count(team)) == most).collect();
        let narrowed = |keep: &dyn Fn(u32) -> bool| {
            Some(best.iter().copied().filter(|&team| keep(team)).collect::<SeatSets>())
                .filter(|teams| !teams.is_empty())
        };
        let within = narrowed(&|team| team & self.proven == team);
        within.or_else(|| narrowed(&|team| team & self.proven == self.proven)).unwrap_or(best)
    }
}

/// Returns every set of `size` seats.
fn subsets(seats: usize, size: u32) -> impl Iterator<Item = u32> {
    (0..1u32 << seats).filter(move |set| set.count_ones() == size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_team_is_avoided_and_a_proven_one_is_extended() {
        let mut evidence = Evidence { failures: vec![(0b00110, 1)], proven: 0 };
        let line_ups = evidence.line_ups(5, 0b10010, 0b00001);
        assert_eq!(line_ups[..], [0b00110, 0b01010, 0b01100, 0b10010, 0b10100]);
        assert_eq!(evidence.best_teams(5, 2, &line_ups)[..], [0b01001, 0b10001]);
        evidence.proven = 0b01001;
        assert_eq!(evidence.best_teams(5, 2, &line_ups)[..], [0b01001]);
        assert_eq!(evidence.best_teams(5, 3, &line_ups)[..], [0b01011, 0b01101, 0b11001]);
    }
}
