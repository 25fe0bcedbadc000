//! The last of what a worker printed, for the message that says it died.

use std::collections::VecDeque;
use std::fmt;

/// Enough for a long stack trace.
const TAIL_BYTES: usize = 16 << 10;

#[derive(Debug, Default)]
pub struct Tail(VecDeque<u8>);

impl Tail {
    pub fn push(&mut self, output: &[u8]) {
        self.0.extend(output);
        self.0.drain(..self.0.len().saturating_sub(TAIL_BYTES));
    }
}

/// As the end of a sentence, and the paragraph after it.
impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes: Vec<u8> = self.0.iter().copied().collect();
        match String::from_utf8_lossy(&bytes).trim() {
            "" => f.write_str(", and printed nothing."),
            text => write!(f, ". Its last output:\n{text}"),
        }
    }
}
