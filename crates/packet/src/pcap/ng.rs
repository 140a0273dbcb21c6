use std::io::Read;

use super::{
    ETHERNET, Error, LONGEST_RECORD, Resolution, SECOND,
    input::{Input, Order},
    reader::Found,
};

const SECTION_HEADER: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const OBSOLETE_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
const ENHANCED_PACKET: u32 = 6;

const END_OF_OPTIONS: u16 = 0;
const EPB_FLAGS: u16 = 2;
const IF_TSRESOL: u16 = 9;
const IF_FCSLEN: u16 = 13;
const IF_TSOFFSET: u16 = 14;

const BYTE_ORDER_MAGIC: u32 = 0x1a2b_3c4d;
/// A block's type, and its length at either end.
const FRAMING_LEN: usize = 12;
/// As in libpcap.
const LONGEST_BLOCK: usize = 16 << 20;

/// What the blocks of a pcapng file have said so far.
#[derive(Default)]
pub(super) struct Ng {
    pub(super) resolution: Option<Resolution>,
    order: Order,
    interfaces: Vec<Interface>,
    /// A simple packet block has no time, and takes that of the packet before it.
    latest_time: u64,
}

impl Ng {
    pub(super) fn open(input: &mut Input<impl Read>) -> Result<Self, Error> {
        let mut ng = Self::default();
        ng.read_block(input)?;
        Ok(ng)
    }

    pub(super) fn find(&mut self, input: &mut Input<impl Read>) -> Result<Option<Found>, Error> {
        while !input.is_at_end()? {
            if let Some(found) = self.read_block(input)? {
                self.latest_time = found.time;
                return Ok(Some(found));
            }
        }
        self.resolution.get_or_insert(Resolution::Microseconds);
        Ok(None)
    }

    /// Leaves a packet at the front of the input, and consumes any other block.
    fn read_block(&mut self, input: &mut Input<impl Read>) -> Result<Option<Found>, Error> {
        let start = input.peek(FRAMING_LEN)?;
        let kind = self.order.u32(start, 0);
        if kind == SECTION_HEADER {
            let order = Order::of(BYTE_ORDER_MAGIC, start, 8);
            self.order = order.ok_or(Error::Damaged("a section header has no byte-order magic"))?;
        }
        let fixed_len = match kind {
            SECTION_HEADER => 16,
            INTERFACE => 8,
            SIMPLE_PACKET => 4,
            ENHANCED_PACKET | OBSOLETE_PACKET => 20,
            _ => 0,
        };
        let len = self.order.length(start, 4);
        if !len.is_multiple_of(4) || !(FRAMING_LEN + fixed_len..=LONGEST_BLOCK).contains(&len) {
            return Err(Error::Length(len));
        }
        let (block, trailer) = input.peek(len)?.split_at(len - 4);
        if self.order.length(trailer, 0) != len {
            return Err(Error::Damaged("the lengths at the two ends of a block differ"));
        }
        match kind {
            ENHANCED_PACKET => return self.timed_packet(block, self.order.length(block, 8)).map(Some),
            OBSOLETE_PACKET => return self.timed_packet(block, self.order.u16(block, 8).into()).map(Some),
            SIMPLE_PACKET => return self.simple_packet(block).map(Some),
            SECTION_HEADER => match self.order.u16(block, 12) {
                1 => self.interfaces.clear(),
                version => return Err(Error::Version(version)),
            },
            INTERFACE => {
                let interface = Interface::read(self.order, block)?;
                if !1_000_000u128.is_multiple_of(interface.ticks_per_second) {
                    self.resolution = Some(Resolution::Nanoseconds);
                }
                self.interfaces.push(interface);
            }
            _ => {}
        }
        input.consume(len);
        Ok(None)
    }

    fn timed_packet(&self, block: &[u8], interface: usize) -> Result<Found, Error> {
        let (order, interface) = (self.order, self.interface(interface)?);
        let mut found = interface.packet(block, 28, order.length(block, 20), order.length(block, 24))?;
        found.time = interface.time(u64::from(order.u32(block, 12)) << 32 | u64::from(order.u32(block, 16)));
        each_option(order, &block[found.frame.end.next_multiple_of(4)..], |code, value| {
            if code == EPB_FLAGS
                && value.len() == 4
                && let fcs_len @ 1.. = order.length(value, 0) >> 5 & 0xf
            {
                found.fcs_len = fcs_len;
            }
        })?;
        Ok(found)
    }

    fn simple_packet(&self, block: &[u8]) -> Result<Found, Error> {
        let (interface, original_len) = (self.interface(0)?, self.order.length(block, 8));
        let found = interface.packet(block, 12, original_len.min(interface.snap_len), original_len)?;
        Ok(Found { time: self.latest_time, ..found })
    }

    /// Only a packet makes a link type matter: files also describe interfaces that saw none.
    fn interface(&self, index: usize) -> Result<&Interface, Error> {
        match self.interfaces.get(index) {
            Some(interface) if interface.link_type == ETHERNET => Ok(interface),
            Some(interface) => Err(Error::LinkType(interface.link_type)),
            None => Err(Error::Damaged("the packet's interface has not been described")),
        }
    }
}

struct Interface {
    link_type: u16,
    snap_len: usize,
    fcs_len: usize,
    ticks_per_second: u128,
    offset_seconds: i64,
}

impl Interface {
    fn read(order: Order, block: &[u8]) -> Result<Self, Error> {
        let mut interface = Self {
            link_type: order.u16(block, 8),
            snap_len: Some(order.length(block, 12)).filter(|&len| len > 0).unwrap_or(usize::MAX),
            fcs_len: 0,
            ticks_per_second: 1_000_000,
            offset_seconds: 0,
        };
        each_option(order, &block[16..], |code, value| match (code, value) {
            (IF_TSRESOL, &[power @ ..0x80]) => {
                interface.ticks_per_second = 10u128.saturating_pow(power.into())
            }
            (IF_TSRESOL, &[power]) => interface.ticks_per_second = 1 << (power & 0x7f),
            (IF_TSOFFSET, _) if value.len() == 8 => interface.offset_seconds = order.i64(value, 0),
            // Some programs count it in bytes, and others in bits.
            (IF_FCSLEN, &[len]) => interface.fcs_len = if len < 8 { len } else { len / 8 }.into(),
            _ => {}
        })?;
        Ok(interface)
    }

    fn time(&self, ticks: u64) -> u64 {
        let nanos = (u128::from(ticks) * u128::from(SECOND) / self.ticks_per_second).cast_signed();
        (nanos + i128::from(self.offset_seconds) * i128::from(SECOND)).clamp(0, u64::MAX.into()) as u64
    }

    /// The packet of `len` bytes at `at` in `block`, which has lost its trailer.
    fn packet(&self, block: &[u8], at: usize, len: usize, original_len: usize) -> Result<Found, Error> {
        if len > LONGEST_RECORD.min(block.len() - at) {
            return Err(Error::Length(len));
        }
        Ok(Found {
            time: 0,
            frame: at..at + len,
            original_len,
            fcs_len: self.fcs_len,
            len_in_file: block.len() + 4,
        })
    }
}

fn each_option(order: Order, mut options: &[u8], mut visit: impl FnMut(u16, &[u8])) -> Result<(), Error> {
    while options.len() >= 4 && order.u16(options, 0) != END_OF_OPTIONS {
        let len = usize::from(order.u16(options, 2));
        let split = options.split_at_checked(4 + len.next_multiple_of(4));
        let (option, rest) = split.ok_or(Error::Damaged("an option runs past the end of its block"))?;
        visit(order.u16(option, 0), &option[4..][..len]);
        options = rest;
    }
    Ok(())
}
