//! Ports and workers, on which streams are started and stopped one by one.

mod capture;
mod crew;
mod lane;
mod opening;
mod receiver;
mod running;
mod sender;
mod staging;
mod track;
mod worker;

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

pub use capture::Capture;
use crew::Crew;
use lane::Lane;
pub use opening::Workers;
use penstock_ports::PortError;
use penstock_runtime::Time;
pub use running::{Running, StreamCounts};
use track::Track;
use worker::{Queue, Worker};

use crate::{Content, Station, Stream, Tracking};

/// So that a stream on many queues leaves tags for the others, and for its next runs.
const MOST_LANES: usize = 32;

/// Sends streams, and sorts what arrives.
pub struct Engine {
    crew: Crew,
    keepers: Vec<Box<dyn Any + Send>>,
    stations: Vec<Arc<Mutex<Station>>>,
    pub(crate) can_receive: Vec<bool>,
    queues: usize,
    next_tag: u16,
    failure: Arc<Mutex<Option<PortError>>>,
}

/// What a port has carried since it was opened. Bytes include the FCS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortCounts {
    /// The queues on which it has a link.
    pub queues_up: usize,
    /// The frames of streams.
    pub sent: u64,
    /// Their bytes.
    pub sent_bytes: u64,
    /// Frames of any kind.
    pub received: u64,
    /// Their bytes.
    pub received_bytes: u64,
    /// Those with the stamp of no stream that it knows.
    pub late: u64,
    /// Those of a stream that are cut short, on a wrong port, or quoted by an ICMP error.
    pub stray: u64,
    /// Those with no stamp, but for the neighbours' questions and answers to it.
    pub unstamped: u64,
    /// Their bytes.
    pub unstamped_bytes: u64,
    /// Those found a ringful at a time, when the device may have had no room for more.
    pub piled_up: u64,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine {
    /// The time by its clock.
    pub fn now(&self) -> Time {
        self.crew.first().timeline.now()
    }

    /// Works as the first worker until `until`, or until `is_done`, which may read only
    /// [`is_sending`](Self::is_sending) and the streams. Gives the time of the last round.
    pub fn run(&self, until: Time, is_done: impl Fn() -> bool) -> Time {
        let mut worker = self.crew.first();
        loop {
            let (next, now) = (worker.poll(), worker.context.now);
            if now >= until || is_done() {
                return now;
            } else if next > now {
                worker.timeline.idle(next.min(until));
            }
        }
    }

    /// Starts `streams` at one moment, each on all the queues of its port that have a link.
    pub fn start(&mut self, streams: &[&Stream]) -> Vec<Running> {
        let (ports, mut planned, mut started) = (self.ports(), Vec::new(), Vec::new());
        for (place, &stream) in streams.iter().enumerate() {
            let queues = ports[stream.from].queues_up.max(1);
            // A recording keeps its order.
            let lanes = if matches!(stream.content, Content::Built(_)) { queues.min(MOST_LANES) } else { 1 };
            let track = |lane| Track::new(stream, self.free_tag(), [lane, lanes], self.queues);
            let tracks: Vec<_> = (0..lanes).map(track).collect();
            planned.extend(
                tracks.iter().zip(place..).map(|(track, queue)| (stream, queue % queues, Arc::clone(track))),
            );
            started.push(Running { tracks });
        }
        let mut workers: Vec<_> = self.crew.each().collect();
        for (stream, _, track) in planned.iter().filter(|(.., track)| track.tracking != Tracking::None) {
            let Content::Built(template) = &stream.content else { continue };
            for worker in &mut workers {
                worker.tags.0[usize::from(track.tag)] = Some(Arc::clone(track));
                worker.queues.iter_mut().for_each(|queue| queue.receiver.expect(template.stamp_at));
            }
        }
        let now = workers[0].timeline.now().0;
        for Queue { port, index, sender, device, .. } in
            workers.iter_mut().flat_map(|worker| &mut worker.queues)
        {
            let own = planned.iter().filter(|(stream, queue, _)| (stream.from, queue) == (*port, index));
            let lanes =
                own.map(|(stream, _, track)| Lane::new(stream, track.clone(), now, self.crew.token.clone()));
            sender.change(device.as_ref(), |all| all.extend(lanes));
        }
        started
    }

    fn free_tag(&mut self) -> u16 {
        let worker = self.crew.first();
        let mut tags = (0..=u16::MAX).map(|ahead| self.next_tag.wrapping_add(ahead));
        let tag = tags.find(|&tag| worker.tags.0[usize::from(tag)].is_none()).unwrap_or(self.next_tag);
        self.next_tag = tag.wrapping_add(1);
        tag
    }

    /// Ends a stream. Its frames still count when they come back.
    pub fn stop(&self, running: &Running) {
        for mut worker in self.crew.each() {
            let Worker { queues, context, timeline, .. } = &mut *worker;
            context.now = timeline.now();
            for Queue { sender, device, .. } in queues {
                sender.end_where(device.as_ref(), context, |lane, _| running.owns(lane));
            }
        }
    }

    /// Holds a stream's schedule still, or lets it go on.
    pub fn set_paused(&self, running: &Running, is_paused: bool) {
        for mut worker in self.crew.each() {
            let now = worker.timeline.now().0;
            for Queue { sender, device, .. } in &mut worker.queues {
                sender.change(device.as_ref(), |lanes| {
                    let own = lanes.iter_mut().filter(|lane| running.owns(lane));
                    own.for_each(|lane| lane.set_paused(is_paused, now));
                });
            }
        }
    }

    /// Ends a stream, after which its frames are late.
    pub fn forget(&self, running: &Running) {
        self.stop(running);
        for mut worker in self.crew.each() {
            for track in &running.tracks {
                worker.tags.0[usize::from(track.tag)].take_if(|known| Arc::ptr_eq(known, track));
            }
        }
    }

    /// Whether any stream has yet to end.
    pub fn is_sending(&self) -> bool {
        Arc::strong_count(&self.crew.token) > 1
    }

    /// The counters of each port.
    pub fn ports(&self) -> Vec<PortCounts> {
        let mut ports = vec![PortCounts::default(); self.stations.len()];
        for worker in self.crew.each() {
            for Queue { port, device, sender, receiver, .. } in &worker.queues {
                let (all, own) = (&mut ports[*port], receiver.counts);
                all.queues_up += usize::from(device.is_up());
                all.sent += sender.frames;
                all.sent_bytes += sender.bytes;
                all.received += own.received;
                all.received_bytes += own.received_bytes;
                all.late += own.late;
                all.stray += own.stray;
                all.unstamped += own.unstamped;
                all.unstamped_bytes += own.unstamped_bytes;
                all.piled_up += own.piled_up;
            }
        }
        ports
    }

    /// Has `port` add all that it receives to `capture`, or to none.
    pub fn set_capture(&self, port: usize, capture: Option<&Arc<Mutex<Capture>>>) {
        for mut worker in self.crew.each() {
            let own = worker.queues.iter_mut().filter(|queue| queue.port == port);
            own.for_each(|queue| queue.capture = capture.cloned());
        }
    }

    pub(crate) fn has_threads(&self) -> bool {
        self.crew.has_threads()
    }

    /// Who answers the neighbours of `port`.
    pub(crate) fn station(&self, port: usize) -> MutexGuard<'_, Station> {
        locked(&self.stations[port])
    }

    /// Sends a frame that is no stream's.
    pub(crate) fn send_one(&self, port: usize, frame: &[u8]) {
        for mut worker in self.crew.each() {
            let first = worker.queues.iter_mut().filter(|queue| (queue.port, queue.index) == (port, 0));
            first.for_each(|queue| queue.receiver.outbox.push(frame.to_vec()));
        }
    }

    /// The first failure of a port since the last call. It has ended the streams on that port.
    pub fn check(&self) -> Result<(), PortError> {
        locked(&self.failure).take().map_or(Ok(()), Err)
    }

    /// Reads what is left of `rx` files, and writes out `tx` files.
    pub fn finish_files(&self) -> Result<(), PortError> {
        Vec::from_iter(self.crew.each().map(|mut worker| worker.finish_files())).into_iter().collect()
    }

    /// Frames that its own ports have dropped, by reason.
    pub fn drops(&self) -> BTreeMap<&'static str, u64> {
        let mut drops = BTreeMap::new();
        for worker in self.crew.each() {
            worker
                .context
                .drops
                .counts()
                .iter()
                .for_each(|(reason, count)| *drops.entry(reason).or_default() += count);
        }
        drops
    }
}

impl Running {
    fn owns(&self, lane: &Lane) -> bool {
        self.tracks.iter().any(|track| Arc::ptr_eq(track, &lane.track))
    }
}
