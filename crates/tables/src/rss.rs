//! Receive-side scaling: the Toeplitz hash of a flow, the same in both directions.
//!
//! The key repeats every 16 bits, so a bit of the input counts the same in any 16-bit word. The
//! words can then be folded into one first, and the two ends may swap places.

use penstock_packet::flow::Flow;

/// What the key repeats.
const KEY: u16 = 0x6d5a;
/// The hash of each value of the folded word's high byte, and of its low byte. The hash too
/// repeats after 16 bits.
const BYTE_HASHES: [[u16; 256]; 2] = [byte_hashes(0), byte_hashes(8)];
/// The entries in an indirection table, as in many NICs.
const ENTRIES: usize = 512;

const fn byte_hashes(first_bit: u32) -> [u16; 256] {
    let (mut hashes, mut byte) = ([0; 256], 1usize);
    while byte < 256 {
        let lowest = KEY.rotate_left(first_bit + 7 - byte.trailing_zeros());
        hashes[byte] = hashes[byte & (byte - 1)] ^ lowest;
        byte += 1;
    }
    hashes
}

/// The low half of what a NIC with the same key makes of the flow's addresses and any ports.
#[inline(always)]
pub fn hash(flow: &Flow) -> u16 {
    let addresses = flow.source ^ flow.destination;
    let folded = (addresses >> 64) as u64 ^ addresses as u64;
    let folded = (folded >> 32) as u32 ^ folded as u32;
    let [from, to] = flow.ports.unwrap_or_default();
    let [high, low] = ((folded >> 16) as u16 ^ folded as u16 ^ from ^ to).to_be_bytes();
    BYTE_HASHES[0][usize::from(high)] ^ BYTE_HASHES[1][usize::from(low)]
}

/// Chooses among queues by the low bits of a hash, as a NIC does.
#[derive(Clone)]
pub struct Indirection([u16; ENTRIES]);

impl Indirection {
    /// Deals the entries to `queues` queues in turn. There must be one.
    pub fn new(queues: usize) -> Self {
        Self(std::array::from_fn(|entry| (entry % queues) as u16))
    }

    /// The queue of `flow`.
    #[inline(always)]
    pub fn queue(&self, flow: &Flow) -> u16 {
        self.0[usize::from(hash(flow)) % ENTRIES]
    }
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, SocketAddr};

    use super::*;

    /// The definition: for each set bit of the input, add the 32 bits of the key from that place on.
    fn toeplitz(key: &[u8], flow: &Flow) -> u32 {
        let address =
            |address: u128| address.to_be_bytes().into_iter().skip(if flow.is_ipv6 { 0 } else { 12 });
        let ports = flow.ports.into_iter().flatten().flat_map(u16::to_be_bytes);
        let input: Vec<u8> = address(flow.source).chain(address(flow.destination)).chain(ports).collect();
        let bit = |bytes: &[u8], at: usize| u32::from(bytes[at / 8] >> (7 - at % 8) & 1);
        let window = |first: usize| (first..first + 32).fold(0, |window, at| window << 1 | bit(key, at));
        (0..input.len() * 8).filter(|&at| bit(&input, at) == 1).fold(0, |hash, at| hash ^ window(at))
    }

    fn flow(from: &str, to: &str) -> Flow {
        let [from, to] = [from, to].map(|end| end.parse::<SocketAddr>().unwrap());
        let [source, destination] = [from, to].map(|end| match end.ip() {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        });
        Flow {
            source,
            destination,
            ports: Some([from.port(), to.port()]),
            protocol: 6,
            is_ipv6: from.is_ipv6(),
        }
    }

    /// From Microsoft's "Verifying the RSS Hash Calculation".
    #[test]
    fn the_definition_gives_the_published_hashes() {
        let key: [u64; 5] = [
            0x6d5a56da255b0ec2,
            0x4167253d43a38fb0,
            0xd0ca2bcbae7b30b4,
            0x77cb2da38030f20c,
            0x6a42b73bbeac01fa,
        ];
        let key = key.map(u64::to_be_bytes).concat();
        for (from, to, without_ports, with_ports) in [
            ("66.9.149.187:2794", "161.142.100.80:1766", 0x323e8fc2, 0x51ccc178),
            ("199.92.111.2:14230", "65.69.140.83:4739", 0xd718262a, 0xc626b0ea),
            ("24.19.198.95:12898", "12.22.207.184:38024", 0xd2d0a5de, 0x5c2b394a),
            ("38.27.205.30:48228", "209.142.163.6:2217", 0x82989176, 0xafc7327f),
            ("153.39.163.191:44251", "202.188.127.2:1303", 0x5d1809c5, 0x10e828a2),
            ("[3ffe:2501:200:1fff::7]:2794", "[3ffe:2501:200:3::1]:1766", 0x2cc18cd5, 0x40207d3d),
            ("[3ffe:501:8::260:97ff:fe40:efab]:14230", "[ff02::1]:4739", 0x0f0c461c, 0xdde51bbf),
        ] {
            assert_eq!(toeplitz(&key, &flow(from, to)), with_ports);
            assert_eq!(toeplitz(&key, &Flow { ports: None, ..flow(from, to) }), without_ports);
        }
    }

    #[test]
    fn folding_equals_the_definition_in_both_directions() {
        let (key, mut random) = (KEY.to_be_bytes().repeat(20), fastrand::Rng::with_seed(1));
        for _ in 0..2000 {
            let is_ipv6 = random.bool();
            let [source, destination] = [(); 2].map(|()| random.u128(..) >> if is_ipv6 { 0 } else { 96 });
            let ports = random.bool().then(|| [random.u16(..), random.u16(..)]);
            let there = Flow { source, destination, ports, protocol: 17, is_ipv6 };
            let back =
                Flow { source: destination, destination: source, ports: ports.map(|[a, b]| [b, a]), ..there };
            assert_eq!(u32::from(hash(&there)) * 0x1_0001, toeplitz(&key, &there));
            assert_eq!(hash(&back), hash(&there));
        }
    }

    #[test]
    fn a_clients_connections_are_spread_evenly() {
        for queues in [2, 3, 8, 24] {
            let (indirection, mut counts) = (Indirection::new(queues), vec![0usize; queues]);
            for port in 32_768..61_000 {
                counts[usize::from(indirection.queue(&flow(&format!("10.0.0.1:{port}"), "10.0.1.1:443")))] +=
                    1;
            }
            let even = (61_000 - 32_768) / queues;
            assert!(counts.iter().all(|count| count.abs_diff(even) < even / 10), "{counts:?}");
        }
    }
}
