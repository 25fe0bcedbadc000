//! The choices of strict mode, which does what a distributed runner may do. A seed repeats them.

use crate::Result;
use crate::encoding::ElementFormat;

#[derive(Debug, Clone)]
pub struct Choices(fastrand::Rng);

impl Choices {
    /// Each `purpose` gets a sequence of its own, which no other can change.
    pub fn new(seed: u64, purpose: &str) -> Self {
        let seed = xxhash_rust::xxh3::xxh3_64_with_seed(purpose.as_bytes(), seed);
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.0.u32(..chances) == 0
    }

    /// At least one, and less than `whole` where that can be. Each order of magnitude is as likely
    /// as the next, so a large input is still used up in few parts.
    pub fn part_of(&mut self, whole: usize) -> usize {
        let part = (whole as f64).powf(self.0.f64()) as usize;
        part.min(whole.saturating_sub(1)).max(1)
    }

    /// The elements of a chunk in another order. Successive panes keep theirs.
    pub fn shuffle(&mut self, chunk: &[u8], format: &ElementFormat) -> Result<Vec<u8>> {
        let (mut elements, mut movable) = (Vec::new(), Vec::new());
        format.scan(chunk, |_, element| {
            if element.pane.is_first && element.pane.is_last {
                movable.push(elements.len());
            }
            elements.push(element.encoded);
            Ok(())
        })?;
        // One cycle through them all, so that none stays where it was.
        for turn in 1..movable.len() {
            elements.swap(movable[turn], movable[self.0.usize(..turn)]);
        }
        Ok(elements.concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::{Shape, write};
    use crate::pane::{Pane, Timing};
    use crate::time::EventTime;
    use crate::window::{Window, WindowCoder};

    #[test]
    fn a_seed_repeats_a_shuffle_that_moves_all_but_successive_panes() {
        let format = ElementFormat {
            window: WindowCoder::Global,
            value: Shape::Varint,
        };
        let early = Pane::after(None, Timing::Early, false);
        let mut chunk = Vec::new();
        for value in 0..20 {
            let pane = if value < 5 { early } else { Pane::NO_FIRING };
            write::header(&mut chunk, EventTime::MIN, &Window::global(), pane);
            write::varint(&mut chunk, value);
        }
        let values = |seed| {
            let shuffled = Choices::new(seed, "").shuffle(&chunk, &format).unwrap();
            let mut values = Vec::new();
            let scanned = format.scan(&shuffled, |_, element| {
                values.push(element.payload[0]);
                Ok(())
            });
            scanned.map(|()| values).unwrap()
        };
        let mut shuffled = values(1);
        assert!(shuffled == values(1) && shuffled != values(2));
        assert!((0..20).all(|n| (shuffled[n] == n as u8) == (n < 5)));
        shuffled.sort();
        assert_eq!(shuffled, (0..20).collect::<Vec<u8>>());
    }
}
