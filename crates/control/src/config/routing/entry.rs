use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

/// A route as it was written. There are millions, so it is kept to 32 bytes and sorts as integers.
/// It is aligned as a `Route` is, which lets a list of those take over its memory.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub struct Entry {
    /// The address in halves. An IPv4 one is all in the first.
    high: u64,
    low: u64,
    length: u8,
    is_ipv6: bool,
    pub metric: u32,
    pub target: u32,
    pub file: u16,
    pub line: u32,
}

impl Entry {
    #[inline]
    pub fn new(prefix: IpNet, metric: u32, target: u32, file: u16, line: u32) -> Self {
        let (is_ipv6, high, low) = match prefix.addr() {
            IpAddr::V4(address) => (false, address.to_bits().into(), 0),
            IpAddr::V6(address) => (true, (address.to_bits() >> 64) as u64, address.to_bits() as u64),
        };
        Self { high, low, length: prefix.prefix_len(), is_ipv6, metric, target, file, line }
    }

    #[inline]
    pub fn prefix(&self) -> IpNet {
        let address: IpAddr = match self.is_ipv6 {
            false => Ipv4Addr::from_bits(self.high as u32).into(),
            true => Ipv6Addr::from_bits(u128::from(self.high) << 64 | u128::from(self.low)).into(),
        };
        IpNet::new_assert(address, self.length)
    }

    #[inline]
    pub fn has_prefix_of(&self, other: &Self) -> bool {
        let key = |entry: &Self| (entry.high, entry.low, entry.length, entry.is_ipv6);
        key(self) == key(other)
    }

    /// Sorts by family, address, length and metric, and then as they were written.
    pub fn sort(entries: &mut [Self]) {
        // One integer compares without a branch, and leaves few ties.
        let coarse = |entry: &Self| u128::from(entry.is_ipv6) << 64 | u128::from(entry.high);
        entries.sort_unstable_by_key(coarse);
        for ties in entries.chunk_by_mut(|a, b| coarse(a) == coarse(b)) {
            ties.sort_unstable_by_key(|entry| {
                (entry.low, entry.length, entry.metric, entry.file, entry.line)
            });
        }
    }
}
