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
        atomic::{AtomicU16, AtomicU64, Ordering::Relaxed},
    },
};

use penstock_runtime::{
    BATCH,
    cpu::{Isa, overlapped, prefetch},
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

    /// Whether one station may have this address: it is neither a group nor zero.
    #[inline(always)]
    pub fn is_station(self) -> bool {
        self.0 & 1 == 0 && self.0 != 0
    }
}

/// A port and a tick, or nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Station(u16);

impl Station {
    /// The port, if the address is known.
    #[inline(always)]
    pub fn port(self) -> Option<usize> {
        (self.0 != 0).then_some(usize::from(self.0) % MOST_PORTS)
    }

    /// The same tick on another port.
    #[inline(always)]
    pub fn on(self, port: u16) -> Self {
        const PORT: u16 = MOST_PORTS as u16 - 1;
        Self(self.0 & !PORT | port & PORT)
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

    #[cold]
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

/// The table. All of a bridge's workers share it.
pub struct MacTable {
    published: Published<Buckets>,
    /// [`Station::at`] the current tick.
    now: AtomicU16,
    most_stations: usize,
    writer: Mutex<Writer>,
}

struct Writer {
    buckets: Arc<Buckets>,
    stations: usize,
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
        let writer = Mutex::new(Writer { buckets, stations: 0, used: 0, tick: 0, sweep: None });
        Ok(Self { published, now: Station::at(0).0.into(), most_stations, writer })
    }

    /// What a station that needs no learning looks like, once put [`on`](Station::on) its port.
    #[inline(always)]
    pub fn fresh(&self) -> Station {
        Station(self.now.load(Relaxed))
    }

    /// Looks up the first `count` of `keys`. Call it within [`Isa::run`].
    #[inline(always)]
    pub fn get_batch(
        &self,
        reader: &Reader,
        isa: Isa,
        count: usize,
        keys: &[Key; BATCH],
        stations: &mut [Station; BATCH],
    ) {
        let buckets = self.published.get(reader);
        let (lines, seed): (&[Line], _) = (&buckets.lines, buckets.seed);
        overlapped(
            count.min(BATCH),
            &mut [0u32; BATCH],
            #[inline(always)]
            |homes, n| {
                let home = Buckets::home(seed, lines.len(), keys[n % BATCH]);
                homes[n % BATCH] = home as u32;
                prefetch(lines.as_ptr().wrapping_add(home));
            },
            #[inline(always)]
            |homes, n| {
                let (line, key) = (&lines[homes[n % BATCH] as usize], keys[n % BATCH]);
                let mut entry = line.0[kernels::find_key(isa, line, key.0) % 8].load(Relaxed);
                if entry >> 16 != key.0 {
                    entry = buckets.find(key).map_or(EMPTY, |(_, entry)| entry);
                }
                stations[n % BATCH] = Station(entry as u16);
            },
        );
    }

    /// Notes that each key, which must be a station's, was just heard on its port. A new one is
    /// passed over if the table is at its limit or memory is short.
    pub fn learn(&self, heard: impl IntoIterator<Item = (Key, u16)>) {
        let mut writer = self.lock();
        for (key, port) in heard.into_iter().filter(|(key, _)| key.is_station()) {
            let entry = key.0 << 16 | u64::from(self.fresh().on(port).0);
            if let Some((slot, _)) = writer.buckets.find(key) {
                slot.store(entry, Relaxed);
            } else if writer.stations < self.most_stations && self.make_room(&mut writer).is_ok() {
                writer.used += usize::from(writer.buckets.add(entry));
                writer.stations += 1;
            }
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
                writer.stations -= 1;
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

    /// How many stations it holds.
    pub fn stations(&self) -> usize {
        self.lock().stations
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
        let count = (writer.stations * 5 / 16).next_power_of_two().max(FEWEST_BUCKETS);
        // With the same seed, entries move in order and the copy has no cache misses to wait for.
        let buckets = Buckets::new(count, writer.buckets.seed)?;
        let entries = writer.buckets.lines.iter().flat_map(|line| &line.0).map(|slot| slot.load(Relaxed));
        entries.filter(|entry| !matches!(*entry, EMPTY | TOMBSTONE)).for_each(|entry| _ = buckets.add(entry));
        self.published.replace(Arc::clone(&buckets));
        (writer.buckets, writer.used) = (buckets, writer.stations);
        writer.sweep = writer.sweep.map(|(goal, _)| (goal, 0));
        Ok(())
    }
}
