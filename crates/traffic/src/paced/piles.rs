/// How many frames were found waiting on one port at a time. A pile as large as the port's ring
/// means that the device may have had no room.
#[derive(Clone)]
pub(super) struct Piles {
    /// The frames in piles of each power of two and up to the next. Which count is decided at the
    /// end, when most is known about the ring.
    frames: [u64; 64],
    /// The frames that the ring is taken to hold.
    ring: u64,
}

impl Piles {
    pub fn new(ring: u64) -> Self {
        Self { frames: [0; 64], ring }
    }

    pub fn found(&mut self, pile: u64) {
        self.frames[pile.max(1).ilog2() as usize] += pile;
    }

    /// A server is not told its rings' size, but one that fills shows it, and both ways are alike.
    pub fn ring_holds_at_most(&mut self, frames: u64) {
        self.ring = self.ring.min(frames);
    }

    /// The frames in piles that may have filled the ring, whose slots number a power of two.
    pub fn in_full_rings(&self) -> u64 {
        self.frames[self.ring.max(1).ilog2() as usize..].iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_piles_of_a_ringful_count() {
        let mut piles = Piles::new(4096);
        [0, 15, 16, 1024, 4100].into_iter().for_each(|pile| piles.found(pile));
        assert_eq!(piles.in_full_rings(), 4100);
        [20, 5000].into_iter().for_each(|frames| piles.ring_holds_at_most(frames));
        assert_eq!(piles.in_full_rings(), 16 + 1024 + 4100);
    }
}
