//! What a driver and the device have agreed on: virtio 1.2, sections 5.1.3 and 6.

use penstock_runtime::{Offload, Segment, SegmentKind};

const GIVES_CHECKSUMS: u64 = 1 << 0;
const TAKES_CHECKSUMS: u64 = 1 << 1;
const TAKES_TCP4: u64 = 1 << 7;
const TAKES_TCP6: u64 = 1 << 8;
const TAKES_ECN: u64 = 1 << 9;
/// Large TCP segments over IPv4, over IPv6, and with ECN.
const GIVES_TCP: u64 = 0b111 << 11;
const MERGEABLE_BUFFERS: u64 = 1 << 15;
const MULTIQUEUE: u64 = 1 << 22;
const ANY_LAYOUT: u64 = 1 << 27;
const INDIRECT: u64 = 1 << 28;
/// vhost-user's own: there are protocol features, and rings start disabled.
const PROTOCOL: u64 = 1 << 30;
const VERSION_1: u64 = 1 << 32;
const IN_ORDER: u64 = 1 << 35;

const OFFLOADS: u64 = GIVES_CHECKSUMS | GIVES_TCP | TAKES_CHECKSUMS | TAKES_TCP4 | TAKES_TCP6 | TAKES_ECN;
pub const OFFERED: u64 =
    OFFLOADS | MERGEABLE_BUFFERS | MULTIQUEUE | ANY_LAYOUT | INDIRECT | PROTOCOL | VERSION_1 | IN_ORDER;

/// Other bits that were not offered can be ignored, as front ends pass on some that they provide
/// themselves. These change what the memory means.
const REFUSED: [(u32, &str); 5] = [
    (26, "dirty page logging"),
    (29, "event indexes"),
    (33, "an IOMMU"),
    (34, "packed rings"),
    (57, "hash reports"),
];

/// The header before each frame, with its count of merged buffers.
pub const LONGEST_HEADER: usize = 12;

#[derive(Clone, Copy, Default)]
pub struct Features(u64);

impl Features {
    pub fn accept(bits: u64) -> Result<Self, String> {
        match REFUSED.iter().find(|(bit, _)| bits >> bit & 1 == 1) {
            Some((_, name)) => Err(format!("the front end wants {name}, which the port did not offer")),
            None => Ok(Self(bits & OFFERED)),
        }
    }

    #[inline(always)]
    fn has(self, bits: u64) -> bool {
        self.0 & bits == bits
    }

    #[inline(always)]
    pub fn merges_buffers(self) -> bool {
        self.has(MERGEABLE_BUFFERS)
    }

    #[inline(always)]
    pub fn is_in_order(self) -> bool {
        self.has(IN_ORDER)
    }

    /// Whether the headers that the driver sends mean anything.
    #[inline(always)]
    pub fn gives_offloads(self) -> bool {
        self.has(GIVES_CHECKSUMS)
    }

    /// Whether the driver takes the usual offloads, though perhaps not all.
    pub fn takes_offloads(self) -> bool {
        self.has(TAKES_CHECKSUMS | TAKES_TCP4 | TAKES_TCP6)
    }

    pub fn takes(self, offload: Offload) -> bool {
        let takes_segment = |Segment { kind, has_ecn, .. }| match kind {
            _ if has_ecn && !self.has(TAKES_ECN) => false,
            SegmentKind::Tcp4 => self.has(TAKES_TCP4),
            SegmentKind::Tcp6 => self.has(TAKES_TCP6),
            SegmentKind::Udp => false,
        };
        self.has(TAKES_CHECKSUMS) && offload.segment.is_none_or(takes_segment)
    }

    pub fn enables_rings_by_message(self) -> bool {
        self.has(PROTOCOL)
    }

    #[inline(always)]
    pub fn header_len(self) -> usize {
        if self.has(VERSION_1) || self.merges_buffers() { LONGEST_HEADER } else { LONGEST_HEADER - 2 }
    }
}
