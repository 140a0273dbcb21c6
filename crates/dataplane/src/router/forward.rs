//! The stage that looks up a batch of one family, and rewrites it for the next hop.

use std::{marker::PhantomData, net::IpAddr, sync::Arc};

use penstock_packet::{be16, ethernet, field, ipv4, ipv6};
use penstock_runtime::{BATCH, Packet, Pool, Time, WINDOW, publish::Reader};
use penstock_tables::prefix::{Address, PrefixLookup};

use super::{
    Router,
    next_hops::{self, Action, Rewrite, Slot},
    one_pass::OnePass,
    slow::SlowPath,
};
use crate::{
    Settings,
    graph::VrfEdges,
    marks::{CARRIED, DIRECTED, UNUSUAL},
    offload,
    stage::{Edge, Scope, Stage},
};

const IP: usize = ethernet::HEADER_LEN;

/// What differs between IPv4 and IPv6 on the fast path. Offsets are within the frame.
pub trait Family: 'static {
    type Address: Address + Into<IpAddr>;
    const DESTINATION_AT: usize;
    const PAYLOAD_AT: usize;

    fn table(router: &Router) -> &PrefixLookup<Self::Address>;
    fn address(bytes: &[u8]) -> Option<&Self::Address>;
    /// Counts the hop, or leaves the frame alone for the slow path.
    fn count_hop(frame: &mut [u8; WINDOW]) -> Option<()>;
}

pub struct Ipv4;
pub struct Ipv6;

impl Family for Ipv4 {
    type Address = [u8; 4];
    const DESTINATION_AT: usize = IP + 16;
    const PAYLOAD_AT: usize = IP + ipv4::HEADER_LEN;

    fn table(router: &Router) -> &PrefixLookup<[u8; 4]> {
        &router.ipv4
    }

    #[inline(always)]
    fn address(bytes: &[u8]) -> Option<&[u8; 4]> {
        bytes.first_chunk()
    }

    /// One addition lowers the TTL and raises the checksum to match (RFC 1624). The two checksums
    /// in 65,536 that would wrap go the slow way.
    #[inline(always)]
    fn count_hop(frame: &mut [u8; WINDOW]) -> Option<()> {
        let word = u32::from_le_bytes(field(frame, IP + 8));
        let changed = word.checked_add(0x2_0000)? - 0x1_0000 - 1;
        (word as u8 > 1).then(|| frame[IP + 8..IP + 12].copy_from_slice(&changed.to_le_bytes()))
    }
}

impl Family for Ipv6 {
    type Address = [u8; 16];
    const DESTINATION_AT: usize = IP + 24;
    const PAYLOAD_AT: usize = IP + ipv6::HEADER_LEN;

    fn table(router: &Router) -> &PrefixLookup<[u8; 16]> {
        &router.ipv6
    }

    #[inline(always)]
    fn address(bytes: &[u8]) -> Option<&[u8; 16]> {
        bytes.first_chunk()
    }

    #[inline(always)]
    fn count_hop(frame: &mut [u8; WINDOW]) -> Option<()> {
        (frame[IP + 7] > 1).then(|| frame[IP + 7] -= 1)
    }
}

#[inline(always)]
pub fn destination<F: Family>(packet: &Packet) -> &F::Address {
    F::address(&packet.window()[F::DESTINATION_AT..]).expect("within the window")
}

/// Rewrites `packet`, unless it needs more.
#[inline(always)]
pub fn rewrite_one<F: Family>(rewrite: Rewrite, packet: &mut Packet) -> Option<Edge> {
    if packet.len() > IP + usize::from(rewrite.mtu()) || packet.marks & !CARRIED != 0 {
        return None;
    }
    let frame = packet.window_mut();
    F::count_hop(frame)?;
    rewrite.address(frame);
    Some(rewrite.edge())
}

/// Rewrites packets for their `hops`, up to the first that needs more. Says how many.
#[inline(always)]
fn rewrite<F: Family>(rewrites: &[Slot], packets: &mut [Packet], hops: &[u32], edges: &mut [Edge]) -> usize {
    let count = packets.len().min(hops.len()).min(edges.len());
    for n in 0..count {
        let Some(edge) = rewrite_one::<F>(next_hops::load(&rewrites[hops[n] as usize]), &mut packets[n])
        else {
            return n;
        };
        edges[n] = edge;
    }
    count
}

/// Rewrites a packet that is ordinary but for its offload, so that a large segment is not copied.
#[inline(never)]
fn rewrite_offloaded<F: Family>(rewrite: Rewrite, packet: &mut Packet, pool: &Pool) -> Option<Edge> {
    let is_ordinary = packet.marks & !CARRIED == Packet::OFFLOADED
        && usize::from(pool.offload(packet)?.checksum_start) >= F::PAYLOAD_AT
        && offload::wire_len(pool, packet) <= IP + usize::from(rewrite.mtu());
    let frame = is_ordinary.then(|| packet.window_mut())?;
    F::count_hop(frame)?;
    rewrite.address(frame);
    Some(rewrite.edge())
}

pub struct Forward<F> {
    router: Arc<Router>,
    slow: SlowPath,
    hops: [u32; BATCH],
    one_pass: OnePass,
    /// The next hop of the router's own addresses, and the stage that sees their packets first.
    tunnels: Option<(u32, Edge)>,
    /// Where each SID's packets go on.
    sid_exits: Vec<Edge>,
    family: PhantomData<fn(F)>,
}

impl<F: Family> Forward<F> {
    pub fn new(router: Arc<Router>, edges: VrfEdges, sid_exits: Vec<Edge>, first_id: u32) -> Self {
        let slow = SlowPath::new(&router, F::Address::BITS == 128, edges.forward, first_id);
        let tunnels = router.tunnels_hop.zip(edges.tunnels);
        Self {
            router,
            slow,
            hops: [0; BATCH],
            one_pass: OnePass::default(),
            tunnels,
            sid_exits,
            family: PhantomData,
        }
    }

    /// Handles the packets that [`OnePass`] has left.
    #[inline(never)]
    fn finish_one_pass(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        for n in 0..self.one_pass.left.len() {
            let at = usize::from(self.one_pass.left[n]);
            let hop = F::table(&self.router).get(scope.reader, *destination::<F>(&packets[at]));
            let hop = self.router.next_hops.for_flow(hop, &packets[at].head()[IP..]);
            let offer = |tunnels| offer_to_tunnels(tunnels, &packets[at..=at], &[hop], &mut edges[at..]);
            if self.tunnels.map_or(0, offer) == 0 {
                edges[at] = self.make_exception(at, &mut packets[at], hop, scope);
            }
        }
    }

    /// Handles a packet that needs more than a rewrite for its `hop`.
    #[inline(never)]
    fn make_exception(&mut self, position: usize, packet: &mut Packet, hop: u32, scope: &mut Scope) -> Edge {
        let (router, directed) = (&*self.router, self.router.directed_hop(packet));
        let hop = directed.unwrap_or(hop);
        packet.marks &= !DIRECTED;
        let done = match router.next_hops.action(hop) {
            Action::Sid(place) => self
                .sid_exits
                .get(place as usize)
                .and_then(|&exit| router.serve_sid(place as usize, packet, exit, scope)),
            _ => {
                let rewrite = next_hops::load(&router.next_hops.rewrites[hop as usize]);
                rewrite_one::<F>(rewrite, packet)
                    .or_else(|| rewrite_offloaded::<F>(rewrite, packet, scope.context.buffers.pool()))
            }
        };
        done.unwrap_or_else(|| self.slow.route(router, position, packet, (hop, directed.is_some()), scope))
    }
}

/// Sends to the stage for tunnels those of `packets` that may be theirs, up to the first that is not. Says how many.
#[inline(always)]
fn offer_to_tunnels((own, edge): (u32, Edge), packets: &[Packet], hops: &[u32], edges: &mut [Edge]) -> usize {
    let may_be_theirs =
        |&(packet, &hop): &(&Packet, &u32)| hop == own && packet.marks & (UNUSUAL | DIRECTED) == 0;
    let count = packets.iter().zip(hops).take_while(may_be_theirs).count();
    edges[..count].fill(edge);
    count
}

impl<F: Family> Stage for Forward<F> {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        let count = packets.len().min(edges.len()).min(BATCH);
        scope.isa.run(
            #[inline(always)]
            |isa| {
                let (packets, edges) = (&mut packets[..count], &mut edges[..count]);
                let Self { router, hops, one_pass, .. } = self;
                let (table, rewrites) = (F::table(router), &router.next_hops.rewrites);
                if F::Address::BITS == 32
                    && one_pass.has_rested()
                    && (table.direct().is_some_and(
                        #[inline(always)]
                        |direct| one_pass.run::<F>(direct, rewrites, packets, edges),
                    ) || one_pass.run::<F>(table.dense_hosts(scope.reader), rewrites, packets, edges))
                {
                    return self.finish_one_pass(packets, edges, scope);
                }
                table.get_batch(scope.reader, isa, packets, destination::<F>, hops);
                if router.next_hops.has_groups() {
                    for (hop, packet) in hops.iter_mut().zip(&*packets) {
                        *hop = router.next_hops.for_flow(*hop, &packet.head()[IP..]);
                    }
                }
                let mut done = 0;
                loop {
                    let (rewrites, hops) = (&self.router.next_hops.rewrites, &self.hops);
                    done += rewrite::<F>(rewrites, &mut packets[done..], &hops[done..], &mut edges[done..]);
                    let offer = |tunnels| {
                        offer_to_tunnels(tunnels, &packets[done..], &hops[done..], &mut edges[done..])
                    };
                    if let offered @ 1.. = self.tunnels.map_or(0, offer) {
                        done += offered;
                        continue;
                    }
                    let Some(packet) = packets.get_mut(done) else { break };
                    edges[done] = self.make_exception(done, packet, hops[done], scope);
                    done += 1;
                }
            },
        );
        self.slow.see_to_waiting(&self.router, scope);
    }

    fn on_timer(&mut self, scope: &mut Scope) -> Option<Time> {
        self.slow.on_timer(&self.router, scope)
    }

    fn retire(&mut self, scope: &mut Scope) {
        self.slow.retire(&self.router, scope);
    }

    fn explain(&self, packet: &Packet, reader: &Reader, settings: &Settings) -> Option<String> {
        if be16(packet.window(), 12) == ethernet::ether_type::ARP {
            return None;
        }
        let (to, directed) = ((*destination::<F>(packet)).into(), self.router.directed_hop(packet));
        self.router.explain(&packet.head()[IP..], to, directed, reader, settings)
    }
}
