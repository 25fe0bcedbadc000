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

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
