//! Runs a set of streams once: waits for links and next hops, sends, drains and reports.

mod report;

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use penstock_ports::PortError;
use penstock_runtime::Time;
pub use report::{Report, StreamReport};

use crate::{Content, Engine, Running, Station, Stream, StreamCounts, Timing};

const LINK_POLL: Duration = Duration::from_millis(1);
const NEIGHBOR_POLL: Duration = Duration::from_millis(5);
/// A question to a next hop is repeated after so many polls.
const POLLS_A_QUESTION: usize = 50;
const PROGRESS_GAP: Duration = Duration::from_secs(1);

/// Streams that start together.
#[derive(Clone)]
pub struct Trial {
    /// Each must have an end.
    pub streams: Vec<Stream>,
    /// For each port. None are needed if no stream has a next hop.
    pub stations: Vec<Station>,
    /// How long to wait for the links, and again for the next hops.
    pub wait: Duration,
    /// How long to go on receiving after the last stream has ended.
    pub drain: Duration,
}

/// How long a trial has run, and each stream's counters then.
pub type Progress = (Duration, Vec<StreamCounts>);

/// Why a trial has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum TrialError {
    #[error("port {0} has no link")]
    NoLink(usize),
    #[error("stream `{stream}`: its next hop {next_hop} does not answer {asker} on port {port}")]
    NoNextHop { stream: String, next_hop: IpAddr, asker: IpAddr, port: usize },
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Port(#[from] PortError),
}

impl Trial {
    /// Runs it on the caller's thread, or as much of it as comes before `stop`. `watch` is called
    /// each second, and must not block.
    pub fn run(
        &self,
        engine: &mut Engine,
        stop: &AtomicBool,
        watch: Option<&dyn Fn(Progress)>,
    ) -> Result<Report, TrialError> {
        self.stations.iter().enumerate().for_each(|(port, station)| *engine.station(port) = station.clone());
        self.wait_for_links(engine, stop)?;
        let streams = self.with_next_hops(engine, stop)?;
        let before = engine.ports();
        let running = engine.start(&Vec::from_iter(&streams));
        let (start, is_done) = (engine.now(), || stop.load(Relaxed) || !engine.is_sending());
        let mut tick = if watch.is_some() { start + PROGRESS_GAP } else { Time(u64::MAX) };
        let mut now = engine.run(tick, is_done);
        let mut outcome = engine.check();
        while let (Some(watch), false, Ok(())) = (watch, is_done(), &outcome) {
            watch((now.since(start), running.iter().map(Running::counts).collect()));
            tick = tick.max(now) + PROGRESS_GAP;
            (now, outcome) = (engine.run(tick, is_done), engine.check());
        }
        running.iter().for_each(|running| engine.stop(running));
        if outcome.is_ok() {
            self.drain(engine, now, stop);
        }
        running.iter().for_each(|running| engine.forget(running));
        outcome.and(engine.finish_files()).and(engine.check())?;
        let ends = streams.iter().map(|stream| Some(stream.pace.delay + stream.pace.duration?));
        let longest = ends.collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max());
        // The last frame has its gap too, or a count would seem to have gone faster than its rate.
        let with_gap = |(stream, running): (&Stream, &Running)| {
            let is_even = matches!(stream.pace.timing, Timing::Constant | Timing::Burst { .. });
            let seconds = Duration::try_from_secs_f64(running.counts().sent as f64 / stream.pace.pps).ok()?;
            (is_even && !stop.load(Relaxed)).then(|| stream.pace.delay.saturating_add(seconds))
        };
        let taken = streams.iter().zip(&running).filter_map(with_gap).fold(now.since(start), Duration::max);
        let duration = taken.min(longest.unwrap_or(Duration::MAX));
        Ok(Report::new(duration, &streams, &running, engine, &before))
    }

    fn drain(&self, engine: &Engine, from: Time, stop: &AtomicBool) {
        let end = from + self.drain;
        let now = engine.run(end, || stop.load(Relaxed));
        // Frames on their way when it is stopped are not lost. A silent pipe holds a simulated clock still.
        let (moment, began) = (penstock_traffic::Trial::DRAIN_WHEN_STOPPED, Instant::now());
        engine.run(end.min(now + moment), || began.elapsed() > moment);
    }

    fn wait_for_links(&self, engine: &Engine, stop: &AtomicBool) -> Result<(), TrialError> {
        let deadline = engine.now() + self.wait;
        while let Some(port) = engine.ports().iter().position(|port| port.queues_up == 0) {
            if stop.load(Relaxed) {
                return Err(TrialError::Interrupted);
            } else if engine.now() > deadline {
                return Err(TrialError::NoLink(port));
            }
            std::thread::sleep(LINK_POLL);
            engine.run(engine.now() + LINK_POLL / 100, || false);
        }
        if engine.has_threads() {
            // The other workers learn of their queues' links as they wake.
            engine.run(engine.now() + 10 * LINK_POLL, || false);
        }
        Ok(())
    }

    /// The streams, each with its frames addressed to its next hop.
    fn with_next_hops(&self, engine: &Engine, stop: &AtomicBool) -> Result<Vec<Stream>, TrialError> {
        let (mut streams, deadline) = (self.streams.clone(), engine.now() + self.wait);
        for stream in &mut streams {
            let (Content::Built(template), Some(next_hop)) = (&mut stream.content, stream.next_hop) else {
                continue;
            };
            let (port, tags) = (stream.from, template.tags());
            let asker = self.stations[port].asker(next_hop, template.source()).unwrap_or(next_hop);
            let question = engine.station(port).ask(asker, next_hop, &tags);
            for polls in 0.. {
                if let Some(mac) = engine.station(port).found(next_hop, &tags) {
                    Arc::make_mut(template).set_destination(mac);
                    break;
                }
                if stop.load(Relaxed) {
                    return Err(TrialError::Interrupted);
                } else if polls > 0 && engine.now() > deadline {
                    return Err(TrialError::NoNextHop { stream: stream.name.clone(), next_hop, asker, port });
                } else if polls % POLLS_A_QUESTION == 0 {
                    engine.send_one(port, &question);
                }
                engine.run(engine.now() + NEIGHBOR_POLL, || false);
            }
        }
        Ok(streams)
    }
}
