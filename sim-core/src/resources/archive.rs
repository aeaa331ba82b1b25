//! Those who have died or left, packed into a few dozen bytes each. Others may still remember one,
//! so each can be unpacked whole.

use std::any::{Any, TypeId};
use std::sync::Arc;

use bevy_ecs::resource::Resource;
use elsa::sync::FrozenMap;

use crate::components::AgentComponent;
use crate::components::persona::Persona;
use crate::ids::AgentId;
use crate::rng::AgentKey;
use crate::sections::Saved;

/// Records are stored in blocks of about this many bytes. A copy of the archive shares them.
const BLOCK_BYTES: usize = 1 << 16;

/// All that is left of an agent who is gone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DepartedAgent {
    pub(crate) id: AgentId,
    pub(crate) arrived: u32,
    pub(crate) persona: Persona,
    pub(crate) stats: Vec<f64>,
    /// The components that left any remains, each as its index among the archive's kinds.
    pub(crate) remains: Vec<(usize, Vec<u32>)>,
}

#[derive(Resource, Default)]
pub(crate) struct Archive {
    /// The section names of the components that have left remains.
    kinds: Vec<String>,
    blocks: Vec<Arc<Vec<u8>>>,
    /// Each record's block and its offset in that block, as `block * BLOCK_BYTES + offset`.
    starts: Vec<u64>,
    /// The records, and the components made from them, that have been read in this tick.
    unpacked: FrozenMap<usize, Box<DepartedAgent>>,
    components: FrozenMap<(usize, TypeId), Box<dyn Any + Send + Sync>>,
}

impl Archive {
    /// Returns the index of a kind of component, and adds the kind if it is new.
    pub(crate) fn kind(&mut self, section: &str) -> usize {
        self.kinds.iter().position(|kind| kind == section).unwrap_or_else(|| {
            self.kinds.push(section.into());
            self.kinds.len() - 1
        })
    }

    /// Adds an agent, and returns the index of its record. A record is the numbers that this writes,
    /// in this order. Snapshots hold records as they are, so a change here raises [`Self::VERSION`].
    pub(crate) fn push(&mut self, agent: &DepartedAgent) -> usize {
        let DepartedAgent { id, arrived, persona, stats, remains } = agent;
        if self.blocks.last().is_none_or(|block| block.len() >= BLOCK_BYTES) {
            self.blocks.last_mut().into_iter().for_each(|full| Arc::make_mut(full).shrink_to_fit());
            self.blocks.push(Arc::default());
        }
        let last = self.blocks.len() - 1;
        let out = Arc::make_mut(&mut self.blocks[last]);
        self.starts.push((last * BLOCK_BYTES + out.len()) as u64);
        for number in [persona.key.0, id.0.into(), (*arrived).into()] {
            put(out, number);
        }
        for numbers in [&persona.attributes, stats] {
            // A round number ends in zero bytes, which cost nothing once they are in front.
            put_list(out, numbers.iter().map(|number| number.to_bits().swap_bytes()));
        }
        put_list(out, persona.name.chars().map(u64::from).collect::<Vec<_>>().into_iter());
        put(out, remains.len() as u64);
        for (kind, numbers) in remains {
            put(out, *kind as u64);
            put_list(out, numbers.iter().map(|&number| number.into()));
        }
        self.starts.len() - 1
    }

    /// Unpacks each record in turn, and keeps none.
    pub(crate) fn iter(&self) -> impl Iterator<Item = DepartedAgent> {
        (0..self.starts.len()).map(|index| self.unpack(index))
    }

    #[cold]
    pub(crate) fn get(&self, index: usize) -> &DepartedAgent {
        self.unpacked
            .get(&index)
            .unwrap_or_else(|| self.unpacked.insert(index, Box::new(self.unpack(index))))
    }

    /// Returns a component as its remains in a record give it.
    #[cold]
    pub(crate) fn component<T: AgentComponent>(&self, index: usize) -> &T {
        let key = (index, TypeId::of::<T>());
        let component = self.components.get(&key).unwrap_or_else(|| {
            let mut all = self.get(index).remains.iter();
            let remains = all.find(|(kind, _)| self.kinds[*kind] == T::SECTION);
            let component = T::from_remains(remains.map_or(&[], |(_, numbers)| numbers));
            self.components.insert(key, Box::new(component))
        });
        component.downcast_ref().expect("the key has the component's type")
    }

    pub(crate) fn forget_unpacked(&mut self) {
        self.unpacked = FrozenMap::new();
        self.components = FrozenMap::new();
    }

    fn unpack(&self, index: usize) -> DepartedAgent {
        let start = self.starts[index] as usize;
        take_record(&mut self.blocks[start / BLOCK_BYTES][start % BLOCK_BYTES..].iter())
    }
}

impl Saved for Archive {
    const SECTION: &str = "departed";
    type Stored = (Vec<String>, Vec<Arc<Vec<u8>>>);

    fn store(&self) -> Self::Stored {
        (self.kinds.clone(), self.blocks.clone())
    }

    fn load((kinds, blocks): Self::Stored) -> Self {
        let mut starts = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            let bytes = &mut block.iter();
            while bytes.len() > 0 {
                starts.push((index * BLOCK_BYTES + block.len() - bytes.len()) as u64);
                take_record(bytes);
            }
        }
        Self { kinds, blocks, starts, ..Self::default() }
    }
}

fn take_record(bytes: &mut std::slice::Iter<'_, u8>) -> DepartedAgent {
    let [key, id, arrived] = [(); 3].map(|()| take(bytes));
    let [attributes, stats] =
        [(); 2].map(|()| take_list(bytes).map(|bits| f64::from_bits(bits.swap_bytes())).collect());
    let name = take_list(bytes).filter_map(|code| char::from_u32(code as u32)).collect();
    let remains = (0..take(bytes))
        .map(|_| (take(bytes) as usize, take_list(bytes).map(|number| number as u32).collect()));
    DepartedAgent {
        id: AgentId(id as u32),
        arrived: arrived as u32,
        persona: Persona { name, key: AgentKey(key), attributes },
        stats,
        remains: remains.collect(),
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
    fn a_record_has_the_bytes_that_snapshots_hold() {
        let persona = Persona { name: "Al".into(), key: AgentKey(300), attributes: vec![2.0] };
        let remains = vec![(1, vec![9])];
        let mut archive = Archive::default();
        archive.push(&DepartedAgent {
            id: AgentId(7),
            arrived: 3,
            persona,
            stats: vec![],
            remains,
        });
        assert_eq!(archive.blocks[0][..], [172, 2, 7, 3, 1, 64, 0, 2, 65, 108, 1, 1, 1, 9]);
    }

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
            arrived: id,
            remains: vec![(0, vec![2]), (1, vec![1, 9])],
        };
        let mut archive = Archive::default();
        (0..5000).for_each(|id| assert_eq!(archive.push(&agent(id)), id as usize));
        let archive = Archive::load(archive.store());
        assert!(archive.iter().eq((0..5000).map(agent)));
        assert_eq!(*archive.get(4321), agent(4321));
        assert!(archive.blocks.len() * BLOCK_BYTES < 5000 * 72);
    }
}
