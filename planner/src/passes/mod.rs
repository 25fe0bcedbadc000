//! The passes, which `plan` runs in order.

pub mod boundedness;
pub mod combine;
pub mod composites;
pub mod flatten;
pub mod fusion;
pub mod grouping;
pub mod merging;
pub mod order;
pub mod reshuffle;
pub mod splittable;
pub mod test_stream;
pub mod validate;
pub mod watch;
