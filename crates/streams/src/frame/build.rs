//! Builds a batch of frames one field at a time, so that each loop is short and has no branch.

use penstock_packet::{checksum::Sum, field, set_be16};
use penstock_ports::Head;
use penstock_runtime::{BATCH, cpu::Isa};

use super::{Field, Pattern, Template, pattern::in_turn};
use crate::{Tracking, stamp};

/// Room for the longest headers and a stamp.
pub(crate) const LONGEST_HEAD: usize = 1596;

/// Which of a stream's frames to build.
pub(crate) struct Draft<'a> {
    /// The number of the first in the stream, and how far apart they are there.
    pub first: u64,
    pub stride: u64,
    pub tag: u16,
    /// The first one's place among those with this tag.
    pub sequence: u64,
    /// The time for each one's stamp.
    pub times: &'a [u64],
}

/// A field's place in the frame, and its values.
#[derive(Clone)]
pub(super) struct Column {
    /// Where the eight bytes that hold it begin; or the sixteen that it fills.
    at: usize,
    shift: usize,
    bits: usize,
    pattern: Pattern,
}

impl Column {
    pub fn new(header_at: usize, field: Field, pattern: &Pattern) -> Self {
        let (end, window) = (8 * header_at + field.at + field.bits, if field.bits == 128 { 16 } else { 8 });
        let at = end.div_ceil(8).saturating_sub(window);
        Self { at, shift: 8 * (at + window) - end, bits: field.bits, pattern: pattern.clone() }
    }

    #[inline(always)]
    pub fn apply<const N: usize>(&self, first: u64, stride: u64, frames: &mut [Head<N>]) {
        let Self { at, shift, bits, ref pattern } = *self;
        if bits == 128 {
            return pattern.apply(first, stride, frames, |frame, value| {
                frame.bytes[at..at + 16].copy_from_slice(&value.to_be_bytes());
            });
        }
        let mask = (u64::MAX >> (64 - bits)) << shift;
        pattern.apply(first, stride, frames, |frame, value| {
            let others = u64::from_be_bytes(field(&frame.bytes, at)) & !mask;
            frame.bytes[at..at + 8].copy_from_slice(&(others | (value as u64) << shift & mask).to_be_bytes());
        });
    }
}

impl Template {
    /// The bytes at the start of a frame that may not be zero.
    pub(crate) fn reach(&self) -> usize {
        self.reach
    }

    /// Makes at most a batch of `frames`, whose heads must hold [`reach`](Self::reach) bytes. A head
    /// of the longest kind is written only that far.
    pub(crate) fn build<const N: usize>(
        &self,
        draft: &Draft,
        frames: &mut [Head<N>],
        sums: &mut [Sum; BATCH],
    ) {
        Isa::best().run(
            #[inline(always)]
            |_| {
                let copied = if N == LONGEST_HEAD { self.reach } else { N };
                let (start, lengths) = (&self.head.bytes[..copied], &*self.lengths);
                in_turn(draft.first, draft.stride, lengths.len() as u64, frames, |frame, index| {
                    frame.bytes[..copied].copy_from_slice(start);
                    frame.len = lengths[index as usize].into();
                });
                for &(at, counted_from) in &self.length_fields {
                    for frame in &mut *frames {
                        set_be16(&mut frame.bytes, at, (frame.len as usize - counted_from) as u16);
                    }
                }
                for column in &self.columns {
                    column.apply(draft.first, draft.stride, frames);
                }
                self.stamp(draft, frames);
                for checksum in &self.checksums {
                    checksum.apply(frames, sums);
                }
            },
        );
    }

    #[inline(always)]
    fn stamp<const N: usize>(&self, draft: &Draft, frames: &mut [Head<N>]) {
        let (at, mark) = (self.stamp_at, stamp::mark(draft.tag));
        match self.tracking {
            Tracking::None => {}
            Tracking::Count => {
                frames.iter_mut().for_each(|frame| frame.bytes[at..at + 4].copy_from_slice(&mark))
            }
            Tracking::Full => {
                for ((frame, &time), sequence) in frames.iter_mut().zip(draft.times).zip(draft.sequence..) {
                    let stamp = &mut frame.bytes[at..at + stamp::FULL_LEN];
                    stamp[..4].copy_from_slice(&mark);
                    stamp[4..].copy_from_slice(&(sequence << 32 | time & 0xffff_ffff).to_be_bytes());
                }
            }
        }
    }
}
