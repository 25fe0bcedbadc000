//! A Bloom filter, so that looking for a row in a run that lacks it seldom reads the disk.

use crate::shard::hash_key;
use crate::{Error, Result};

/// With a name's bits all in one word, this is wrong about one time in a hundred.
const NAMES_PER_WORD: usize = 5;
const BITS_PER_NAME: usize = 5;

#[derive(Debug)]
pub struct Filter(Box<[u64]>);

impl Filter {
    pub fn for_at_most(names: usize) -> Self {
        Self(vec![0; names / NAMES_PER_WORD + 1].into())
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }

    fn place(&self, name: &[u8]) -> (usize, u64) {
        let hash = hash_key(name);
        let bits = (0..BITS_PER_NAME).fold(0, |bits, n| bits | 1 << (hash >> (6 * n) & 63));
        ((hash >> 32) as usize % self.0.len(), bits)
    }

    pub fn insert(&mut self, name: &[u8]) {
        let (word, bits) = self.place(name);
        self.0[word] |= bits;
    }

    pub fn may_contain(&self, name: &[u8]) -> bool {
        let (word, bits) = self.place(name);
        self.0[word] & bits == bits
    }

    pub fn encode(&self) -> Vec<u8> {
        self.0.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let words = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        (words.len() > 0)
            .then(|| Self(words.collect()))
            .ok_or(Error::DAMAGED)
    }
}
