//! Spreading flows over several next hops by hash and threshold (RFC 2992).

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use penstock_packet::{be16, field, ipv4, ipv6, protocol};

/// A next hop, and the highest hash that it takes.
pub type Member = [AtomicU32; 2];

/// Makes `members` a group of next hops with their weights.
pub fn fill(members: &[Member], weighted: &[(u32, u16)]) {
    let weight = |&(_, weight): &(u32, u16)| u64::from(weight.max(1));
    let (total, mut so_far) = (weighted.iter().map(weight).sum::<u64>(), 0);
    for ([hop, highest], member) in members.iter().zip(weighted) {
        so_far += weight(member);
        hop.store(member.0, Relaxed);
        highest.store(((so_far << 32) / total - 1) as u32, Relaxed);
    }
}

/// The member for a flow. Only the flows of one that is not usable move, to those that are.
#[inline(always)]
pub fn choose(members: &[Member], hash: u32, is_usable: impl Fn(u32) -> bool) -> u32 {
    // Counting has no branch to mispredict.
    let passed = members.iter().filter(|[_, highest]| highest.load(Relaxed) < hash).count();
    let chosen = members[passed][0].load(Relaxed);
    if is_usable(chosen) { chosen } else { choose_again(members, hash, &is_usable).unwrap_or(chosen) }
}

#[inline(never)]
fn choose_again(members: &[Member], hash: u32, is_usable: &dyn Fn(u32) -> bool) -> Option<u32> {
    let shares = || {
        let share = |start: &mut u64, [hop, highest]: &Member| {
            let end = u64::from(highest.load(Relaxed)) + 1;
            Some((hop.load(Relaxed), end - std::mem::replace(start, end)))
        };
        members.iter().scan(0, share).filter(|&(hop, _)| is_usable(hop))
    };
    // The high bits chose the first member, so the low ones choose this.
    let mut point = (shares().map(|(_, share)| share).sum::<u64>() * u64::from(hash as u16)) >> 16;
    shares()
        .find(|(_, share)| point.checked_sub(*share).map(|rest| point = rest).is_none())
        .map(|(hop, _)| hop)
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
