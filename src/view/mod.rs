//! The shapes of the JSON API, and how each is made from what the actors show.
//! `ui/src/api/types.ts` is generated from their description, by `make types`.

mod detail;
mod job;
mod metric;
mod stage;
mod time;
mod why;
mod words;

pub use detail::StageDetail;
pub use job::{Graph, Job, JobSummary, Logs, Server};
pub use metric::Metric;
pub use stage::Watermarks;
pub use time::{span_in_words, wall_millis};
