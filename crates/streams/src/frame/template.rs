//! A stream's frames, worked out as far as they are all alike.

use std::{net::IpAddr, sync::Arc};

use penstock_packet::{Mac, checksum::Sum, ethernet::FCS_LEN, field};
use penstock_ports::Head;
use penstock_runtime::BATCH;

use super::{
    Flaw, Header, Kind, LONGEST_HEAD, Pattern, Size,
    build::Column,
    checksum::Checksum,
    layout::{Placed, place},
};
use crate::{Tracking, stamp};

const SMALLEST_FRAME: usize = 64;
const MOST_HEADER_BYTES: usize = 1536;

/// Frames of headers, then a stamp, and then zeroes.
#[derive(Clone)]
pub struct Template {
    /// All that is constant, to the end of the stamp. The rest is zero.
    pub(super) head: Box<Head<LONGEST_HEAD>>,
    /// The bytes that building a frame reads or writes.
    pub(super) reach: usize,
    pub(super) columns: Vec<Column>,
    /// Length fields that vary: where each is, and where it counts from.
    pub(super) length_fields: Vec<(usize, usize)>,
    /// Those that vary, from the innermost.
    pub(super) checksums: Vec<Checksum>,
    /// One round, without the FCS.
    pub(crate) lengths: Arc<[u16]>,
    pub(crate) stamp_at: usize,
    pub(crate) tracking: Tracking,
    mix: String,
    source: Option<IpAddr>,
}

impl Template {
    /// Frames of `headers`, or the reason that there can be none.
    pub fn new(headers: &[Header], size: &Size, tracking: Tracking) -> Result<Self, Flaw> {
        let placed = place(headers)?;
        if let Some(index) = placed.iter().position(|placed| placed.at + placed.len > MOST_HEADER_BYTES) {
            return Err(Flaw::in_header(index, format!("the headers are over {MOST_HEADER_BYTES} bytes")));
        }
        let stamp_at = placed.last().map_or(0, |last| last.at + last.len);
        let end = stamp_at + tracking.len();
        let kind = match tracking.len() {
            0 => "these headers".into(),
            len => format!("these headers and a stamp of {len} bytes"),
        };
        let (lengths, mix) = (size.resolve((end + FCS_LEN).max(SMALLEST_FRAME), &kind))
            .map_err(|error| Flaw { header: None, message: error.to_string() })?;
        let mut template = Self {
            head: Box::new(Head::of(&[], lengths[0].into())),
            reach: end.max(8),
            columns: Vec::new(),
            length_fields: Vec::new(),
            checksums: Vec::new(),
            lengths: lengths.into(),
            stamp_at,
            tracking,
            mix,
            source: placed.iter().find_map(|placed| source_of(&placed.header)),
        };
        let mut varies = vec![false; end + 3];
        varies[stamp_at..end].fill(true);
        if tracking != Tracking::None {
            template.head.bytes[stamp_at..][..2].copy_from_slice(&stamp::SIGNATURE);
        }
        placed.iter().for_each(|placed| template.add_fields(placed, &mut varies));
        for index in (0..placed.len()).rev() {
            let checksum = Checksum::of(&placed[..=index], &template.head.bytes[..end + 3], &varies);
            if let Some(checksum) = checksum.map_err(|message| Flaw::in_header(index, message))? {
                template.add_checksum(checksum, &mut varies);
            }
        }
        Ok(template)
    }

    fn add_fields(&mut self, placed: &Placed, varies: &mut [bool]) {
        self.head.bytes[placed.at..][..placed.header.bytes.len()].copy_from_slice(&placed.header.bytes);
        for (field, pattern) in &placed.header.fields {
            let (column, first_bit) = (Column::new(placed.at, *field, pattern), 8 * placed.at + field.at);
            if pattern.varies() {
                varies[first_bit / 8..(first_bit + field.bits).div_ceil(8)].fill(true);
                self.columns.push(column);
            } else {
                column.apply(0, 1, std::slice::from_mut(&mut *self.head));
            }
        }
        if let Some(at) = placed.automatic("length") {
            let counted_from = placed.counted_from();
            if self.lengths.len() > 1 {
                varies[at..at + 2].fill(true);
                self.length_fields.push((at, counted_from));
            } else {
                penstock_packet::set_be16(&mut self.head.bytes, at, self.lengths[0] - counted_from as u16);
            }
        }
    }

    fn add_checksum(&mut self, checksum: Checksum, varies: &mut [bool]) {
        if checksum.is_constant(self.lengths.len() == 1) {
            checksum.apply(std::slice::from_mut(&mut *self.head), &mut [Sum::default(); BATCH]);
        } else {
            varies[checksum.at..][..2].fill(true);
            self.reach = self.reach.max(checksum.reach());
            self.checksums.push(checksum);
        }
    }

    /// Its sizes, such as `64`, `64:7,570:4,1518:1` or `64-1518`.
    pub fn mix(&self) -> &str {
        &self.mix
    }

    pub(crate) fn mean_len(&self) -> f64 {
        self.lengths.iter().map(|&len| f64::from(len)).sum::<f64>() / self.lengths.len() as f64
    }

    /// The first source address of its outermost IP header.
    pub fn source(&self) -> Option<IpAddr> {
        self.source
    }

    /// The VLAN tags of its first frame.
    pub(crate) fn tags(&self) -> Vec<u8> {
        let mut first = [*self.head];
        self.columns.iter().for_each(|column| column.apply(0, 1, &mut first));
        crate::neighbors::tags_of(&first[0].bytes).to_vec()
    }

    /// No checksum covers it.
    pub(crate) fn set_destination(&mut self, mac: Mac) {
        self.head.bytes[..6].copy_from_slice(&mac.0);
    }
}

fn source_of(header: &Header) -> Option<IpAddr> {
    let bytes = header.get("src").map_or(0, Pattern::first).to_be_bytes();
    match header.kind {
        Kind::Ipv4 => Some(field::<4>(&bytes, 12).into()),
        Kind::Ipv6 => Some(bytes.into()),
        _ => None,
    }
}
