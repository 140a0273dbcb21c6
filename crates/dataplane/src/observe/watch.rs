//! The bounded queue from the workers to a reader, and the counting of what it misses.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
    thread,
    time::{Duration, Instant},
};

use penstock_packet::Filter;
use penstock_runtime::Packet;

use crate::locked;

/// What may wait for a reader. Each worker can exceed it by one batch.
const MOST_WAITING_BYTES: usize = 16 << 20;
const MOST_TAKEN_BYTES: usize = 64 << 10;
/// A reader looks this often. Waking it would cost a worker a system call.
const NAP: Duration = Duration::from_millis(10);

/// Which packets to watch, and for how long.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Interest {
    pub filter: Filter,
    /// None means all, even those that are added later.
    pub ports: Vec<String>,
    pub count: Option<u64>,
    pub duration: Option<Duration>,
}

/// What both ends of a watch know.
pub(super) struct Terms {
    pub interest: Interest,
    began: Instant,
    is_abandoned: AtomicBool,
    /// The packets that workers have offered, which may be more than were wanted.
    offered: AtomicU64,
    waiting_bytes: AtomicUsize,
    /// Workers never take this lock.
    posts: Mutex<BTreeMap<String, Arc<Post>>>,
}

/// One watch at one port.
pub(super) struct Post {
    pub name: Arc<str>,
    pub missed: AtomicU64,
}

pub(super) struct Parcel<T> {
    pub item: T,
    pub packets: u64,
    pub bytes: usize,
}

impl Terms {
    fn most(&self) -> u64 {
        self.interest.count.unwrap_or(u64::MAX)
    }

    pub fn is_open(&self) -> bool {
        !self.is_abandoned.load(Relaxed)
            && self.offered.load(Relaxed) < self.most()
            && self.interest.duration.is_none_or(|duration| self.began.elapsed() < duration)
    }

    pub fn wants(&self, packet: &Packet) -> bool {
        self.interest.filter.matches(packet.head(), packet.len())
    }

    pub fn has_room(&self) -> bool {
        self.waiting_bytes.load(Relaxed) < MOST_WAITING_BYTES
    }

    pub fn wait_for_room(&self) {
        while self.is_open() && !self.has_room() {
            thread::sleep(NAP);
        }
    }

    pub fn post(&self, port: &str) -> Arc<Post> {
        let new = || Arc::new(Post { name: port.into(), missed: AtomicU64::new(0) });
        Arc::clone(locked(&self.posts).entry(port.into()).or_insert_with(new))
    }

    /// How many of `packets` are still wanted. The caller must send that many.
    pub fn offer(&self, packets: u64) -> u64 {
        self.most().saturating_sub(self.offered.fetch_add(packets, Relaxed)).min(packets)
    }

    pub fn send<T>(&self, sender: &Sender<Parcel<T>>, parcel: Parcel<T>) {
        self.waiting_bytes.fetch_add(parcel.bytes, Relaxed);
        // It fails only if the reader has just left.
        let _ = sender.send(parcel);
    }
}

/// The reader's end of a trace or capture. Dropping it ends that.
pub struct Watch<T> {
    terms: Arc<Terms>,
    receiver: Receiver<Parcel<T>>,
    received: u64,
}

impl<T> Watch<T> {
    pub(super) fn new(interest: Interest) -> (Arc<Terms>, Sender<Parcel<T>>, Self) {
        let (is_abandoned, offered, waiting_bytes, posts) = Default::default();
        let terms =
            Arc::new(Terms { interest, began: Instant::now(), is_abandoned, offered, waiting_bytes, posts });
        let (sender, receiver) = mpsc::channel();
        (Arc::clone(&terms), sender, Self { terms, receiver, received: 0 })
    }

    /// Some of what has come, or nothing after a moment's wait. `None` once no more can come.
    pub fn take(&mut self) -> Option<Vec<T>> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        while bytes < MOST_TAKEN_BYTES {
            match self.receiver.try_recv() {
                Ok(parcel) => {
                    (self.received, bytes) = (self.received + parcel.packets, bytes + parcel.bytes);
                    items.push(parcel.item);
                }
                Err(_) if !items.is_empty() => break,
                Err(TryRecvError::Empty) if !self.is_complete() => {
                    thread::sleep(NAP);
                    break;
                }
                Err(_) => return None,
            }
        }
        self.terms.waiting_bytes.fetch_sub(bytes, Relaxed);
        Some(items)
    }

    /// Whether its count or time is reached, and all has been taken.
    fn is_complete(&self) -> bool {
        !self.terms.is_open() && self.received >= self.terms.offered.load(Relaxed).min(self.terms.most())
    }

    /// Each port that it has watched, with the packets there that matched and were not handed over.
    pub fn missed(&self) -> Vec<(Arc<str>, u64)> {
        let posts = locked(&self.terms.posts);
        posts.values().map(|post| (Arc::clone(&post.name), post.missed.load(Relaxed))).collect()
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        self.terms.is_abandoned.store(true, Relaxed);
    }
}
