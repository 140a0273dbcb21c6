//! A trial at a set rate, in which every frame is accounted for.

mod analyser;
mod latency;
mod piles;
mod schedule;
mod sender;
mod window;

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use analyser::{Analyser, Source};
pub use latency::Latency;
use penstock_ports::{PortError, Replay};
use penstock_runtime::{BATCH, BUFFER_LEN, Batch, Time};
use piles::Piles;
use schedule::Schedule;
use sender::Sender;

use crate::{BadRequest, Generator, Limit, Traffic, rate::FRAME_RATES};

/// The most slots in a ring.
const LARGEST_RING: usize = 16_384;

/// A load and how long to offer it.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pps: f64,
    duration: Duration,
    drain: Duration,
}

impl Trial {
    /// The longest that a trial may send, or drain.
    pub const LONGEST: Duration = Duration::from_secs(365 * 86_400);
    /// The most of its drain that a trial waits out once it is told to stop.
    pub const DRAIN_WHEN_STOPPED: Duration = Duration::from_millis(100);

    /// `pps` over all ports for `duration`, and then `drain` for the last frames to come back.
    pub fn new(pps: f64, duration: Duration, drain: Duration) -> Result<Self, BadRequest> {
        if !FRAME_RATES.contains(&pps) {
            Err(BadRequest("the rate must come to between 0.001pps and 10Gpps".into()))
        } else if duration.is_zero() || duration.max(drain) > Self::LONGEST {
            Err(BadRequest("a trial must last some time, and at most 365 days".into()))
        } else {
            Ok(Self { pps, duration, drain })
        }
    }
}

/// What became of a trial's frames. Bytes include the FCS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Taken by a port.
    pub sent: u64,
    /// Their bytes.
    pub sent_bytes: u64,
    /// Due, but not sent by the end.
    pub unsent: u64,
    /// Sent, and back on the right port before the drain ended. Each counts once.
    pub received: u64,
    /// Their bytes.
    pub received_bytes: u64,
    /// Sent and not received.
    pub lost: u64,
    /// Those of the lost that could not have come back, as their partner port has no input.
    pub one_way: u64,
    /// Further copies of frames received.
    pub duplicate: u64,
    /// Those received after one that their port sent later.
    pub reordered: u64,
    /// Test frames of another trial, or so far overtaken that they may be duplicates.
    pub late: u64,
    /// Anything else: other traffic, and test frames that are cut short or on the wrong port.
    pub foreign: u64,
}

impl Counts {
    /// The share of the frames due that were unsent or lost, from 0 to 1.
    pub fn loss_ratio(&self) -> f64 {
        (self.unsent + self.lost) as f64 / (self.unsent + self.sent).max(1) as f64
    }
}

/// The outcome of a paced trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report {
    /// How long it sent for: less than was asked only if it was stopped.
    pub duration: Duration,
    /// What became of the frames.
    pub counts: Counts,
    /// Of the frames received, if there were any.
    pub latency: Option<Latency>,
    /// Why frames were unsent. If none were, it is the generator if its reading can explain the loss.
    pub limited_by: Option<Limit>,
}

impl Generator {
    /// Runs `trial`, or as much of it as comes before `stop`. `traffic` must be for as many ports.
    pub fn paced(&mut self, traffic: &Traffic, trial: Trial, stop: &AtomicBool) -> Result<Report, PortError> {
        assert_eq!(traffic.ports, self.ports.len(), "traffic for another number of ports");
        let number = self.trial;
        self.trial = number.wrapping_add(1);
        let senders = (0..traffic.ports).map(|port| Sender::new(traffic, port, number)).collect();
        let analyser = Analyser::new(number, traffic.ports);
        let schedule = Schedule::new(self.timeline.now(), trial.duration, trial.pps, traffic.ports);
        let batch = Batch::with_capacity(BATCH);
        let slots_a_frame = (traffic.sizes.mean() / BUFFER_LEN as f64).ceil() as usize;
        let piles = self.rings.iter().map(|slots| Piles::new((slots / slots_a_frame) as u64)).collect();
        let mut run = Run { generator: self, traffic, schedule, senders, analyser, batch, piles, stop };
        let outcome = run.send().and_then(|()| run.drain(trial.drain)).map(|()| run.report());
        let flushed = self.flush();
        outcome.and_then(|report| flushed.map(|()| report))
    }
}

struct Run<'a> {
    generator: &'a mut Generator,
    traffic: &'a Traffic,
    schedule: Schedule,
    senders: Vec<Sender>,
    analyser: Analyser,
    batch: Batch,
    piles: Vec<Piles>,
    stop: &'a AtomicBool,
}

impl Run<'_> {
    /// Ends by the clock, with one last batch for the frames that fell due during the one before.
    fn send(&mut self) -> Result<(), PortError> {
        const RETRY: Duration = Duration::from_micros(10);
        loop {
            let Generator { ports, context, timeline, .. } = &mut *self.generator;
            let now = timeline.now();
            if self.stop.load(Relaxed) {
                self.schedule.cut_short(now);
            }
            context.now = now;
            let mut next_due = self.schedule.end;
            for (index, (sender, port)) in self.senders.iter_mut().zip(ports).enumerate() {
                let took_some = sender.send(port.as_mut(), context, &self.schedule)?;
                if took_some && sender.was_refused() {
                    let in_flight = self.analyser.in_flight(Source { port: index, sent: sender.sent });
                    self.piles[index].ring_holds_at_most(in_flight);
                }
                let due = self.schedule.due(index, sender.sent);
                next_due = next_due.min(if due > now || took_some { due } else { now + RETRY });
            }
            if now >= self.schedule.end {
                return Ok(());
            }
            self.receive_or_idle(now, next_due)?;
        }
    }

    fn drain(&mut self, drain: Duration) -> Result<(), PortError> {
        let mut end = self.schedule.end + drain;
        loop {
            let now = self.generator.timeline.now();
            if self.stop.load(Relaxed) {
                end = end.min(now + Trial::DRAIN_WHEN_STOPPED);
            }
            if now >= end {
                break;
            }
            self.receive_or_idle(now, end)?;
        }
        // Frames that came in time may still wait in a ring, if this thread was held up.
        self.receive(end)?;
        self.finish_recordings()
    }

    /// What was recorded after the trial's end is late or foreign, and never received.
    fn finish_recordings(&mut self) -> Result<(), PortError> {
        let Generator { ports, context, .. } = &mut *self.generator;
        for (index, port) in ports.iter_mut().enumerate() {
            while !self.stop.load(Relaxed) {
                let recorded = match port.replay()? {
                    Replay::Next(recorded) => recorded,
                    Replay::Waiting => {
                        std::thread::sleep(Duration::from_millis(1));
                        continue;
                    }
                    Replay::Live | Replay::Ended => break,
                };
                context.now = recorded;
                port.receive(context, &mut self.batch, BATCH);
                let source = Source { port: self.traffic.partner(index), sent: 0 };
                self.analyser.count(&self.batch, source, &self.schedule, recorded);
                context.buffers.free_all(self.batch.drain(..));
            }
        }
        Ok(())
    }

    fn receive_or_idle(&mut self, now: Time, next_due: Time) -> Result<(), PortError> {
        let next_event = self.receive(now)?.min(next_due);
        if next_event > now {
            self.generator.timeline.idle(next_event);
        }
        Ok(())
    }

    /// Empties each port, within reason, so that the device has room for what is sent next. Says
    /// when more is known to be there.
    fn receive(&mut self, now: Time) -> Result<Time, PortError> {
        let mut next = Time(u64::MAX);
        self.generator.context.now = now;
        for port in 0..self.senders.len() {
            let limit = match self.generator.ports[port].replay()? {
                Replay::Live => BATCH,
                Replay::Next(recorded) => {
                    next = next.min(recorded);
                    usize::from(recorded <= now)
                }
                // Its next frame may be of this moment, so simulated time must not move on.
                Replay::Waiting if !self.stop.load(Relaxed) => {
                    next = now;
                    0
                }
                Replay::Waiting | Replay::Ended => 0,
            };
            let mut count = self.receive_batch(port, limit);
            let mut total = count;
            while count == BATCH && total < LARGEST_RING {
                count = self.receive_batch(port, limit);
                total += count;
            }
            next = if total > 0 { now } else { next };
            self.piles[port].found(total as u64);
        }
        Ok(next)
    }

    fn receive_batch(&mut self, port: usize, limit: usize) -> usize {
        let Generator { ports, context, timeline, .. } = &mut *self.generator;
        ports[port].receive(context, &mut self.batch, limit);
        let count = self.batch.len();
        if count > 0 {
            let partner = self.traffic.partner(port);
            let source = Source { port: partner, sent: self.senders[partner].sent };
            self.analyser.count(&self.batch, source, &self.schedule, timeline.now());
            context.buffers.free_all(self.batch.drain(..));
        }
        count
    }

    fn report(&self) -> Report {
        let (mut counts, schedule) = (self.analyser.counts, &self.schedule);
        for (port, sender) in self.senders.iter().enumerate() {
            counts.sent += sender.sent;
            if !self.generator.can_receive[self.traffic.partner(port)] {
                counts.one_way += sender.sent;
            }
            counts.sent_bytes += self.traffic.sizes.bytes_in(sender.sent);
            counts.unsent += schedule.due_by(port, schedule.end).saturating_sub(sender.sent);
        }
        counts.lost = counts.sent - counts.received;
        let piled_up = self.piles.iter().map(Piles::in_full_rings).sum();
        let missing = counts.lost.saturating_sub(counts.one_way);
        let was_slow_to_read = (1..=piled_up).contains(&missing).then_some(Limit::Generator);
        Report {
            duration: schedule.end.since(schedule.start),
            counts,
            latency: self.analyser.latencies.summary(),
            limited_by: self.senders.iter().filter_map(Sender::limit).max().or(was_slow_to_read),
        }
    }
}
