//! Asks again, with another seed, when a reply holds no answer.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use super::pool::PoolConnection;
use crate::Error;
use crate::error::ServerFailure;
use crate::usage::ServerUsage;

const MAX_ATTEMPTS: u32 = 8;
/// The first attempts have fixed seeds, so that a run repeats. The rest have random ones, so that a
/// run that stopped here does not fail in the same way when it is resumed.
const SEEDED_ATTEMPTS: u32 = 4;
/// The wait after a second error in a reply. It doubles with each further one.
const FIRST_WAIT: Duration = Duration::from_millis(250);

/// One of the attempts to get an answer.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    /// The number of attempts before this one.
    pub(super) number: u32,
}

impl Attempt {
    /// Returns this attempt's seed, which fits the signed 32 bits that servers take.
    pub(super) fn seed(self, first_seed: u32) -> u32 {
        let step = match self.number {
            number @ 0..SEEDED_ATTEMPTS => number.wrapping_mul(0x9e37_79b9),
            number => RandomState::new().hash_one(number) as u32,
        };
        first_seed.wrapping_add(step) & (u32::MAX >> 1)
    }
}

/// Calls `ask` until it has an answer, its failure is not the reply's, or the attempts are used up.
pub(super) fn until_answered<T>(
    connection: &mut PoolConnection<'_>,
    mut ask: impl FnMut(&mut PoolConnection<'_>, Attempt) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut number = 0;
    loop {
        let (problem, kind) = match ask(connection, Attempt { number }) {
            Err(Error::Server {
                problem,
                kind: kind @ (ServerFailure::Garbled | ServerFailure::Unanswered),
            }) => (problem, kind),
            outcome => return outcome,
        };
        tracing::debug!("{problem}");
        if number + 1 == MAX_ATTEMPTS {
            let problem = format!("{problem}; it was asked {MAX_ATTEMPTS} times");
            return Err(Error::Server { problem, kind });
        } else if kind == ServerFailure::Garbled && number > 0 {
            connection.pause(FIRST_WAIT * (1 << (number - 1)))?;
        }
        connection.count(ServerUsage { asked_again: 1, ..ServerUsage::default() });
        number += 1;
    }
}
