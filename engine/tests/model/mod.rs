//! Stages driven by hand, with a fake clock. Property tests compare them with small models, under
//! random bundling and with and without a memory budget.

mod driver;
mod gates;
mod grouping;
mod side_inputs;
mod splits;
mod stateful;
mod table;
mod timers;
mod triggers;
mod watch;

use proptest::test_runner::{Config, RngSeed};

/// `FRESNEL_SEED` gives other cases, as it does for the simulation.
fn seeded(cases: u32) -> Config {
    let seed = std::env::var("FRESNEL_SEED").map_or(1, |seed| seed.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    }
}
