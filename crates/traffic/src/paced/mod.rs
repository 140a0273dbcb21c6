//! A trial at a set rate, in which every frame is accounted for.

mod analyser;
mod backlog;
mod latency;
mod run;
mod schedule;
mod sender;
mod trial;
mod window;
mod wire;

use std::{sync::atomic::AtomicBool, time::Duration};

pub use backlog::Backlog;
pub use latency::{Latencies, Latency};
use penstock_ports::PortError;
use run::Run;
use sender::Sender;
pub use trial::Trial;
pub use window::{Arrival, Window};

use crate::{Generator, Limit, Traffic};

/// What became of a trial's frames. Bytes include the FCS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Counts {
    /// Taken by a port.
    pub sent: u64,
    /// Their bytes.
    pub sent_bytes: u64,
    /// Due, but not sent by the end.
    pub unsent: u64,
    /// Those of the unsent that were given up at a full ring, in a trial that is like a wire.
    pub refused: u64,
    /// Sent, and back on the right port before the drain ended. Each counts once.
    pub received: u64,
    /// Their bytes.
    pub received_bytes: u64,
    /// Sent and not received.
    pub lost: u64,
    /// Those of the lost that could not have come back, as their partner port has no input.
    pub one_way: u64,
    /// Further copies of frames received. Of frames that are only counted, any surplus over those sent.
    pub duplicate: u64,
    /// Those received after one that their queue sent later.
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

/// The frames that went one way.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub struct Direction {
    pub from_port: usize,
    pub to_port: usize,
    pub latencies: Latencies,
}

/// The outcome of a paced trial.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Report {
    /// How long it sent for: less than was asked only if it was stopped.
    pub duration: Duration,
    /// What became of the frames.
    pub counts: Counts,
    /// Of the frames received, if any were timed.
    pub latency: Option<Latency>,
    /// One for each port that sends, unless the trial was untimed or its frames are sealed.
    pub directions: Vec<Direction>,
    /// Why frames were unsent. If none were, it is the generator if its reading can explain the loss.
    pub limited_by: Option<Limit>,
    /// The share of the time for which the generator itself was behind, and so added to the latency.
    pub lag: f64,
}

impl Generator {
    /// Runs `trial`, or as much of it as comes before `stop`. `traffic` must be for as many ports.
    pub fn paced(&mut self, traffic: &Traffic, trial: Trial, stop: &AtomicBool) -> Result<Report, PortError> {
        assert_eq!(traffic.ports, self.ports.len(), "traffic for another number of ports");
        self.refresh_links();
        let mut run = Run::new(self, traffic, trial, stop);
        let outcome = run.send().and_then(|()| run.drain()).map(|()| run.finish());
        let flushed = self.flush();
        outcome.and_then(|report| flushed.map(|()| report))
    }

    /// The latency of a brief trial like `trial` on a [`looped`](Self::looped) generator.
    pub fn floor(traffic: &Traffic, trial: Trial) -> Result<Option<Latency>, PortError> {
        const BRIEF: Duration = Duration::from_millis(20);
        // Any slower, and there would be too few frames to judge by.
        const LEAST_PPS: f64 = 10_000.0;
        let brief = Trial { pps: trial.pps.max(LEAST_PPS), duration: BRIEF, drain: BRIEF, ..trial };
        Ok(Self::looped(traffic)?.paced(traffic, brief.ending_early(), &AtomicBool::new(false))?.latency)
    }
}

impl Run<'_> {
    fn finish(mut self) -> Report {
        let (mut counts, mut directions, mut all) = (self.counts, Vec::new(), None::<Latencies>);
        for (from_port, senders) in self.senders.iter().enumerate() {
            let (ports, to_port) = (&mut self.generator.ports, self.traffic.partner(from_port));
            ports[from_port].flows_done += senders.iter().map(|sender| sender.sent).min().unwrap_or(0);
            for sender in senders {
                counts.sent += sender.sent;
                counts.sent_bytes += self.traffic.sizes.bytes_in(sender.sent);
                counts.one_way += if ports[to_port].can_receive { 0 } else { sender.sent };
                counts.refused += sender.refused;
                counts.unsent += sender.refused + sender.waiting();
            }
            if let Some(latencies) = self.analysers[to_port].latencies.take() {
                all.get_or_insert_default().merge(&latencies);
                directions.push(Direction { from_port, to_port, latencies });
            }
        }
        if self.trial.skims || self.traffic.is_sealed() {
            counts.duplicate += counts.received.saturating_sub(counts.sent);
            counts.received = counts.received.min(counts.sent);
            counts.received_bytes = self.traffic.sizes.bytes_in(counts.received);
        }
        counts.lost = counts.sent - counts.received;
        let duration = self.schedule.end.since(self.schedule.start);
        let lagged = self.senders.iter().flatten().map(Sender::lagged).max().unwrap_or(0);
        Report {
            duration,
            lag: (lagged as f64 / duration.as_nanos().max(1) as f64).min(1.0),
            counts,
            latency: all.and_then(|all| all.summary()),
            directions,
            limited_by: self.limit(&counts),
        }
    }

    fn limit(&self, counts: &Counts) -> Option<Limit> {
        let missing = counts.lost.saturating_sub(counts.one_way);
        match self.senders.iter().flatten().filter_map(Sender::limit).max() {
            Some(Limit::Link) => Some(Limit::Link),
            _ if counts.refused > counts.unsent - counts.refused => Some(Limit::Device),
            None => (1..=self.piled_up).contains(&missing).then_some(Limit::Generator),
            behind => behind,
        }
    }
}
