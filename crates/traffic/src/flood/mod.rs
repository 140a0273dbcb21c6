//! As many frames as the ports will take, for measuring a maximum receive rate.
//!
//! The loop has about 25 cycles for a frame, so it neither builds nor reads them. Frames lie in
//! memory in the order that they are sent, which lets the processor fetch them ahead: prefetching a
//! burst at a time from here is slower.

mod prebuilt;

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use penstock_ports::{Port, PortError};
use penstock_runtime::{BATCH, Batch, Context, Time};
pub use prebuilt::Prebuilt;

use crate::{
    Generator, Limit,
    generator::offer,
    timeline::{LONGEST_POLL, MOST_HELD_UP},
};

/// Well above what is fed at once, so that the device never finds its way out full.
const MOST_DISCARDED: usize = 4 * BATCH;
/// A port that takes fewer is full. It is then left alone for [`REST_NANOS`], because dribbles
/// cost both sides a transfer of the ring's cache lines each.
const DRIBBLE: usize = 32;
const REST_NANOS: u64 = 1_000;
/// One frame in this many is sampled. It is prime, so that samples move through a round.
const SAMPLE_GAP: usize = 4099;

/// Prebuilt frames, and how far each port has got through them.
pub struct Flood<'a> {
    lanes: Vec<Lane<'a>>,
}

/// The counts of a stretch of flooding. A frame that is received is not known to be a test frame.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct FloodReport {
    pub duration: Duration,
    pub sent: u64,
    pub received: u64,
    /// How long every port was full.
    pub waiting: Duration,
    /// How long the generator was off its CPU when it would have been waiting.
    pub held_up: Duration,
    /// Whether a link was down at the end.
    pub link_down: bool,
}

impl FloodReport {
    /// With less of its time to spare than this, the generator may have let a ring run dry.
    const LEAST_WAITING: f64 = 0.1;

    /// Frames received a second.
    pub fn pps(&self) -> f64 {
        self.received as f64 / self.duration.as_secs_f64().max(1e-9)
    }

    /// What kept that rate from being higher.
    pub fn limited_by(&self) -> Limit {
        if self.link_down {
            Limit::Link
        } else if self.waiting > self.duration.mul_f64(Self::LEAST_WAITING)
            && self.held_up <= self.duration.mul_f64(MOST_HELD_UP)
        {
            Limit::Device
        } else {
            Limit::Generator
        }
    }
}

impl std::ops::AddAssign for FloodReport {
    fn add_assign(&mut self, later: Self) {
        self.duration += later.duration;
        self.sent += later.sent;
        self.received += later.received;
        self.waiting += later.waiting;
        self.held_up += later.held_up;
        self.link_down = later.link_down;
    }
}

impl<'a> Flood<'a> {
    /// A flood that starts at each port's first frame.
    pub fn new(frames: &'a Prebuilt) -> Self {
        let lane = |round| Lane {
            frames: round,
            next: 0,
            rests_until: Time::default(),
            until_sample: 0,
            opening_samples: frames.mix_frames,
        };
        Self { lanes: frames.rounds().map(lane).collect() }
    }

    /// Keeps the ports full for `duration` or until `stop`. Now and then `sample` is shown a frame
    /// that arrived, with its port.
    pub fn run(
        &mut self,
        generator: &mut Generator,
        duration: Duration,
        stop: &AtomicBool,
        sample: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<FloodReport, PortError> {
        self.poll::<true>(generator, duration, stop, sample)
    }

    /// Like [`run`](Self::run), but only receives.
    pub fn drain(
        &mut self,
        generator: &mut Generator,
        duration: Duration,
        stop: &AtomicBool,
        sample: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<FloodReport, PortError> {
        self.poll::<false>(generator, duration, stop, sample)
    }

    fn poll<const SENDS: bool>(
        &mut self,
        generator: &mut Generator,
        duration: Duration,
        stop: &AtomicBool,
        sample: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<FloodReport, PortError> {
        assert_eq!(self.lanes.len(), generator.ports.len(), "frames for another number of ports");
        let Generator { ports, context, timeline, .. } = &mut *generator;
        let (mut sent, mut received, mut waiting, mut held_up) = (0, 0, 0, 0);
        let start = timeline.now();
        let (mut now, end) = (start, start + duration);
        while now < end && !stop.load(Relaxed) {
            context.now = now;
            let mut is_busy = false;
            for (index, (lane, port)) in self.lanes.iter_mut().zip(ports.iter_mut()).enumerate() {
                let arrived = lane.collect(port.as_mut(), context, |frame| sample(index, frame));
                received += arrived as u64;
                is_busy |= arrived >= BATCH;
                if SENDS && now >= lane.rests_until {
                    sent += lane.feed(index, port.as_mut(), context)? as u64;
                    is_busy |= now >= lane.rests_until;
                }
            }
            if !is_busy {
                timeline.idle(end.min(Time(now.0 + REST_NANOS)));
            }
            let before = std::mem::replace(&mut now, timeline.now());
            let idle = if is_busy { 0 } else { now.0 - before.0 };
            waiting += idle.min(LONGEST_POLL);
            held_up += idle.saturating_sub(LONGEST_POLL);
        }
        let link_down = ports.iter().any(|port| !port.is_up());
        ports.iter_mut().try_for_each(|port| port.replay().map(drop))?;
        generator.flush()?;
        Ok(FloodReport {
            duration: now.since(start),
            sent,
            received,
            waiting: Duration::from_nanos(waiting),
            held_up: Duration::from_nanos(held_up),
            link_down,
        })
    }
}

/// One port's part in a flood.
struct Lane<'a> {
    frames: Vec<&'a [u8]>,
    next: usize,
    rests_until: Time,
    /// How many frames are to be thrown away unread before the next sample.
    until_sample: usize,
    /// The first frames are all sampled, one round of the sizes. A port that discards unread learns
    /// from them whether frames span several of its buffers.
    opening_samples: usize,
}

impl Lane<'_> {
    #[inline(always)]
    fn feed(&mut self, index: usize, port: &mut dyn Port, context: &mut Context) -> Result<usize, PortError> {
        let burst = &self.frames[self.next..self.frames.len().min(self.next + BATCH)];
        let taken = offer(index, port, context, burst)?;
        if taken < burst.len().min(DRIBBLE) {
            self.rests_until = Time(context.now.0 + REST_NANOS);
        }
        self.next = if self.next + taken == self.frames.len() { 0 } else { self.next + taken };
        Ok(taken)
    }

    #[inline(always)]
    fn collect(&mut self, port: &mut dyn Port, context: &mut Context, sample: impl FnMut(&[u8])) -> usize {
        if self.until_sample == 0 {
            return self.take_sample(port, context, sample);
        }
        let discarded = port.discard(context, self.until_sample.min(MOST_DISCARDED));
        self.until_sample -= discarded;
        discarded
    }

    #[cold]
    fn take_sample(
        &mut self,
        port: &mut dyn Port,
        context: &mut Context,
        mut sample: impl FnMut(&[u8]),
    ) -> usize {
        let mut batch = Batch::new();
        port.receive(context, &mut batch, 1);
        let Some(packet) = batch.pop() else { return 0 };
        sample(context.buffers.pool().contiguous(&packet, &mut Vec::new()));
        context.buffers.free(packet);
        self.opening_samples = self.opening_samples.saturating_sub(1);
        self.until_sample = if self.opening_samples == 0 { SAMPLE_GAP - 1 } else { 0 };
        1
    }
}
