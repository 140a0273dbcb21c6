use std::io::{self, Write};

use super::{ETHERNET, LONGEST_RECORD, MICROSECOND_MAGIC, NANOSECOND_MAGIC, Record, SECOND};

/// The unit of the times in a pcap file. The finer is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Resolution {
    #[default]
    Microseconds,
    Nanoseconds,
}

impl Resolution {
    pub(super) fn magic(self) -> u32 {
        match self {
            Self::Microseconds => MICROSECOND_MAGIC,
            Self::Nanoseconds => NANOSECOND_MAGIC,
        }
    }

    pub(super) fn nanos_per_tick(self) -> u64 {
        match self {
            Self::Microseconds => 1000,
            Self::Nanoseconds => 1,
        }
    }
}

/// Writes a little-endian pcap file of Ethernet frames. Give it a buffered sink.
pub struct Writer<W> {
    sink: W,
    resolution: Resolution,
}

impl<W: Write> Writer<W> {
    /// Writes the file's header.
    pub fn new(mut sink: W, resolution: Resolution) -> io::Result<Self> {
        const VERSION_2_4: u32 = 4 << 16 | 2;
        let header = [resolution.magic(), VERSION_2_4, 0, 0, LONGEST_RECORD as u32, ETHERNET.into()];
        sink.write_all(header.map(u32::to_le_bytes).as_flattened())?;
        Ok(Self { sink, resolution })
    }

    /// Adds `frame` at `time`, in nanoseconds since the Unix epoch. The format's times end in 2106,
    /// and a later one is written as the last.
    pub fn write(&mut self, time: u64, frame: &[u8]) -> io::Result<()> {
        self.write_record(Record { time, frame, original_len: frame.len() })
    }

    /// The same for what may be only the start of a frame.
    pub fn write_record(&mut self, Record { time, frame, original_len }: Record) -> io::Result<()> {
        let time = time.min((1 << 32) * SECOND - 1);
        let ticks = time % SECOND / self.resolution.nanos_per_tick();
        let captured = &frame[..frame.len().min(LONGEST_RECORD)];
        let header = [(time / SECOND) as u32, ticks as u32, captured.len() as u32, original_len as u32];
        self.sink.write_all(header.map(u32::to_le_bytes).as_flattened())?;
        self.sink.write_all(captured)
    }

    /// Flushes the sink.
    pub fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
