use std::{io::Read, ops::Range};

use super::{Error, Resolution, classic::Classic, input::Input, ng::Ng};

/// One captured frame. Its lengths leave out the FCS, where the file says that there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Nanoseconds since the Unix epoch, or the nearest time that can be written so.
    pub time: u64,
    /// The bytes that were captured.
    pub frame: &'a [u8],
    /// The length that the frame is said to have had on the wire.
    pub original_len: usize,
}

/// A record at the front of the input.
pub(super) struct Found {
    pub(super) time: u64,
    pub(super) frame: Range<usize>,
    pub(super) original_len: usize,
    pub(super) fcs_len: usize,
    /// With its header and trailer.
    pub(super) len_in_file: usize,
}

enum Format {
    Classic(Classic),
    Ng(Ng),
}

/// Reads a capture once, from front to back, so a pipe will do.
pub struct Reader<R> {
    input: Input<R>,
    format: Format,
    current: Option<Found>,
    passed: u64,
}

impl<R: Read> Reader<R> {
    /// Reads the header of a pcap or pcapng file.
    pub fn new(source: R) -> Result<Self, Error> {
        let mut input = Input::new(source);
        if input.is_at_end()? {
            return Err(Error::Empty);
        }
        let format = match input.peek(4)? {
            [0x0a, 0x0d, 0x0d, 0x0a] => Format::Ng(Ng::open(&mut input)?),
            [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd] | [0x04, 0x22, 0x4d, 0x18] => {
                return Err(Error::Compressed);
            }
            _ => Format::Classic(Classic::open(&mut input)?),
        };
        Ok(Self { input, format, current: None, passed: 0 })
    }

    /// The record that the reader stands at, until [`advance`](Self::advance); `None` at the end.
    pub fn peek(&mut self) -> Result<Option<Record<'_>>, Error> {
        if self.current.is_none() {
            self.current = match &mut self.format {
                Format::Classic(classic) => classic.find(&mut self.input)?,
                Format::Ng(ng) => ng.find(&mut self.input)?,
            };
        }
        Ok(self.current.as_ref().map(|found| {
            let frame = &self.input.held()[found.frame.clone()];
            // The FCS ends the frame on the wire, so a snapped record holds a part of it at most.
            let end = frame.len().max(found.original_len).saturating_sub(found.fcs_len);
            let original_len = found.original_len.saturating_sub(found.fcs_len);
            Record { time: found.time, frame: &frame[..end.min(frame.len())], original_len }
        }))
    }

    /// Passes the record that was peeked at.
    pub fn advance(&mut self) {
        if let Some(found) = self.current.take() {
            self.input.consume(found.len_in_file);
            self.passed += 1;
        }
    }

    /// The number of the record that it stands at, or failed at. The first is 1, as in Wireshark.
    pub fn record_number(&self) -> u64 {
        self.passed + 1
    }

    /// What it takes to write all the file's times. That may be unknown until the end, because
    /// pcapng can bring in an interface with a finer clock anywhere.
    pub fn resolution(&self) -> Option<Resolution> {
        match &self.format {
            Format::Classic(classic) => Some(classic.resolution),
            Format::Ng(ng) => ng.resolution,
        }
    }

    /// What it reads from.
    pub fn source(&self) -> &R {
        &self.input.source
    }
}
