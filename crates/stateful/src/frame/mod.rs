//! TCP segments and UDP datagrams. All but the first bytes of data are zero.

mod read;
mod write;

use penstock_packet::{Mac, ethernet, field, ipv4};
pub use read::{Unread, read};

pub const AFTER_IP: usize = ethernet::HEADER_LEN + ipv4::HEADER_LEN;
pub const TCP_LEN: usize = 20;
pub const SHORTEST: usize = 60;
/// The bytes at the start of a datagram that its reply repeats.
pub const ECHOED: usize = 32;

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const PSH: u8 = 0x08;
pub const ACK: u8 = 0x10;
/// Data is thrown away as it comes, so the window is always open.
pub const WINDOW: u16 = u16::MAX;

/// A MAC address that fits a register. Six bytes would be copied in pieces, and reading those back stalls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MacWord(u64);

impl MacWord {
    /// The address at `at`, which two more bytes must follow.
    #[inline(always)]
    fn at(bytes: &[u8], at: usize) -> Self {
        Self(u64::from_le_bytes(field(bytes, at)) & (u64::MAX >> 16))
    }
}

impl From<Mac> for MacWord {
    fn from(Mac([a, b, c, d, e, f]): Mac) -> Self {
        Self(u64::from_le_bytes([a, b, c, d, e, f, 0, 0]))
    }
}

/// A frame's addresses and ports, each as source and destination.
#[derive(Clone, Copy)]
pub struct Path {
    pub macs: [MacWord; 2],
    pub ips: [u32; 2],
    pub ports: [u16; 2],
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub flags: u8,
    pub seq: u32,
    pub ack: u32,
    /// Of its data.
    pub len: u16,
    /// What a SYN announces.
    pub mss: u16,
}

impl Segment {
    #[inline(always)]
    pub fn new(flags: u8, seq: u32, ack: u32) -> Self {
        Self { flags, seq, ack, len: 0, mss: 0 }
    }

    #[inline(always)]
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The reset that answers it, if it belongs to no connection (RFC 9293 §3.5.2).
    pub fn refusal(&self) -> Option<Self> {
        (self.flags & (RST | ACK) == ACK).then(|| Self::new(RST, self.ack, 0))
    }
}

#[derive(Clone, Copy)]
pub struct Datagram {
    /// The start of its data, filled up with zeroes.
    pub start: [u8; ECHOED],
    pub len: u16,
}

pub enum Body {
    Tcp(Segment),
    Udp(Datagram),
}

impl Path {
    #[inline(always)]
    pub fn reversed(&self) -> Self {
        let Self { macs, ips, ports } = *self;
        Self { macs: [macs[1], macs[0]], ips: [ips[1], ips[0]], ports: [ports[1], ports[0]] }
    }

    #[inline(always)]
    pub fn port_word(&self) -> u32 {
        u32::from(self.ports[0]) << 16 | u32::from(self.ports[1])
    }
}
