//! Sorts the frames that arrive on one queue.

use std::sync::{Arc, Mutex, atomic::Ordering::Relaxed};

use penstock_packet::{Layers, ethernet};
use penstock_runtime::Packet;

use super::{
    PortCounts, locked,
    track::{Reading, Track},
};
use crate::{
    Station,
    neighbors::{Heard, is_about_neighbors},
    stamp,
};

/// The most bytes of headers that a device may add, for a stamp still to be found.
const MOST_ADDED: usize = 256;
const MOST_PLACES: usize = 32;

/// The tracks whose frames may arrive, by tag.
pub(super) struct Tags(pub Vec<Option<Arc<Track>>>);

impl Tags {
    pub fn new() -> Self {
        Self(vec![None; 1 << u16::BITS])
    }

    #[inline(always)]
    fn at(&self, frame: &[u8], at: usize) -> Option<&Track> {
        self.0[usize::from(stamp::tag_at(frame, at)?)].as_deref()
    }
}

pub(super) struct Receiver {
    port: usize,
    /// Where stamps have been sent or found, which is where they are looked for first.
    places: Vec<usize>,
    /// No stamp is looked for beyond this.
    deepest: usize,
    station: Arc<Mutex<Station>>,
    /// Frames for the neighbours, which go before any stream's.
    pub outbox: Vec<Vec<u8>>,
    pub counts: PortCounts,
}

impl Receiver {
    pub fn new(port: usize, station: Arc<Mutex<Station>>) -> Self {
        Self {
            port,
            places: Vec::new(),
            deepest: 0,
            station,
            outbox: Vec::new(),
            counts: PortCounts::default(),
        }
    }

    /// Has it look for stamps that were sent at `at`.
    pub fn expect(&mut self, at: usize) {
        self.deepest = self.deepest.max(at + MOST_ADDED);
        self.remember(at);
    }

    fn remember(&mut self, at: usize) {
        if !self.places.contains(&at) {
            self.places.truncate(MOST_PLACES - 1);
            self.places.insert(0, at);
        }
    }

    pub fn sort(&mut self, mut packets: &[Packet], tags: &Tags, reading: Reading) {
        self.counts.received += packets.len() as u64;
        self.counts.received_bytes +=
            packets.iter().map(|packet| packet.len() + ethernet::FCS_LEN).sum::<usize>() as u64;
        while let [first, ..] = packets {
            let known = self.places.iter().find_map(|&at| {
                let is_usual = |track: &&Track| self.is_for_it(track) && track.found_at.load(Relaxed) == at;
                Some(tags.at(first.head(), at).filter(is_usual)?.count(packets, at, reading))
            });
            let counted = known.filter(|&counted| counted > 0).unwrap_or_else(|| {
                self.sort_unusual(first, tags, reading);
                1
            });
            packets = &packets[counted..];
        }
    }

    fn is_for_it(&self, track: &Track) -> bool {
        track.to >> self.port & 1 == 1
    }

    /// A frame with its stamp in a new place, or with none of a stream that runs.
    fn sort_unusual(&mut self, packet: &Packet, tags: &Tags, reading: Reading) {
        let frame = packet.head();
        if is_about_neighbors(frame) {
            match locked(&self.station).hear(frame) {
                Heard::NotForIt => {}
                Heard::Noted => return,
                Heard::Answered(answer) => return self.outbox.push(answer),
            }
        }
        let mut is_stray = false;
        for at in 0..frame.len().min(self.deepest + 1) {
            let Some(track) = tags.at(frame, at) else { continue };
            // A router's complaint quotes the frame that it did not deliver.
            let is_delivered = self.is_for_it(track) && !Layers::new(frame, packet.len()).is_icmp_error();
            if is_delivered && track.count(std::slice::from_ref(packet), at, reading) > 0 {
                track.found_at.store(at, Relaxed);
                return self.remember(at);
            }
            is_stray = true;
        }
        let is_stamped_at = |&at: &usize| {
            let padding = frame.get(at + stamp::FULL_LEN..).unwrap_or_default();
            stamp::tag_at(frame, at).is_some() && padding.iter().all(|&byte| byte == 0)
        };
        if is_stray {
            self.counts.stray += 1;
        } else if self.places.iter().any(is_stamped_at) {
            self.counts.late += 1;
        } else {
            self.counts.unstamped += 1;
            self.counts.unstamped_bytes += (packet.len() + ethernet::FCS_LEN) as u64;
        }
    }
}
