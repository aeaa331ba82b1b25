//! Those who have died or left, packed into a few dozen bytes each. Others may still remember one,
//! so each can be unpacked whole.

use std::sync::Arc;

use elsa::sync::FrozenMap;

use crate::components::family::Family;
use crate::components::life::Life;
use crate::components::money::Money;
use crate::components::persona::Persona;
use crate::ids::AgentId;
use crate::rng::AgentKey;

/// Records are stored in blocks of about this many bytes. A copy of the archive shares them.
const BLOCK_BYTES: usize = 1 << 16;

/// All that is left of an agent who is gone. It has no ties, memories, job, debts or partner.
#[derive(Clone, Debug, PartialEq)]
pub struct DepartedAgent {
    pub id: AgentId,
    pub persona: Persona,
    pub stats: Vec<f64>,
    pub life: Life,
}

#[derive(Default)]
pub struct Archive {
    blocks: Vec<Arc<Vec<u8>>>,
    /// Each record's block and its offset in that block, as `block * BLOCK_BYTES + offset`.
    starts: Vec<u64>,
    /// The records that have been read in this tick.
    unpacked: FrozenMap<usize, Box<DepartedAgent>>,
}

impl Archive {
    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// Adds an agent, and returns the index of its record.
    pub fn push(&mut self, DepartedAgent { id, persona, stats, life }: &DepartedAgent) -> usize {
        if self.blocks.last().is_none_or(|block| block.len() >= BLOCK_BYTES) {
            self.blocks.last_mut().into_iter().for_each(|full| Arc::make_mut(full).shrink_to_fit());
            self.blocks.push(Arc::default());
        }
        let last = self.blocks.len() - 1;
        let out = Arc::make_mut(&mut self.blocks[last]);
        self.starts.push((last * BLOCK_BYTES + out.len()) as u64);
        let family = &life.family;
        let counts = [id.0, life.arrived, life.jobs_held, family.household].map(u64::from);
        [persona.key.0, life.money.0 as u64]
            .into_iter()
            .chain(counts)
            .for_each(|number| put(out, number));
        for numbers in [&persona.attributes, stats] {
            // A round number ends in zero bytes, which cost nothing once they are in front.
            put_list(out, numbers.iter().map(|number| number.to_bits().swap_bytes()));
        }
        for agents in [&family.parents[..], &family.children] {
            put_list(out, agents.iter().map(|agent| agent.0.into()));
        }
        put_list(out, persona.name.chars().map(u64::from).collect::<Vec<_>>().into_iter());
        self.starts.len() - 1
    }

    /// Unpacks each record in turn, and keeps none.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = DepartedAgent> {
        (0..self.len()).map(|index| self.unpack(index))
    }

    #[cold]
    pub(crate) fn get(&self, index: usize) -> &DepartedAgent {
        self.unpacked
            .get(&index)
            .unwrap_or_else(|| self.unpacked.insert(index, Box::new(self.unpack(index))))
    }

    pub(crate) fn forget_unpacked(&mut self) {
        self.unpacked = FrozenMap::new();
    }

    fn unpack(&self, index: usize) -> DepartedAgent {
        let start = self.starts[index] as usize;
        let bytes = &mut self.blocks[start / BLOCK_BYTES][start % BLOCK_BYTES..].iter();
        let [key, money, id, arrived, jobs_held, household] = [(); 6].map(|()| take(bytes));
        let [attributes, stats] = [(); 2]
            .map(|()| take_list(bytes).map(|bits| f64::from_bits(bits.swap_bytes())).collect());
        let parents = take_list(bytes).map(|id| AgentId(id as u32)).collect();
        let children = take_list(bytes).map(|id| AgentId(id as u32)).collect();
        let name = take_list(bytes).filter_map(|code| char::from_u32(code as u32)).collect();
        let life = Life {
            arrived: arrived as u32,
            is_gone: true,
            money: Money(money as i64),
            jobs_held: jobs_held as u32,
            family: Family { parents, children, household: household as u32, ..Family::default() },
            ..Life::default()
        };
        DepartedAgent {
            id: AgentId(id as u32),
            persona: Persona { name, key: AgentKey(key), attributes },
            stats,
            life,
        }
    }
}

impl Clone for Archive {
    fn clone(&self) -> Self {
        Self {
            blocks: self.blocks.clone(),
            starts: self.starts.clone(),
            unpacked: FrozenMap::new(),
        }
    }
}

impl PartialEq for Archive {
    fn eq(&self, other: &Self) -> bool {
        self.blocks == other.blocks
    }
}

impl std::fmt::Debug for Archive {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}

/// Writes a number with seven bits in each byte, the lowest first.
fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn put_list(out: &mut Vec<u8>, numbers: impl ExactSizeIterator<Item = u64>) {
    put(out, numbers.len() as u64);
    numbers.for_each(|number| put(out, number));
}

fn take(bytes: &mut std::slice::Iter<'_, u8>) -> u64 {
    let mut number = 0;
    for (shift, byte) in (0..).step_by(7).zip(bytes) {
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            break;
        }
    }
    number
}

fn take_list(bytes: &mut std::slice::Iter<'_, u8>) -> impl Iterator<Item = u64> {
    (0..take(bytes)).map(|_| take(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_small_and_comes_back_whole() {
        let agent = |id: u32| DepartedAgent {
            id: AgentId(id),
            persona: Persona {
                name: format!("Zoë 李 {id}"),
                key: AgentKey(u64::MAX - 7),
                attributes: vec![34.0],
            },
            stats: vec![-0.1, 0.0],
            life: Life {
                arrived: id,
                is_gone: true,
                jobs_held: 2,
                family: Family {
                    parents: [AgentId(9)][..].into(),
                    household: id + 1,
                    ..Family::default()
                },
                ..Life::default()
            },
        };
        let mut archive = Archive::default();
        (0..5000).for_each(|id| assert_eq!(archive.push(&agent(id)), id as usize));
        assert!(archive.iter().eq((0..5000).map(agent)));
        assert_eq!(*archive.get(4321), agent(4321));
        assert!(archive.blocks.len() * BLOCK_BYTES < 5000 * 72);
    }
}
