//! Putting together fragments addressed to the router itself, within fixed memory.

use std::{collections::VecDeque, net::IpAddr, ops::Range, time::Duration};

use penstock_runtime::{DropReason, Time};

use super::Arrival;
use crate::router::reasons::BAD_FRAGMENT;

/// RFC 1122 §3.3.2 and RFC 8200 §4.5.
const PATIENCE: Duration = Duration::from_secs(60);
/// One more pushes out the oldest.
const MOST_DATAGRAMS: usize = 64;
/// Enough for the largest datagram over an MTU of 276.
const MOST_PIECES: usize = 256;

/// Source, destination, and identifier with protocol.
pub type Name = (IpAddr, IpAddr, u64);

pub struct Fragment<'a> {
    pub name: Name,
    /// The whole packet, which ends with `data`.
    pub packet: &'a [u8],
    pub data: &'a [u8],
    pub offset: usize,
    pub is_last: bool,
}

struct Datagram {
    name: Name,
    deadline: Time,
    /// The fragment at offset 0, and where it came from.
    first: Option<(Arrival, Vec<u8>)>,
    header_len: usize,
    data: Vec<u8>,
    pieces: Vec<Range<usize>>,
    has_end: bool,
}

/// Oldest first.
#[derive(Default)]
pub struct Reassembly(VecDeque<Datagram>);

impl Reassembly {
    /// Takes a fragment that ends within 64 KiB. The one that completes its datagram gets back the
    /// first fragment's headers and all the data. An overlap discards the datagram (RFC 5722).
    pub fn add(
        &mut self,
        fragment: &Fragment,
        arrival: Arrival,
        now: Time,
    ) -> Result<Option<[Vec<u8>; 2]>, DropReason> {
        let index = self.0.iter().position(|datagram| datagram.name == fragment.name).unwrap_or_else(|| {
            self.0.drain(..self.0.len().saturating_sub(MOST_DATAGRAMS - 1));
            let (name, deadline, data, pieces) = (fragment.name, now + PATIENCE, Vec::new(), Vec::new());
            self.0.push_back(Datagram {
                name,
                deadline,
                first: None,
                header_len: 0,
                data,
                pieces,
                has_end: false,
            });
            self.0.len() - 1
        });
        let datagram = &mut self.0[index];
        let place = fragment.offset..fragment.offset + fragment.data.len();
        if datagram.pieces.contains(&place) && datagram.data[place.clone()] == *fragment.data {
            return Ok(None);
        }
        let overlaps = datagram.pieces.iter().any(|piece| piece.start < place.end && place.start < piece.end);
        let moves_the_end = match place.end.cmp(&datagram.data.len()) {
            std::cmp::Ordering::Greater => datagram.has_end,
            std::cmp::Ordering::Less => fragment.is_last,
            std::cmp::Ordering::Equal => false,
        };
        if overlaps || moves_the_end || place.is_empty() || datagram.pieces.len() == MOST_PIECES {
            self.0.remove(index);
            return Err(BAD_FRAGMENT);
        }

        if place.start == 0 {
            datagram.first = Some((arrival, fragment.packet.to_vec()));
            datagram.header_len = fragment.packet.len() - fragment.data.len();
        }
        datagram.has_end |= fragment.is_last;
        datagram.data.resize(datagram.data.len().max(place.end), 0);
        datagram.data[place.clone()].copy_from_slice(fragment.data);
        datagram.pieces.push(place);
        if !datagram.has_end || datagram.pieces.iter().map(Range::len).sum::<usize>() < datagram.data.len() {
            return Ok(None);
        }
        Ok(self
            .0
            .remove(index)
            .and_then(|whole| Some([whole.first?.1[..whole.header_len].to_vec(), whole.data])))
    }

    /// Forgets overdue datagrams up to one whose first fragment had come, and gives that.
    pub fn pop_expired(&mut self, now: Time) -> Option<(Arrival, Vec<u8>)> {
        std::iter::from_fn(|| self.0.pop_front_if(|datagram| datagram.deadline <= now))
            .find_map(|datagram| datagram.first)
    }
}
