//! The first stage for a routed port: is this a sound IP packet, sent to us?

use std::{net::IpAddr, sync::Arc};

use penstock_packet::{be16, ethernet, field, ipv4, ipv6};
use penstock_runtime::{Packet, WINDOW, each_prefetched};

use super::{Router, admit};
use crate::stage::{Edge, Scope, Stage};

const IP: usize = ethernet::HEADER_LEN;

pub struct Input {
    router: Arc<Router>,
    /// Each port's address, as the low bytes of a little-endian word.
    macs: Vec<u64>,
    suspects: Box<Suspects>,
    ipv4: Edge,
    ipv6: Edge,
}

/// Marks the addresses that need a closer look. Some that it marks turn out to be fine.
struct Suspects {
    first_octets: [bool; 256],
    /// By a hash of the last four bytes.
    sources: [bool; 4096],
}

impl Suspects {
    #[inline(always)]
    fn slot(tail: [u8; 4]) -> usize {
        (u32::from_be_bytes(tail).wrapping_mul(0x9e37_79b1) >> 20) as usize
    }
}

impl Input {
    pub fn new(router: Arc<Router>, ipv4: Edge, ipv6: Edge) -> Self {
        let first_octets = std::array::from_fn(|octet| matches!(octet, 0 | 127 | 169 | 224..));
        let mut suspects = Box::new(Suspects { first_octets, sources: [false; _] });
        for source in &router.false_sources {
            let tail = match source {
                IpAddr::V4(address) => address.octets(),
                IpAddr::V6(address) => field(&address.octets(), 12),
            };
            suspects.sources[Suspects::slot(tail)] = true;
        }
        let word = |mac: [u8; 6]| mac.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let macs = router.interfaces.iter().map(|interface| word(interface.mac.0)).collect();
        Self { router, macs, suspects, ipv4, ipv6 }
    }
}

impl Stage for Input {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        let (macs, suspects, ipv4, ipv6) = (&self.macs[..], &*self.suspects, self.ipv4, self.ipv6);
        scope.isa.run(
            #[inline(always)]
            |_| {
                each_prefetched(
                    packets,
                    #[inline(always)]
                    |n, packet| {
                        let frame = packet.window();
                        let is_for_us = u64::from_le_bytes(field(frame, 0)) & 0xffff_ffff_ffff
                            == macs[usize::from(packet.port)];
                        let (edge, len) = match frame[12..15] {
                            [0x08, 0x00, 0x45] if is_for_us => (ipv4, plain_ipv4_len(frame, suspects)),
                            [0x86, 0xdd, 0x60..=0x6f] if is_for_us => (ipv6, plain_ipv6_len(frame, suspects)),
                            _ => (Edge::DISCARD, None),
                        };
                        edges[n] = match len {
                            Some(len) if len == packet.len() => edge,
                            _ => self.look_closer(packet, edge, len, scope),
                        };
                    },
                );
            },
        );
    }
}

impl Input {
    /// `len` is what the frame should have, if it passed the quick checks for `edge`.
    #[cold]
    fn look_closer(&self, packet: &mut Packet, edge: Edge, len: Option<usize>, scope: &mut Scope) -> Edge {
        if let Some(len) = len.filter(|&len| len < packet.len()) {
            scope.context.buffers.truncate(packet, len);
            return edge;
        }
        match admit::admit(&self.router, packet, &mut scope.context.buffers) {
            Ok(IpAddr::V4(_)) => self.ipv4,
            Ok(IpAddr::V6(_)) => self.ipv6,
            Err(reason) => scope.drop(reason),
        }
    }
}

/// The length without padding of a frame whose IPv4 header has nothing unusual about it.
#[inline(always)]
fn plain_ipv4_len(frame: &[u8; WINDOW], suspects: &Suspects) -> Option<usize> {
    let word = |at| u64::from(u32::from_le_bytes(field(frame, IP + at)));
    // A one's complement sum is a sum modulo 0xffff, in either byte order.
    let is_intact = (word(0) + word(4) + word(8) + word(12) + word(16)) % 0xffff == 0;
    let is_suspect = suspects.first_octets[usize::from(frame[IP + 12])]
        | suspects.first_octets[usize::from(frame[IP + 16])]
        | suspects.sources[Suspects::slot(field(frame, IP + 12))];
    let len = usize::from(be16(frame, IP + 2));
    (is_intact && !is_suspect && len >= ipv4::HEADER_LEN).then_some(IP + len)
}

/// The same for IPv6, whose special addresses all start with 00, fe or ff.
#[inline(always)]
fn plain_ipv6_len(frame: &[u8; WINDOW], suspects: &Suspects) -> Option<usize> {
    let is_special = |first: u8| first.wrapping_add(2) <= 2;
    let is_suspect = is_special(frame[IP + 8])
        | is_special(frame[IP + 24])
        | suspects.sources[Suspects::slot(field(frame, IP + 20))];
    let len = usize::from(be16(frame, IP + 4));
    (!is_suspect && len > 0).then_some(IP + ipv6::HEADER_LEN + len)
}
