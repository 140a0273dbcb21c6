use std::net::IpAddr;

use penstock_packet::{
    checksum::Sum,
    ethernet::{self, ether_type},
    ipv4, ipv6, protocol, set_be16, udp,
};
use penstock_ports::Outgoing;

use crate::{
    Endpoint,
    stamp::{Stamp, Stamps},
};

pub(crate) const UDP_PORT: u16 = 1024;
const IP_AT: usize = ethernet::HEADER_LEN;
const UDP_AT_IN_IPV4: usize = IP_AT + ipv4::HEADER_LEN;
const UDP_AT_IN_IPV6: usize = IP_AT + ipv6::HEADER_LEN;

/// A round of a port's sizes, each with what all frames of that size have in common.
pub(crate) struct Templates {
    is_ipv6: bool,
    /// Zero in the checksums, and the parts of the stamp and the IP addresses that vary.
    heads: Vec<Outgoing>,
    /// What each adds to the checksums, so that a frame need add only what it changes.
    ip_sums: Vec<u32>,
    udp_sums: Vec<u32>,
}

impl Templates {
    pub const MOST_AT_ONCE: usize = 64;

    /// Each bears the trial and port of `stamp`. If destinations are listed, all of their bytes vary.
    pub fn new(near: Endpoint, far: Endpoint, is_listed: bool, stamp: Stamp, lengths: &[u16]) -> Self {
        let template = |&len: &u16| template(near, far, is_listed, stamp, len);
        let (heads, ip_sums, udp_sums) = lengths.iter().map(template).collect();
        Self { is_ipv6: near.ip.is_ipv6(), heads, ip_sums, udp_sums }
    }

    pub fn len(&self) -> usize {
        self.heads.len()
    }

    /// Makes `heads` frames of `flows` from the templates at `first` on. `addresses` gives the last
    /// 32 bits of a flow's source and destination, and `prefixes`, unless empty, the rest of the latter.
    ///
    /// The fields are worked out apart from the frames, so that the compiler does eight at a time.
    #[inline(always)]
    pub fn write(
        &self,
        first: usize,
        heads: &mut [Outgoing],
        flows: &[u32],
        addresses: impl Fn(u32) -> [u32; 2],
        prefixes: &[[u8; 12]],
        mut stamps: Stamps,
    ) {
        let ([mut ends, mut marks], mut sums) =
            ([[[0u32; 2]; Self::MOST_AT_ONCE]; 2], [0u32; Self::MOST_AT_ONCE]);
        for (sum, prefix) in sums.iter_mut().zip(prefixes) {
            *sum = prefix.as_chunks().0.iter().map(|word| halves(u32::from_be_bytes(*word))).sum();
        }
        let given = flows.iter().zip(&self.ip_sums[first..]).zip(&self.udp_sums[first..]);
        for (((&flow, ip_sum), udp_sum), ((ends, marks), sums)) in
            given.zip(ends.iter_mut().zip(&mut marks).zip(&mut sums))
        {
            let ([source, destination], [_, sequence, due]) = (addresses(flow), stamps.stamp().words());
            let of_ends = halves(source) + halves(destination);
            let ip_sum = halves(halves(ip_sum + of_ends)) ^ 0xffff;
            let udp_sum = halves(halves(udp_sum + *sums + of_ends + halves(sequence) + halves(due)));
            // Zero would mean that there is no checksum.
            let udp_sum = if udp_sum == 0xffff { udp_sum } else { udp_sum ^ 0xffff };
            (*ends, *marks) = ([source.to_be(), destination.to_be()], [sequence.to_be(), due.to_be()]);
            *sums = (ip_sum << 16 | udp_sum).to_be();
            stamps.skip(1);
        }
        heads.copy_from_slice(&self.heads[first..][..heads.len()]);
        for (((Outgoing { bytes: frame, .. }, ends), marks), sums) in
            heads.iter_mut().zip(&ends).zip(&marks).zip(&sums)
        {
            let ([ends, marks], sums): ([[u8; 8]; 2], _) =
                (bytemuck::cast([*ends, *marks]), sums.to_ne_bytes());
            let mut put = |at: usize, bytes: &[u8]| frame[at..at + bytes.len()].copy_from_slice(bytes);
            if self.is_ipv6 {
                put(IP_AT + 20, &ends[..4]);
                put(IP_AT + 36, &ends[4..]);
                put(UDP_AT_IN_IPV6 + 6, &sums[2..]);
                put(UDP_AT_IN_IPV6 + udp::HEADER_LEN + 4, &marks);
            } else {
                put(IP_AT + 10, &sums[..2]);
                put(IP_AT + 12, &ends);
                put(UDP_AT_IN_IPV4 + 6, &sums[2..]);
                put(UDP_AT_IN_IPV4 + udp::HEADER_LEN + 4, &marks);
            }
        }
        for (head, prefix) in heads.iter_mut().zip(prefixes) {
            head.bytes[IP_AT + 24..][..prefix.len()].copy_from_slice(prefix);
        }
    }
}

/// A word's part in a checksum. Twice over, it folds a sum of such parts into 16 bits.
#[inline(always)]
fn halves(word: u32) -> u32 {
    (word >> 16) + (word & 0xffff)
}

/// The head of a frame of `len` bytes, and its parts in the IPv4 and the UDP checksum.
fn template(near: Endpoint, far: Endpoint, is_listed: bool, stamp: Stamp, len: u16) -> (Outgoing, u32, u32) {
    let udp_len = len - if near.ip.is_ipv6() { UDP_AT_IN_IPV6 } else { UDP_AT_IN_IPV4 } as u16;
    let (ether_type, ip, addresses_at) = match (near.ip, far.ip) {
        (IpAddr::V6(source), IpAddr::V6(destination)) => {
            let destination = if is_listed { 0 } else { destination.to_bits() };
            let [source, destination] = [source.to_bits(), destination].map(|ip| (ip >> 32 << 32).into());
            let header = ipv6::Header::new(source, destination, protocol::UDP).to_bytes(udp_len.into());
            (ether_type::IPV6, header.to_vec(), 8)
        }
        _ => {
            let mut header = ipv4::Header::new(0.into(), 0.into(), protocol::UDP).to_bytes(udp_len.into());
            set_be16(&mut header, 10, 0);
            (ether_type::IPV4, header.to_vec(), 12)
        }
    };
    let link =
        ethernet::Header { destination: near.next_hop.unwrap_or(far.mac), source: near.mac, ether_type };
    let mut udp = [UDP_PORT, UDP_PORT, udp_len, 0].map(u16::to_be_bytes).concat();
    udp.extend(stamp.words()[0].to_be_bytes());
    let pseudo_header =
        Sum::default().bytes(&ip[addresses_at..]).bytes(&[0, protocol::UDP]).bytes(&udp_len.to_be_bytes());
    let head = Outgoing::of(&[&link.to_bytes()[..], &ip, &udp].concat(), len.into());
    let part = |sum: Sum| u32::from(!sum.finish());
    (head, part(Sum::default().bytes(&ip)), part(pseudo_header.bytes(&udp)))
}
