//! Which frames a wire would have lost.
//!
//! A generator that is late has let the device stand idle, and then fills its ring in catching up.
//! So the frames that it owes are set against the ring, and only a queue that would have overflowed
//! without them loses any.

/// The generator's debt to one ring, in frames.
#[derive(Default)]
pub(super) struct Debt(u64);

/// How a ring and its sender stand before a batch is offered, in frames.
pub(super) struct Standing {
    /// Due, and not yet sent or given up.
    pub waiting: u64,
    /// The part of those that fell due while the generator was off its CPU.
    pub missed: u64,
    /// Sent, and not yet taken by the device.
    pub unread: u64,
    pub ring: u64,
}

impl Debt {
    pub fn update(&mut self, Standing { waiting, missed, unread, ring }: Standing) {
        // Devices hand slots back in batches, so a ring that has run dry need not look empty.
        let may_have_idled = unread <= ring / 4;
        // The latest frame is on time.
        let owed = if may_have_idled { self.0.max(waiting.saturating_sub(1)) } else { self.0 + missed };
        // The device has made good whatever is no longer queued anywhere.
        self.0 = owed.min(waiting + unread);
    }

    /// How many of the frames still `waiting` at a full ring are the device's loss.
    pub fn overflow(&self, waiting: u64) -> u64 {
        waiting.saturating_sub(self.0)
    }
}
