use std::borrow::Cow;

use penstock_ports::{Outgoing, Port, PortError};
use penstock_runtime::{BATCH, Batch, Context, Time};

use super::REST_NANOS;
use crate::queues::offer;

/// Well above what is fed at once, so that the device never finds its way out full.
const MOST_DISCARDED: usize = 4 * BATCH;
/// A queue that takes fewer is full. It is then left alone for [`REST_NANOS`], because dribbles
/// cost both sides a transfer of the ring's cache lines each.
const DRIBBLE: usize = 32;
/// One frame in this many is sampled. It is prime, so that samples move through a round.
const SAMPLE_GAP: usize = 4099;

/// Keeps one queue full.
pub(super) struct Feeder<'a> {
    frames: Cow<'a, [Outgoing]>,
    longest: usize,
    next: usize,
    rests_until: Time,
}

impl<'a> Feeder<'a> {
    pub fn new(frames: Cow<'a, [Outgoing]>, longest: usize) -> Self {
        Self { frames, longest, next: 0, rests_until: Time::default() }
    }

    #[inline(always)]
    pub fn is_resting(&self, now: Time) -> bool {
        now < self.rests_until
    }

    #[inline(always)]
    pub fn feed(
        &mut self,
        port: usize,
        queue: &mut dyn Port,
        context: &mut Context,
    ) -> Result<usize, PortError> {
        let burst = &self.frames[self.next..self.frames.len().min(self.next + BATCH)];
        let taken = offer(port, self.longest, context, |context| queue.send_heads(context, burst))?;
        if taken < burst.len().min(DRIBBLE) {
            self.rests_until = Time(context.now.0 + REST_NANOS);
        }
        self.next = if self.next + taken == self.frames.len() { 0 } else { self.next + taken };
        Ok(taken)
    }
}

/// Keeps one queue empty.
#[derive(Clone)]
pub(super) struct Collector {
    /// How many frames are to be thrown away unread before the next sample.
    until_sample: usize,
    /// The first frames are all sampled, one round of the sizes. A port that discards unread learns
    /// from them whether frames span several of its buffers.
    opening_samples: usize,
}

impl Collector {
    pub fn new(opening_samples: usize) -> Self {
        Self { until_sample: 0, opening_samples }
    }

    #[inline(always)]
    pub fn collect(
        &mut self,
        queue: &mut dyn Port,
        context: &mut Context,
        sample: impl FnMut(&[u8]),
    ) -> usize {
        if self.until_sample == 0 {
            return self.take_sample(queue, context, sample);
        }
        let discarded = queue.discard(context, self.until_sample.min(MOST_DISCARDED));
        self.until_sample -= discarded;
        discarded
    }

    #[cold]
    fn take_sample(
        &mut self,
        queue: &mut dyn Port,
        context: &mut Context,
        mut sample: impl FnMut(&[u8]),
    ) -> usize {
        let mut batch = Batch::new();
        queue.receive(context, &mut batch, 1);
        let Some(packet) = batch.pop() else { return 0 };
        sample(context.buffers.pool().contiguous(&packet, &mut Vec::new()));
        context.buffers.free(packet);
        self.opening_samples = self.opening_samples.saturating_sub(1);
        self.until_sample = if self.opening_samples == 0 { SAMPLE_GAP - 1 } else { 0 };
        1
    }
}
