//! The stage that looks up a batch of one family, and rewrites it for the next hop.

use std::{sync::Arc, time::Duration};

use penstock_packet::{be16, ethernet, field, set_be16};
use penstock_runtime::{BATCH, Packet, Time, WINDOW};
use penstock_tables::prefix::{Address, PrefixLookup};

use super::{Router, slow::SlowPath};
use crate::stage::{Edge, Scope, Stage};

const IP: usize = ethernet::HEADER_LEN;

/// What differs between IPv4 and IPv6 on the fast path. Offsets are within the frame.
pub trait Family: 'static {
    type Address: Address + Send;
    const TTL_AT: usize;

    fn table(router: &Router) -> &PrefixLookup<Self::Address>;
    fn destination(frame: &[u8; WINDOW]) -> Self::Address;
    fn decrement_ttl(frame: &mut [u8; WINDOW]);
}

pub struct Ipv4;
pub struct Ipv6;

impl Family for Ipv4 {
    type Address = [u8; 4];
    const TTL_AT: usize = IP + 8;

    fn table(router: &Router) -> &PrefixLookup<[u8; 4]> {
        &router.ipv4
    }

    #[inline(always)]
    fn destination(frame: &[u8; WINDOW]) -> [u8; 4] {
        field(frame, IP + 16)
    }

    /// Gives the very checksum that recomputing would, zero included (RFC 1624).
    #[inline(always)]
    fn decrement_ttl(frame: &mut [u8; WINDOW]) {
        frame[Self::TTL_AT] = frame[Self::TTL_AT].wrapping_sub(1);
        let sum = u32::from(be16(frame, IP + 10)) + 0x100;
        set_be16(frame, IP + 10, (sum + u32::from(sum >= 0xffff)) as u16);
    }
}

impl Family for Ipv6 {
    type Address = [u8; 16];
    const TTL_AT: usize = IP + 7;

    fn table(router: &Router) -> &PrefixLookup<[u8; 16]> {
        &router.ipv6
    }

    #[inline(always)]
    fn destination(frame: &[u8; WINDOW]) -> [u8; 16] {
        field(frame, IP + 24)
    }

    #[inline(always)]
    fn decrement_ttl(frame: &mut [u8; WINDOW]) {
        frame[Self::TTL_AT] = frame[Self::TTL_AT].wrapping_sub(1);
    }
}

pub struct Forward<F: Family> {
    router: Arc<Router>,
    slow: SlowPath,
    destinations: [F::Address; BATCH],
    hops: [u32; BATCH],
}

impl<F: Family> Forward<F> {
    pub fn new(router: Arc<Router>) -> Self {
        Self {
            slow: SlowPath::new(&router),
            router,
            destinations: [F::Address::default(); BATCH],
            hops: [0; BATCH],
        }
    }
}

impl<F: Family> Stage for Forward<F> {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        let Self { router, slow, destinations, hops } = self;
        scope.isa.run(
            #[inline(always)]
            |isa| {
                for (destination, packet) in destinations.iter_mut().zip(&*packets) {
                    *destination = F::destination(packet.window());
                }
                F::table(router).get_batch(scope.reader, isa, packets.len(), destinations, hops);
                if router.next_hops.has_groups {
                    for (hop, packet) in hops.iter_mut().zip(&*packets) {
                        *hop = router.next_hops.for_flow(*hop, &packet.head()[IP..]);
                    }
                }
                let rewrites = &router.next_hops.rewrites[..];
                for (n, ((packet, edge), &hop)) in packets.iter_mut().zip(edges).zip(&*hops).enumerate() {
                    let rewrite = &rewrites[hop as usize];
                    let fits = packet.len() <= IP + usize::from(rewrite.mtu);
                    *edge = if fits && packet.marks == 0 && packet.window()[F::TTL_AT] > 1 {
                        F::decrement_ttl(packet.window_mut());
                        packet.window_mut()[..12].copy_from_slice(&rewrite.macs);
                        rewrite.edge
                    } else {
                        slow.route(router, n, packet, hop, scope)
                    };
                }
            },
        );
    }

    fn on_timer(&mut self, scope: &mut Scope) -> Option<Time> {
        self.slow.expire_fragments(&self.router, scope);
        Some(scope.context.now + Duration::from_secs(1)).filter(|&next| next > scope.context.now)
    }
}
