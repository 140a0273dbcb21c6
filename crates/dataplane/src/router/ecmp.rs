//! Spreading flows over several next hops by hash and threshold (RFC 2992).

use penstock_packet::{be16, field, ipv4, ipv6, protocol};

/// Next hops, each with the highest hash that it takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group(Box<[(u32, u32)]>);

impl Group {
    /// A group of next hops with their weights.
    pub fn new(members: &[(u32, u16)]) -> Self {
        let weight = |&(_, weight): &(u32, u16)| u64::from(weight.max(1));
        let (total, mut so_far) = (members.iter().map(weight).sum::<u64>(), 0);
        let with_threshold = |member: &(u32, u16)| {
            so_far += weight(member);
            (member.0, ((so_far << 32) / total - 1) as u32)
        };
        Self(members.iter().map(with_threshold).collect())
    }

    #[inline(always)]
    pub fn choose(&self, hash: u32) -> u32 {
        // Counting has no branch to mispredict.
        self.0[self.0.iter().filter(|(_, highest)| *highest < hash).count()].0
    }
}

/// Hashes the addresses, protocol, flow label and ports of a packet with a checked IP header.
/// Fragments leave out the ports, so that those of one datagram stay together.
#[inline(always)]
pub fn flow_hash(seed: u64, packet: &[u8]) -> u32 {
    // A zero-copy peer may have changed the header since, so no read here trusts its length.
    fn bytes<const N: usize>(packet: &[u8], at: usize) -> [u8; N] {
        packet.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }
    let (word, start) = (|at| u64::from_le_bytes(bytes(packet, at)), bytes::<10>(packet, 0));
    let mix = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    };
    let (hash, protocol, ports_at) = if start[0] >> 4 == 4 {
        let is_whole = be16(&start, 6) & (ipv4::MORE_FRAGMENTS | ipv4::OFFSET_MASK) == 0;
        (mix(seed, word(12)), start[9], is_whole.then_some(usize::from(start[0] & 0xf) * 4))
    } else {
        let label = u64::from(u32::from_be_bytes(field(&start, 0)) & 0xf_ffff);
        (
            [word(8), word(16), word(24), word(32), label].into_iter().fold(seed, mix),
            start[6],
            Some(ipv6::HEADER_LEN),
        )
    };
    let ports_at = ports_at.filter(|_| matches!(protocol, protocol::TCP | protocol::UDP | protocol::SCTP));
    let ports = ports_at.map_or(0, |at| u32::from_le_bytes(bytes(packet, at)));
    (mix(mix(hash, u64::from(ports) << 8 | u64::from(protocol)), seed) >> 32) as u32
}
