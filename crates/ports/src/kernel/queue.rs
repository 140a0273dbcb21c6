//! The `Port` over one descriptor, which is replaced if the interface vanishes and returns.

use std::{
    io::IoSlice,
    os::fd::AsFd,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use penstock_runtime::{Batch, Context, DropReason};
use rustix::io::Errno;

use super::{OVERRUN, frames};
use crate::{Port, Sent, Sleep, TOO_LONG};

/// Linux or the interface's driver would not send it.
const REFUSED: DropReason = DropReason("kernel-refused");

/// One queue's way to the interface.
pub trait Lane: AsFd + Send + 'static {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize);

    /// Sends at least the first of `frames`, and says how many, or why not that one.
    fn write(&mut self, frames: &[&[IoSlice]]) -> Result<usize, Errno>;
}

/// What a queue shares with the thread that watches its interface.
pub struct Mailbox<L> {
    pub is_up: AtomicBool,
    /// Frames that Linux dropped, and the queue has yet to count.
    pub overruns: AtomicU64,
    has_fresh: AtomicBool,
    /// A lane to take up, and one that was put down. Closing that can take many milliseconds.
    lanes: Mutex<(Option<L>, Option<L>)>,
}

impl<L> Mailbox<L> {
    pub fn new() -> Self {
        let (is_up, overruns, has_fresh, lanes) = Default::default();
        Self { is_up, overruns, has_fresh, lanes }
    }

    fn lanes(&self) -> MutexGuard<'_, (Option<L>, Option<L>)> {
        self.lanes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Leaves a lane for the queue, and gives back one that it never took.
    pub fn post(&self, lane: L) -> Option<L> {
        let mut lanes = self.lanes();
        self.has_fresh.store(true, Relaxed);
        lanes.0.replace(lane)
    }

    pub fn take_stale(&self) -> Option<L> {
        self.lanes().1.take()
    }
}

pub struct Queue<L> {
    mailbox: Arc<Mailbox<L>>,
    lane: Option<L>,
}

impl<L: Lane> Queue<L> {
    pub fn new(mailbox: Arc<Mailbox<L>>) -> Self {
        Self { mailbox, lane: None }
    }

    #[inline]
    fn lane(&mut self) -> Option<&mut L> {
        if self.mailbox.has_fresh.load(Relaxed) {
            let mut lanes = self.mailbox.lanes();
            self.mailbox.has_fresh.store(false, Relaxed);
            lanes.1 = std::mem::replace(&mut self.lane, lanes.0.take());
        }
        self.lane.as_mut()
    }
}

impl<L: Lane> Port for Queue<L> {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        if self.mailbox.overruns.load(Relaxed) > 0 {
            context.drops.add(OVERRUN, self.mailbox.overruns.swap(0, Relaxed));
        }
        if let Some(lane) = self.lane() {
            lane.receive(context, batch, limit);
        }
    }

    fn send(&mut self, context: &mut Context, batch: &mut Batch) -> Sent {
        let (mut sent, mut done, is_up) = (Sent::default(), 0, self.is_up());
        let Some(lane) = self.lane().filter(|_| is_up) else { return sent };
        let has_lost_link = frames::with_pieces(context.buffers.pool(), batch, |frames| {
            while done < frames.len() {
                match lane.write(&frames[done..]) {
                    Ok(count) => {
                        sent.packets += count;
                        sent.bytes +=
                            batch[done..done + count].iter().map(|packet| packet.len()).sum::<usize>();
                        done += count;
                    }
                    Err(Errno::AGAIN | Errno::INTR) => break,
                    Err(Errno::NETDOWN | Errno::NXIO | Errno::NODEV | Errno::IO | Errno::BADFD) => {
                        return true;
                    }
                    Err(error) => {
                        context.drops.add(if error == Errno::MSGSIZE { TOO_LONG } else { REFUSED }, 1);
                        done += 1;
                    }
                }
            }
            false
        });
        if has_lost_link {
            self.mailbox.is_up.store(false, Relaxed);
        }
        context.buffers.free_all(batch.drain(..done));
        sent
    }

    fn is_up(&self) -> bool {
        self.mailbox.is_up.load(Relaxed)
    }

    fn takes_offloads(&self) -> bool {
        true
    }

    fn sleep(&mut self) -> Sleep<'_> {
        // Without a link the descriptor may report an error, which would end every sleep at once.
        let is_up = self.is_up();
        self.lane().filter(|_| is_up).map_or(Sleep::Silent, |lane| Sleep::Until((*lane).as_fd()))
    }
}
