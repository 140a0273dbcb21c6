use std::ops::Range;

/// How many sequence numbers, back from the highest, are remembered.
const SPAN: u64 = 1 << 24;

/// How a frame stands to those that came before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// It is the highest so far.
    InOrder,
    /// It is new, but one sent after it has come already (RFC 4737).
    Reordered,
    /// It has come before.
    Duplicate,
    /// It is too far behind to tell from a duplicate.
    Forgotten,
}

/// The sequence numbers that have arrived from one queue, in a ring of bits.
pub struct Window {
    seen: Vec<u64>,
    highest: Option<u64>,
}

impl Window {
    /// A window for numbers below `frames`. A short trial's is small, and so quick to make.
    pub fn new(frames: u64) -> Self {
        // Words are cleared as they are reached. Filling them now spares the trial the page faults.
        let mut seen = vec![u64::MAX; (frames.min(SPAN).div_ceil(64) as usize).next_power_of_two()];
        seen[0] = 0;
        Self { seen, highest: None }
    }

    #[inline(always)]
    fn word(&mut self, word: u64) -> &mut u64 {
        let mask = self.seen.len() - 1;
        &mut self.seen[word as usize & mask]
    }

    /// Notes one number.
    #[inline(always)]
    pub fn note(&mut self, sequence: u64) -> Arrival {
        let (word, bit, newest_word) = (sequence / 64, 1 << (sequence % 64), self.highest.unwrap_or(0) / 64);
        let arrival = if Some(sequence) > self.highest {
            if word > newest_word {
                self.forget(newest_word + 1..word + 1);
            }
            self.highest = Some(sequence);
            Arrival::InOrder
        } else if newest_word - word >= self.seen.len() as u64 {
            return Arrival::Forgotten;
        } else if *self.word(word) & bit != 0 {
            Arrival::Duplicate
        } else {
            Arrival::Reordered
        };
        *self.word(word) |= bit;
        arrival
    }

    /// Notes the `count` numbers that follow the highest.
    #[inline(always)]
    pub fn note_next(&mut self, count: u64) {
        let Some(highest) = self.highest else { return };
        let (mut next, end) = (highest + 1, highest + 1 + count);
        while next < end {
            let (bit, word) = (next % 64, self.word(next / 64));
            let bits = (end - next).min(64 - bit);
            *word = if bit == 0 { 0 } else { *word } | u64::MAX >> (64 - bits) << bit;
            next += bits;
        }
        self.highest = Some(end - 1);
    }

    /// Clears the places of `words`, which still hold the ring's last turn.
    fn forget(&mut self, words: Range<u64>) {
        words.take(self.seen.len()).for_each(|word| *self.word(word) = 0);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_set_over_many_turns_of_the_ring() {
        let (mut window, mut seen) = (Window::new(u64::MAX), BTreeSet::new());
        let (mut random, mut sent) = (fastrand::Rng::with_seed(1), vec![0]);
        for _ in 0..200_000 {
            let highest = seen.last().copied();
            let near = highest.unwrap_or(0);
            let sequence = match random.u32(..1000) {
                0 => near + random.u64(..2 * SPAN),
                1..100 => near.saturating_sub(SPAN - 100 + random.u64(..200)),
                // These share a bit of the ring with a number seen before.
                100..200 => (sent[random.usize(..sent.len())] % SPAN + near / SPAN * SPAN).min(near),
                _ => (near + random.u64(..200)).saturating_sub(100),
            };
            let wanted = match highest {
                Some(highest) if sequence / 64 + SPAN / 64 <= highest / 64 => Arrival::Forgotten,
                _ if !seen.insert(sequence) => Arrival::Duplicate,
                Some(highest) if sequence < highest => Arrival::Reordered,
                _ => Arrival::InOrder,
            };
            assert_eq!(window.note(sequence), wanted, "{sequence} after {highest:?}");
            sent.push(sequence);
            if wanted == Arrival::InOrder && random.u8(..8) == 0 {
                let run = random.u64(..150);
                window.note_next(run);
                seen.extend(sequence + 1..=sequence + run);
            }
        }
    }
}
