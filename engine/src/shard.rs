//! Key shards: the unit in which a keyed stage lends out its keys.

/// Enough to keep every core of a large machine busy, and few enough that a set is one word.
pub const SHARDS: usize = 64;

/// The same on every machine and in every release, so a key's shard can be stored.
#[inline]
pub fn hash_key(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShardId(u8);

impl ShardId {
    /// Takes middle bits of the hash, since the tables inside a shard use both of its ends.
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        Self(((hash_key(key) >> 40) % SHARDS as u64) as u8)
    }

    /// Which part of its shard a key is in, at each level of forking from 1 on.
    #[inline]
    pub fn at_level(key: &[u8], level: u8) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed(key, level.into());
        Self((hash % SHARDS as u64) as u8)
    }

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        (0..SHARDS as u8).map(Self)
    }

    /// The shard whose turn comes after this one's.
    pub fn next(self) -> Self {
        Self((self.0 + 1) % SHARDS as u8)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// A bit for each shard.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ShardSet(pub u64);

impl ShardSet {
    pub fn insert(&mut self, shard: ShardId) {
        self.0 |= 1 << shard.0;
    }

    pub fn remove(&mut self, shard: ShardId) {
        self.0 &= !(1 << shard.0);
    }

    pub fn contains(self, shard: ShardId) -> bool {
        self.0 >> shard.0 & 1 == 1
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The members from `first` on, and then those before it, so that callers can take turns.
    pub fn starting_at(self, first: ShardId) -> impl Iterator<Item = ShardId> {
        let order = ShardId::all().cycle().skip(first.index()).take(SHARDS);
        order.filter(move |shard| self.contains(*shard))
    }
}
