//! User state. Every kind is a range of one ordered table, and a bundle writes to an overlay.
//!
//! A row's name is its window, key, state id and subkey, in that order. So a map, a range of an
//! ordered list and a whole window are each one range of rows.

mod lease;
mod page;

pub(crate) use lease::has_state;
pub use lease::{Address, Operation, StateLease, StateSpec, Target};
pub use page::Page;
pub(crate) use page::{PAGE_BYTES, map_entry};
