//! What the two ends of an edge are called.

/// A stage's place in its plan. Every stage comes after those that feed it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StageId(pub usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    Main,
    Side(usize),
}
