//! Who talks to whom: the actors that run a plan, and the Fn API that they speak with workers.
//!
//! ```text
//! JobRegistry ─▶ Job ─▶ ElementManager ─┬─▶ Stage, one for each fused stage
//!                                       └─▶ Environment ─▶ workers
//! ```
//!
//! Every edge uses `do_send`, which keeps order and never blocks. Flow is limited by grants.

pub mod admission;
pub mod fn_api;
pub mod job;
pub mod metrics;
pub mod observation;
pub mod options;
pub mod registry;
pub mod remote;
pub mod runtime;

mod bundle;
mod debug;
mod environment;
mod failure;
mod launch;
mod manager;
mod stage;
mod worker;
