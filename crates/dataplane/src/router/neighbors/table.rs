//! The neighbours' records, with the indexes and counts that follow from them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use penstock_runtime::Time;

use super::{Entry, NeighborState, Station};
use crate::PortIndex;

/// One that is all defaults is not stored.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Record {
    pub entry: Entry,
    /// Its next hop, if routes lead to it.
    pub hop: Option<u32>,
    /// A packet for it took the slow path, and the control thread has been told.
    pub wants_route: bool,
}

impl Record {
    pub fn is_learned(&self) -> bool {
        !matches!(self.entry.state, NeighborState::Idle | NeighborState::Permanent)
    }
}

/// Trees, as a hash table would stall a worker each time that it grew.
#[derive(Default)]
pub struct Table {
    records: BTreeMap<Station, Record>,
    deadlines: BTreeSet<(Time, Station)>,
    pub by_hop: BTreeMap<u32, Station>,
    pub learned: usize,
    /// By port.
    silent: BTreeMap<PortIndex, usize>,
    /// Those that the control thread has yet to look at.
    pub news: BTreeSet<Station>,
}

impl Table {
    pub fn get(&self, station: Station) -> Record {
        self.records.get(&station).copied().unwrap_or_default()
    }

    /// Gives the record that `new` replaces.
    pub fn put(&mut self, station: Station, new: Record) -> Record {
        let old = if new == Record::default() {
            self.news.remove(&station);
            self.records.remove(&station)
        } else {
            self.records.insert(station, new)
        };
        let old = old.unwrap_or_default();
        if old != new {
            old.entry.deadline.iter().for_each(|&time| _ = self.deadlines.remove(&(time, station)));
            self.deadlines.extend(new.entry.deadline.map(|time| (time, station)));
            old.hop.iter().for_each(|hop| _ = self.by_hop.remove(hop));
            self.by_hop.extend(new.hop.map(|hop| (hop, station)));
            self.learned = self.learned + usize::from(new.is_learned()) - usize::from(old.is_learned());
            let silent = self.silent.entry(station.0).or_default();
            *silent = *silent + usize::from(new.entry.is_silent()) - usize::from(old.entry.is_silent());
        }
        old
    }

    pub fn silent_on(&self, port: PortIndex) -> usize {
        self.silent.get(&port).copied().unwrap_or(0)
    }

    pub fn first_deadline(&self) -> Option<(Time, Station)> {
        self.deadlines.first().copied()
    }

    /// Up to `count` records that follow `last`.
    pub fn after(&self, last: Option<Station>, count: usize) -> Vec<(Station, Record)> {
        let rest = self.records.range((last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        rest.take(count).map(|(&station, &record)| (station, record)).collect()
    }
}
