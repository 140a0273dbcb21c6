use std::io::{ErrorKind, Read};

use super::Error;
use crate::field;

/// How much is asked of the source at once.
const CHUNK: usize = 1 << 16;

/// A stream that is looked at before it is consumed, so that a parser which runs out of bytes can
/// start the same record again later.
pub(super) struct Input<R> {
    pub(super) source: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl<R: Read> Input<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source, buffer: Vec::new(), start: 0, end: 0 }
    }

    pub(super) fn is_at_end(&mut self) -> Result<bool, Error> {
        Ok(self.start == self.end && self.read_more()? == 0)
    }

    /// The next `len` bytes. The buffer grows with what arrives, and not with what a file claims.
    pub(super) fn peek(&mut self, len: usize) -> Result<&[u8], Error> {
        while self.end - self.start < len {
            if self.read_more()? == 0 {
                return Err(Error::Cut);
            }
        }
        Ok(&self.buffer[self.start..][..len])
    }

    /// Passes `len` bytes that were peeked at.
    pub(super) fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// The bytes that have been read and not consumed.
    pub(super) fn held(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn read_more(&mut self) -> Result<usize, Error> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.buffer.resize(self.buffer.len().max(self.end + CHUNK), 0);
        loop {
            match self.source.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => return Ok(outcome.inspect(|count| self.end += count)?),
            }
        }
    }
}

/// The byte order of the machine that wrote a file.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Order {
    #[default]
    Little,
    Big,
}

impl Order {
    /// The order in which the four bytes at `at` spell `magic`.
    pub(super) fn of(magic: u32, bytes: &[u8], at: usize) -> Option<Self> {
        [Self::Little, Self::Big].into_iter().find(|order| order.u32(bytes, at) == magic)
    }

    pub(super) fn u16(self, bytes: &[u8], at: usize) -> u16 {
        u16::from_le_bytes(self.little_endian(bytes, at))
    }

    pub(super) fn u32(self, bytes: &[u8], at: usize) -> u32 {
        u32::from_le_bytes(self.little_endian(bytes, at))
    }

    pub(super) fn i64(self, bytes: &[u8], at: usize) -> i64 {
        i64::from_le_bytes(self.little_endian(bytes, at))
    }

    pub(super) fn length(self, bytes: &[u8], at: usize) -> usize {
        self.u32(bytes, at) as usize
    }

    fn little_endian<const N: usize>(self, bytes: &[u8], at: usize) -> [u8; N] {
        let mut field = field(bytes, at);
        if self == Self::Big {
            field.reverse();
        }
        field
    }
}
