//! Capture files of Ethernet frames: pcap and pcapng, to read and to write.
//!
//! The formats are those of draft-ietf-opsawg-pcap and draft-ietf-opsawg-pcapng.

mod classic;
mod input;
mod live;
mod ng;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::io;

pub use live::{NgFollower, NgWriter};
pub use reader::{Reader, Record};
pub use writer::{Resolution, Writer};

/// The longest record that capture programs write. A greater length is taken for damage.
pub const LONGEST_RECORD: usize = 262_144;

const ETHERNET: u16 = 1;
const MICROSECOND_MAGIC: u32 = 0xa1b2_c3d4;
const NANOSECOND_MAGIC: u32 = 0xa1b2_3c4d;
const SECOND: u64 = 1_000_000_000;

/// Why a capture cannot be read on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It has no bytes at all.
    #[error("the file is empty, without even a header")]
    Empty,
    /// It begins like a gzip, zstd or LZ4 file.
    #[error("the file is compressed; unpack it first")]
    Compressed,
    /// It begins with no known magic number.
    #[error("this is not a pcap or pcapng file")]
    NotACapture,
    /// Its major version is not the one that is specified.
    #[error("version {0} of the format is unknown")]
    Version(u16),
    /// Its packets are not Ethernet frames.
    #[error("link type {0} ({name}) is not Ethernet; capture on an Ethernet interface", name = link_name(*.0))]
    LinkType(u16),
    /// It ends in the middle of something.
    #[error("the file is cut short")]
    Cut,
    /// A record or block claims a length that it cannot have.
    #[error("a length of {0} bytes is impossible")]
    Length(usize),
    /// Its parts contradict each other.
    #[error("{0}")]
    Damaged(&'static str),
    /// Reading failed. After [`io::ErrorKind::WouldBlock`], the call can be repeated.
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn link_name(link_type: u16) -> &'static str {
    match link_type {
        0 | 108 => "BSD loopback",
        9 | 50 => "PPP",
        12 | 101 => "raw IP",
        105 | 127 => "IEEE 802.11",
        113 => "Linux cooked capture",
        228 => "raw IPv4",
        229 => "raw IPv6",
        276 => "Linux cooked capture v2",
        _ => "see tcpdump.org/linktypes.html",
    }
}
