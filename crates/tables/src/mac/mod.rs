//! A bridge's table of stations: which port each MAC address was last heard on, and when.
//!
//! An entry is one atomic word and a bucket is one cache line, so look-ups need no lock. Learning
//! and ageing are rare, and take one. The table grows with what it holds.

#[cfg(test)]
mod tests;

use std::{
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU16, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use penstock_runtime::{
    cpu::{Isa, prefetch},
    memory::HugeSlice,
    publish::{Domain, Published, Reader},
};

use crate::{Line, kernels};

/// Ports are numbered below this.
pub const MOST_PORTS: usize = 1 << 10;
/// A station is forgotten once it has been silent for more than this many ticks.
pub const LIFE_IN_TICKS: u64 = 56;
/// Entries hold the tick modulo this, plus one, so that none is ever zero.
const TICKS: u64 = 63;

/// Ends a search. An emptied slot is a tombstone instead, which does not.
const EMPTY: u64 = 0;
/// A group address, which is never learned, with no station.
const TOMBSTONE: u64 = 1 << 16;
const FEWEST_BUCKETS: usize = 64;
/// What one call to [`MacTable::age`] sweeps: 64 KiB.
const BUCKETS_PER_SWEEP: usize = 1024;

/// A MAC address as a number, with its first byte lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    /// The address in the first 6 of `bytes`. Reading 8 takes one instruction.
    #[inline(always)]
    pub fn read(bytes: [u8; 8]) -> Self {
        Self(u64::from_le_bytes(bytes) & 0xffff_ffff_ffff)
    }

    /// The address as a frame holds it.
    pub fn bytes(self) -> [u8; 6] {
        let [bytes @ .., _, _] = self.0.to_le_bytes();
        bytes
    }

    /// Whether one station may have this address: it is neither a group nor zero.
    #[inline(always)]
    pub fn is_station(self) -> bool {
        self.0 & 1 == 0 && self.0 != 0
    }
}

/// A port and a tick, or nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Station(u16);

impl Station {
    #[inline(always)]
    fn port(self) -> Option<usize> {
        (self.0 != 0).then_some(usize::from(self.0) % MOST_PORTS)
    }

    /// The entry for `key` on `port`, at this tick.
    #[inline(always)]
    fn entry(self, key: Key, port: u16) -> u64 {
        key.0 << 16 | u64::from(self.0 | (port % MOST_PORTS as u16))
    }

    fn at(tick: u64) -> Self {
        Self((tick % TICKS + 1) as u16 * MOST_PORTS as u16)
    }

    fn age_at(self, tick: u64) -> u64 {
        (tick % TICKS + 1 + TICKS - u64::from(self.0) / MOST_PORTS as u64) % TICKS
    }
}

/// Never more than half used, so that nearly every address is in its first bucket.
struct Buckets {
    lines: HugeSlice<Line>,
    /// Random, so that no sender can aim its addresses at one bucket.
    seed: u64,
}

impl Buckets {
    fn new(count: usize, seed: u64) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { lines: HugeSlice::zeroed(count)?, seed }))
    }

    #[inline(always)]
    fn home(seed: u64, buckets: usize, key: Key) -> usize {
        let product = u128::from(key.0 ^ seed) * 0x9e37_79b9_7f4a_7c15;
        ((product >> 64) as u64 ^ (product as u64).swap_bytes()) as usize & (buckets - 1)
    }

    /// The slots that `key` may be in, each with what it holds, up to and with an empty one.
    fn probe(&self, key: Key) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let (before, after) = self.lines.split_at(Self::home(self.seed, self.lines.len(), key));
        let mut has_ended = false;
        let slots =
            after.iter().chain(before).flat_map(|line| &line.0).map(|slot| (slot, slot.load(Relaxed)));
        slots.take_while(move |(_, entry)| !std::mem::replace(&mut has_ended, *entry == EMPTY))
    }

    fn find(&self, key: Key) -> Option<(&AtomicU64, u64)> {
        self.probe(key).find(|(_, entry)| entry >> 16 == key.0)
    }

    /// Adds an entry whose key is new, and says whether that used up an empty slot.
    fn add(&self, entry: u64) -> bool {
        let vacancy = self.probe(Key(entry >> 16)).find(|(_, held)| matches!(*held, EMPTY | TOMBSTONE));
        let (slot, held) = vacancy.expect("half the slots are empty");
        slot.store(entry, Relaxed);
        held == EMPTY
    }
}

/// Quick look-ups, in two steps so that a loop can overlap their cache misses. They search only
/// the first bucket: after a miss, ask the [`MacTable`]. Use them within [`Isa::run`].
#[derive(Clone, Copy)]
pub struct View<'a> {
    lines: &'a [Line],
    seed: u64,
    now: Station,
}

/// A key, and the bucket that is being fetched for it.
#[derive(Clone, Copy)]
pub struct Search<'a>(Key, &'a Line);

impl<'a> View<'a> {
    /// The first step.
    #[inline(always)]
    pub fn start(self, key: Key) -> Search<'a> {
        let line = &self.lines[Buckets::home(self.seed, self.lines.len(), key)];
        prefetch(line);
        Search(key, line)
    }

    /// Whether hearing the station on `port` now would change nothing.
    #[inline(always)]
    pub fn is_fresh(self, isa: Isa, Search(key, line): Search, port: u16) -> bool {
        kernels::holds(isa, line, self.now.entry(key, port))
    }

    /// The port where the station was last heard.
    #[inline(always)]
    pub fn port(self, isa: Isa, Search(key, line): Search) -> Option<usize> {
        let entry = line.0[kernels::find_key(isa, line, key.0) % 8].load(Relaxed);
        Station(entry as u16).port().filter(|_| entry >> 16 == key.0)
    }
}

/// The table. All of a bridge's workers share it.
pub struct MacTable {
    published: Published<Buckets>,
    /// [`Station::at`] the current tick.
    now: AtomicU16,
    /// Changed only under the lock.
    stations: AtomicUsize,
    most_stations: usize,
    writer: Mutex<Writer>,
}

struct Writer {
    buckets: Arc<Buckets>,
    /// Stations and tombstones.
    used: usize,
    tick: u64,
    /// The tick that a sweep in progress leads to, and its next bucket.
    sweep: Option<(u64, usize)>,
}

impl MacTable {
    /// An empty table that learns up to `most_stations`.
    pub fn new(domain: &Domain, most_stations: usize) -> io::Result<Self> {
        let buckets = Buckets::new(FEWEST_BUCKETS, fastrand::u64(..))?;
        let published = Published::new(domain, Arc::clone(&buckets));
        let writer = Mutex::new(Writer { buckets, used: 0, tick: 0, sweep: None });
        Ok(Self { published, now: Station::at(0).0.into(), stations: 0.into(), most_stations, writer })
    }

    /// The table for the rest of a batch. It may miss what is learned meanwhile.
    #[inline(always)]
    pub fn view<'a>(&'a self, reader: &'a Reader) -> View<'a> {
        let buckets = self.published.get(reader);
        View { lines: &buckets.lines, seed: buckets.seed, now: Station(self.now.load(Relaxed)) }
    }

    /// The port where `key` was last heard.
    pub fn port(&self, reader: &Reader, key: Key) -> Option<usize> {
        self.published.get(reader).find(key).and_then(|(_, entry)| Station(entry as u16).port())
    }

    /// Notes that `key` was just heard on `port`. A new station is passed over if the table is at
    /// its limit or memory is short. Nothing is locked unless there is something to write.
    pub fn learn(&self, reader: &Reader, key: Key, port: u16) {
        let entry = || Station(self.now.load(Relaxed)).entry(key, port);
        let is_news = match self.published.get(reader).find(key) {
            Some((_, held)) => held != entry(),
            None => self.stations() < self.most_stations,
        };
        if !is_news || !key.is_station() {
            return;
        }
        let mut writer = self.lock();
        if let Some((slot, _)) = writer.buckets.find(key) {
            slot.store(entry(), Relaxed);
        } else if self.stations() < self.most_stations && self.make_room(&mut writer).is_ok() {
            writer.used += usize::from(writer.buckets.add(entry()));
            self.stations.store(self.stations() + 1, Relaxed);
        }
    }

    /// Does a little of the work of moving on to `tick`, and says whether that is now done.
    pub fn age(&self, tick: u64) -> bool {
        let mut guard = self.lock();
        let writer = &mut *guard;
        if tick <= writer.tick {
            return true;
        }
        let (goal, first) = writer.sweep.take().unwrap_or((tick, 0));
        let end = writer.buckets.lines.len().min(first + BUCKETS_PER_SWEEP);
        for slot in writer.buckets.lines[first..end].iter().flat_map(|line| &line.0) {
            let station = Station(slot.load(Relaxed) as u16);
            if station.port().is_some()
                && station.age_at(writer.tick).saturating_add(goal - writer.tick) > LIFE_IN_TICKS
            {
                slot.store(TOMBSTONE, Relaxed);
                self.stations.store(self.stations() - 1, Relaxed);
            }
        }
        if end < writer.buckets.lines.len() {
            writer.sweep = Some((goal, end));
        } else {
            writer.tick = goal;
            self.now.store(Station::at(goal).0, Relaxed);
            self.published.reclaim();
        }
        tick <= writer.tick
    }

    /// Each station with its port, and the ticks since it was heard. Learning goes on meanwhile.
    pub fn entries(&self) -> Vec<(Key, usize, u64)> {
        let (buckets, tick) = {
            let writer = self.lock();
            (Arc::clone(&writer.buckets), writer.tick)
        };
        let entries = buckets.lines.iter().flat_map(|line| &line.0).map(|slot| slot.load(Relaxed));
        let read = |entry: u64| {
            let station = Station(entry as u16);
            // One heard since `tick` was read seems older than any can be.
            let age = Some(station.age_at(tick)).filter(|&age| age <= LIFE_IN_TICKS).unwrap_or(0);
            Some((Key(entry >> 16), station.port()?, age))
        };
        entries.filter_map(read).collect()
    }

    /// Forgets the stations on the ports that `is_gone` picks, a few at a time, so that learning
    /// never waits long.
    pub fn forget(&self, is_gone: impl Fn(usize) -> bool) {
        let gone: Vec<_> = self.entries().into_iter().filter(|&(_, port, _)| is_gone(port)).collect();
        for some in gone.chunks(256) {
            let writer = self.lock();
            for (slot, entry) in some.iter().filter_map(|&(key, ..)| writer.buckets.find(key)) {
                if Station(entry as u16).port().is_some_and(&is_gone) {
                    slot.store(TOMBSTONE, Relaxed);
                    self.stations.store(self.stations() - 1, Relaxed);
                }
            }
        }
    }

    /// How many stations it holds.
    pub fn stations(&self) -> usize {
        self.stations.load(Relaxed)
    }

    fn lock(&self) -> MutexGuard<'_, Writer> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Moves to new buckets, without the tombstones, if one more entry would fill over half.
    fn make_room(&self, writer: &mut Writer) -> io::Result<()> {
        if writer.used < 4 * writer.buckets.lines.len() {
            return Ok(());
        }
        // A quarter to spare, or a table near a power of two would be rebuilt again at once.
        let count = (self.stations() * 5 / 16).next_power_of_two().max(FEWEST_BUCKETS);
        // With the same seed, entries move in order and the copy has no cache misses to wait for.
        let buckets = Buckets::new(count, writer.buckets.seed)?;
        let entries = writer.buckets.lines.iter().flat_map(|line| &line.0).map(|slot| slot.load(Relaxed));
        entries.filter(|entry| !matches!(*entry, EMPTY | TOMBSTONE)).for_each(|entry| _ = buckets.add(entry));
        self.published.replace(Arc::clone(&buckets));
        (writer.buckets, writer.used) = (buckets, self.stations());
        writer.sweep = writer.sweep.map(|(goal, _)| (goal, 0));
        Ok(())
    }
}
