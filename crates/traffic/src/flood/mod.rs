//! As many frames as the ports will take, for measuring a maximum receive rate.
//!
//! The loop has about 25 cycles for a frame, so it neither builds nor reads them. Frames lie in
//! memory in the order that they are sent, which lets the processor fetch them ahead: prefetching a
//! burst at a time from here is slower.

mod lane;
mod prebuilt;

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use lane::{Collector, Feeder};
use penstock_ports::PortError;
use penstock_runtime::{BATCH, Time};
pub use prebuilt::Prebuilt;
pub(crate) use prebuilt::{FEWEST_FRAMES, check_room};

use crate::{
    Generator, Limit,
    timeline::{LONGEST_POLL, MOST_HELD_UP},
};

/// How long a full queue is left alone.
const REST_NANOS: u64 = 1_000;

/// Prebuilt frames, and how far each port has got through them.
pub struct Flood<'a> {
    frames: &'a Prebuilt,
    lanes: Vec<Lanes<'a>>,
}

/// One port's part in a flood, by queue.
#[derive(Default)]
struct Lanes<'a> {
    feeders: Vec<Feeder<'a>>,
    collectors: Vec<Collector>,
}

/// The counts of a stretch of flooding. A frame that is received is not known to be a test frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub struct FloodReport {
    pub duration: Duration,
    pub sent: u64,
    pub received: u64,
    /// How long every port was full.
    pub waiting: Duration,
    /// How long the generator was off its CPU when it would have been waiting.
    pub held_up: Duration,
    /// How long frames were waiting to be read, beyond those that it took.
    pub behind: Duration,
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

    /// Whether a tenth of the frames were lost, though the generator kept up with reading them. That
    /// shows the limit of a device which drops frames instead of making the generator wait.
    pub fn shows_overload(&self) -> bool {
        let kept_up = self.held_up <= self.duration.mul_f64(MOST_HELD_UP) && self.behind < self.duration / 2;
        kept_up && self.received < self.sent - self.sent / 10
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
        self.behind += later.behind;
        self.link_down = later.link_down;
    }
}

impl<'a> Flood<'a> {
    /// A flood that starts at each port's first frame.
    pub fn new(frames: &'a Prebuilt) -> Self {
        Self { frames, lanes: frames.rounds.iter().map(|_| Lanes::default()).collect() }
    }

    /// Deals the flows out afresh on any port whose device now reads another number of queues.
    fn fit(&mut self, generator: &mut Generator) {
        assert_eq!(self.lanes.len(), generator.ports.len(), "frames for another number of ports");
        generator.refresh_links();
        for ((lanes, round), queues) in self.lanes.iter_mut().zip(&self.frames.rounds).zip(&generator.ports) {
            if let Some(round) = round
                && let shares = queues.shares(round.flows())
                && lanes.feeders.len() != shares.len()
            {
                lanes.feeders =
                    shares.map(|share| Feeder::new(round.part(share), self.frames.longest)).collect();
            }
            lanes.collectors.resize(queues.all.len(), Collector::new(self.frames.mix_frames));
        }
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
        self.fit(generator);
        let Generator { ports, context, timeline, .. } = &mut *generator;
        let (mut sent, mut received, mut waiting, mut held_up, mut behind) = (0, 0, 0, 0, 0);
        let start = timeline.now();
        let (mut now, end) = (start, start + duration);
        while now < end && !stop.load(Relaxed) {
            context.now = now;
            let (mut is_busy, mut is_behind) = (false, false);
            for (port, (lanes, queues)) in self.lanes.iter_mut().zip(ports.iter_mut()).enumerate() {
                for (collector, queue) in lanes.collectors.iter_mut().zip(&mut queues.all) {
                    let arrived = collector.collect(queue.as_mut(), context, |frame| sample(port, frame));
                    received += arrived as u64;
                    is_behind |= arrived >= BATCH;
                }
                for (feeder, queue) in lanes.feeders.iter_mut().zip(&mut queues.all) {
                    if SENDS && !feeder.is_resting(now) {
                        sent += feeder.feed(port, queue.as_mut(), context)? as u64;
                        is_busy |= !feeder.is_resting(now);
                    }
                }
            }
            is_busy |= is_behind;
            if !is_busy {
                timeline.idle(end.min(Time(now.0 + REST_NANOS)));
            }
            let before = std::mem::replace(&mut now, timeline.now());
            let idle = if is_busy { 0 } else { now.0 - before.0 };
            behind += if is_behind { now.0 - before.0 } else { 0 };
            waiting += idle.min(LONGEST_POLL);
            held_up += idle.saturating_sub(LONGEST_POLL);
        }
        let link_down = ports.iter().any(|port| !port.is_up());
        ports.iter_mut().try_for_each(|port| port.all[0].replay().map(drop))?;
        generator.flush()?;
        Ok(FloodReport {
            duration: now.since(start),
            sent,
            received,
            waiting: Duration::from_nanos(waiting),
            held_up: Duration::from_nanos(held_up),
            behind: Duration::from_nanos(behind),
            link_down,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loss_shows_an_overload_only_if_the_generator_was_reading() {
        let (duration, most) = (Duration::from_millis(100), Duration::from_millis(60));
        let lossy = FloodReport { duration, sent: 100, received: 80, ..FloodReport::default() };
        let others = [
            FloodReport { received: 95, ..lossy },
            FloodReport { behind: most, ..lossy },
            FloodReport { held_up: most, ..lossy },
        ];
        assert!(lossy.shows_overload() && !others.iter().any(FloodReport::shows_overload));
    }
}
