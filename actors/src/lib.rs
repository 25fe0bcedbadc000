//! Who talks to whom. What happens next is for `fresnel_coordinator` to say.
//!
//! ```text
//! JobRegistry ─▶ Job ─▶ ElementManager ─┬─▶ Stage, one for each fused stage
//!                                       └─▶ Environment ─▶ workers
//! ```
//!
//! Every edge uses `do_send`, which keeps order and never blocks. Flow is limited by grants.

pub mod job;
pub mod registry;
pub mod runtime;

mod environment;
mod manager;
mod messages;
mod stage;
