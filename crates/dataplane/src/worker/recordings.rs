//! Merging recorded inputs by their timestamps.

use penstock_ports::Replay;
use penstock_runtime::Time;

use super::Ports;
use crate::Error;

/// The queues that play recordings and have not ended.
pub struct Recordings(Vec<usize>);

/// Where the recordings stand.
#[derive(Default)]
pub struct Turn {
    /// The queue whose next frame is the earliest known, and its time.
    pub earliest: Option<(usize, Time)>,
    /// A queue that is waiting for its pipe's writer, and may yet have an earlier frame.
    pub waiting: Option<usize>,
}

impl Recordings {
    /// The recordings among the queues of `ports`, and the other queues.
    pub fn among(ports: &mut Ports) -> Result<(Self, Vec<usize>), Error> {
        let (mut recorded, mut live) = (Vec::new(), Vec::new());
        for (index, queue) in ports.queues.iter_mut().enumerate() {
            if queue.port.replay()? == Replay::Live { &mut live } else { &mut recorded }.push(index);
        }
        Ok((Self(recorded), live))
    }

    /// A recording whose last frame has yet to be sent is passed over.
    #[inline]
    pub fn turn(&mut self, ports: &mut Ports) -> Result<Turn, Error> {
        let (mut turn, mut n) = (Turn::default(), 0);
        while let Some(&queue) = self.0.get(n) {
            n += 1;
            if ports.has_backlog_from(queue) {
                continue;
            }
            match ports.queues[queue].port.replay()? {
                Replay::Next(time) if turn.earliest.is_some_and(|(_, other)| other <= time) => {}
                Replay::Next(time) => turn.earliest = Some((queue, time)),
                Replay::Waiting => turn.waiting = Some(queue),
                Replay::Live | Replay::Ended => {
                    n -= 1;
                    self.0.remove(n);
                }
            }
        }
        Ok(turn)
    }
}
