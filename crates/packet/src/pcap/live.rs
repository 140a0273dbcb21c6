//! pcapng as a stream: made piece by piece at one end, and followed at the other.

use std::{collections::HashMap, io, time::Duration};

use pcap_file::{
    DataLink,
    pcapng::{
        Block, PcapNgParseError, PcapNgParser, PcapNgWriter,
        blocks::{
            enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption},
            interface_description::{
                InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
            },
            interface_statistics::{InterfaceStatisticsBlock, InterfaceStatisticsOption},
            opt_common::CommonOption,
            section_header::{SectionHeaderBlock, SectionHeaderOption},
        },
    },
};

use super::Record;

/// Makes a pcapng stream with an interface for each port, and times in nanoseconds.
pub struct NgWriter {
    writer: PcapNgWriter<Vec<u8>>,
    interfaces: HashMap<String, u32>,
    snap: u32,
}

impl NgWriter {
    /// Begins a stream whose records hold up to `snap` bytes.
    pub fn new(snap: u32, comment: Option<&str>) -> io::Result<Self> {
        let program = concat!("penstock ", env!("CARGO_PKG_VERSION"));
        let mut options = vec![SectionHeaderOption::UserApplication(program.into())];
        options.extend(comment.map(|text| SectionHeaderOption::Common(CommonOption::Comment(text.into()))));
        let section = SectionHeaderBlock { options, ..Default::default() };
        let writer = PcapNgWriter::with_section_header(Vec::new(), section).map_err(io::Error::other)?;
        Ok(Self { writer, interfaces: HashMap::new(), snap })
    }

    /// The number of a port's interface, which is described when it is first named. libpcap reads
    /// no file that has none.
    pub fn interface(&mut self, port: &str) -> io::Result<u32> {
        if let Some(&id) = self.interfaces.get(port) {
            return Ok(id);
        }
        let options = vec![
            InterfaceDescriptionOption::IfName(port.into()),
            InterfaceDescriptionOption::IfTsResol(InterfaceTsResolution::NANO),
        ];
        let block = InterfaceDescriptionBlock { linktype: DataLink::ETHERNET, snaplen: self.snap, options };
        self.add(Block::InterfaceDescription(block))?;
        let id = self.interfaces.len() as u32;
        self.interfaces.insert(port.into(), id);
        Ok(id)
    }

    /// Adds a frame that `port` received or sent.
    pub fn packet(&mut self, port: &str, is_sent: bool, record: Record) -> io::Result<()> {
        let block = EnhancedPacketBlock {
            interface_id: self.interface(port)?,
            timestamp: Duration::from_nanos(record.time),
            original_len: record.original_len as u32,
            data: record.frame.into(),
            options: vec![EnhancedPacketOption::Flags(if is_sent { 0b10 } else { 0b01 })],
        };
        self.add(Block::EnhancedPacket(block))
    }

    /// Says how many of `port`'s frames have been missed since the start.
    pub fn missed(&mut self, port: &str, time: u64, total: u64) -> io::Result<()> {
        let block = InterfaceStatisticsBlock {
            interface_id: self.interface(port)?,
            timestamp: Duration::from_nanos(time),
            options: vec![InterfaceStatisticsOption::IsbOsDrop(total)],
        };
        self.add(Block::InterfaceStatistics(block))
    }

    /// The blocks that were added since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self.writer.get_mut())
    }

    fn add(&mut self, block: Block) -> io::Result<()> {
        self.writer.write_block(&block).map(drop).map_err(io::Error::other)
    }
}

/// Passes on a stream in whole blocks, so that a copy of it is a sound file wherever it stops.
#[derive(Default)]
pub struct NgFollower {
    parser: Option<PcapNgParser>,
    held: Vec<u8>,
    packets: u64,
    missed: HashMap<u32, u64>,
}

impl NgFollower {
    /// Takes the next bytes, and gives the blocks that they complete.
    pub fn follow(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut whole = std::mem::take(&mut self.held);
        whole.extend_from_slice(bytes);
        let mut rest = &whole[..];
        loop {
            match self.pass_block(rest) {
                Ok(after) => rest = after,
                Err(PcapNgParseError::IncompleteBuffer(..)) => break,
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        self.held = whole.split_off(whole.len() - rest.len());
        Ok(whole)
    }

    fn pass_block<'a>(&mut self, bytes: &'a [u8]) -> Result<&'a [u8], PcapNgParseError> {
        let Some(parser) = &mut self.parser else {
            let (rest, parser) = PcapNgParser::new(bytes)?;
            self.parser = Some(parser);
            return Ok(rest);
        };
        let (rest, block) = parser.next_block(bytes)?;
        match block {
            Block::EnhancedPacket(_) => self.packets += 1,
            Block::InterfaceStatistics(block) => {
                if let [InterfaceStatisticsOption::IsbOsDrop(total)] = block.options[..] {
                    self.missed.insert(block.interface_id, total);
                }
            }
            _ => {}
        }
        Ok(rest)
    }

    /// The frames passed on so far.
    pub fn packets(&self) -> u64 {
        self.packets
    }

    /// The frames that the stream says it lacks.
    pub fn missed(&self) -> u64 {
        self.missed.values().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pcap::Reader;

    #[test]
    fn a_stream_cut_anywhere_is_passed_on_as_a_sound_file() {
        let record = Record { time: 1_700_000_000_123_456_789, frame: &[7; 61], original_len: 100 };
        let mut writer = NgWriter::new(61, Some("a comment")).unwrap();
        for (port, missed) in [("a", 1), ("b", 2), ("a", 5)] {
            writer.packet(port, false, record).unwrap();
            writer.missed(port, record.time, missed).unwrap();
        }
        let (stream, mut follower, mut copy) = (writer.take(), NgFollower::default(), Vec::new());
        for byte in &stream {
            copy.extend(follower.follow(&[*byte]).unwrap());
            if follower.packets() > 0 {
                let mut reader = Reader::new(&copy[..]).unwrap();
                for _ in 0..follower.packets() {
                    assert_eq!(reader.peek().unwrap(), Some(record));
                    reader.advance();
                }
                assert_eq!(reader.peek().unwrap(), None);
            }
        }
        assert_eq!((copy, follower.packets(), follower.missed()), (stream, 3, 7));
    }
}
