//! Hash tables whose order differs from run to run, except in a simulation, where the seed fixes it.

use std::hash::BuildHasher;

use foldhash::SharedSeed;
use foldhash::fast::{FoldHasher, SeedableRandomState};

pub type HashMap<K, V> = hashbrown::HashMap<K, V, RandomState>;
pub type HashSet<T> = hashbrown::HashSet<T, RandomState>;

#[derive(Clone, Debug)]
pub struct RandomState(SeedableRandomState);

impl Default for RandomState {
    #[inline]
    fn default() -> Self {
        #[cfg(feature = "simulation")]
        if let Some(actor) = crate::sync::simulation::actor() {
            let seed = actor.random();
            return Self(SeedableRandomState::with_seed(seed, SharedSeed::global_fixed()));
        }
        Self(SeedableRandomState::with_seed(fastrand::u64(..), SharedSeed::global_random()))
    }
}

impl BuildHasher for RandomState {
    type Hasher = FoldHasher<'static>;

    #[inline(always)]
    fn build_hasher(&self) -> Self::Hasher {
        self.0.build_hasher()
    }
}
