//! Routing in full, for admitted packets that the fast path left: plain code over a copy.

mod errors;
mod fragment;
mod local;
mod options;
mod reassembly;

use std::net::IpAddr;

use errors::{Complaint, TokenBucket};
use penstock_packet::{Mac, ethernet, field, ipv4, ipv6};
use penstock_runtime::{DropReason, Offload, Packet};
use reassembly::Reassembly;

use super::{
    Router,
    interface::is_link_local,
    next_hops::{Action, Rewrite},
    reasons::*,
};
use crate::{
    PortIndex, offload,
    stage::{Edge, Scope},
};

/// One worker's state for one family.
pub struct SlowPath {
    errors: TokenBucket,
    /// Apart, so that a scan which draws other errors cannot stop path MTU discovery.
    mtu_errors: TokenBucket,
    reassembly: Reassembly,
    next_id: u32,
    frame: Vec<u8>,
}

/// Where a packet came from.
#[derive(Clone, Copy)]
struct Arrival {
    port: PortIndex,
    mac: Mac,
}

/// A checked packet of either family.
#[derive(Clone, Copy)]
enum Ip<'a> {
    V4(ipv4::View<'a>),
    V6(ipv6::View<'a>),
}

impl<'a> Ip<'a> {
    fn new(bytes: &'a [u8]) -> Option<Self> {
        ipv4::View::new(bytes).map(Self::V4).ok().or_else(|| ipv6::View::new(bytes).map(Self::V6).ok())
    }

    fn bytes(self) -> &'a [u8] {
        match self {
            Self::V4(view) => view.bytes(),
            Self::V6(view) => view.bytes(),
        }
    }

    fn header_len(self) -> usize {
        match self {
            Self::V4(view) => view.header_len(),
            Self::V6(_) => ipv6::HEADER_LEN,
        }
    }

    fn source(self) -> IpAddr {
        match self {
            Self::V4(view) => view.source().into(),
            Self::V6(view) => view.source().into(),
        }
    }

    fn destination(self) -> IpAddr {
        match self {
            Self::V4(view) => view.destination().into(),
            Self::V6(view) => view.destination().into(),
        }
    }
}

/// Why a packet goes no further, and what its sender may be told.
struct Refusal(DropReason, Option<Complaint>);

impl From<DropReason> for Refusal {
    fn from(reason: DropReason) -> Self {
        Self(reason, None)
    }
}

/// The handling of one packet.
struct Case<'a, 'b> {
    router: &'a Router,
    state: &'a mut SlowPath,
    scope: &'a mut Scope<'b>,
    position: usize,
    arrival: Arrival,
}

impl SlowPath {
    pub fn new(router: &Router) -> Self {
        let [errors, mtu_errors] = [router.icmp_errors_per_second; 2].map(TokenBucket::new);
        Self { errors, mtu_errors, reassembly: Reassembly::default(), next_id: 0, frame: Vec::new() }
    }

    /// Handles the packet at `position` in its batch, whose destination looked up as `hop`.
    #[cold]
    #[inline(never)]
    pub fn route(
        &mut self,
        router: &Router,
        position: usize,
        packet: &mut Packet,
        hop: u32,
        scope: &mut Scope,
    ) -> Edge {
        let mut frame = std::mem::take(&mut self.frame);
        frame.clear();
        scope.context.buffers.pool().segments(packet).for_each(|segment| frame.extend_from_slice(segment));
        let is_sound = scope.context.buffers.pool().offload(packet).is_none_or(|offload| {
            // A checksum inside the IP header would change that after it had been checked.
            let header_len = Ip::new(&frame[ethernet::HEADER_LEN..]).map_or(0, Ip::header_len);
            usize::from(offload.checksum_start) >= ethernet::HEADER_LEN + header_len
                && offload::complete(&mut frame, offload).is_some()
        });
        let arrival = Arrival { port: packet.port.into(), mac: Mac(field(&frame, 6)) };
        let mut case = Case { router, state: self, scope, position, arrival };
        // Only a zero-copy peer that rewrites packets in flight makes the second check fail.
        let edge = match Ip::new(&frame[ethernet::HEADER_LEN..]) {
            Some(_) if !is_sound => case.scope.drop(Offload::BAD),
            Some(ip) => case.route(packet, ip, hop).unwrap_or_else(|refusal| case.refuse(ip, refusal)),
            None => case.scope.drop(TRUNCATED),
        };
        self.frame = frame;
        edge
    }

    /// Gives up on datagrams whose fragments are overdue, and tells their senders.
    pub fn expire_fragments(&mut self, router: &Router, scope: &mut Scope) {
        while let Some((arrival, first)) = self.reassembly.pop_expired(scope.context.now) {
            if let Some(ip) = Ip::new(&first) {
                Case { router, state: self, scope, position: 0, arrival }
                    .complain(ip, Complaint::ReassemblyTimeout);
            }
        }
    }
}

impl Case<'_, '_> {
    fn route(&mut self, packet: &mut Packet, ip: Ip, hop: u32) -> Result<Edge, Refusal> {
        let (next_hops, destination) = (&self.router.next_hops, ip.destination());
        let action = next_hops.action(hop);
        if *action == Action::Broadcast {
            return Err(NOT_UNICAST.into());
        } else if let Ip::V4(view) = ip {
            options::check(view.header())?;
        }
        if is_link_local(destination) {
            // The same address may be ours on one link and another station's on the next.
            let is_ours =
                self.router.interfaces[self.arrival.port].answers_to().any(|own| own == destination);
            return if is_ours { self.deliver(ip) } else { Err(LINK_LOCAL.into()) };
        } else if destination.is_multicast() || *action == Action::Local {
            return self.deliver(ip);
        } else if is_link_local(ip.source()) {
            return Err(Refusal(LINK_LOCAL, destination.is_ipv6().then_some(Complaint::BeyondScope)));
        }

        let (port, neighbor) = match *action {
            Action::Neighbor(port) => (port, Some(hop)),
            Action::OnLink(port) => (port, next_hops.neighbor(port, destination)),
            Action::Unresolved(port) => (port, None),
            Action::Blackhole => return Err(BLACKHOLE.into()),
            Action::Unreachable => return Err(Refusal(UNREACHABLE, Some(Complaint::UnreachableRoute))),
            Action::Prohibit => return Err(Refusal(PROHIBITED, Some(Complaint::Prohibited))),
            _ => return Err(Refusal(NO_ROUTE, Some(Complaint::NoRoute))),
        };
        let mtu = self.router.interfaces[port].mtu;
        let (ttl, may_fragment) = match ip {
            Ip::V4(view) => (view.ttl(), view.flags_and_offset() & ipv4::DONT_FRAGMENT == 0),
            Ip::V6(view) => (view.hop_limit(), false),
        };
        let wire_len = offload::wire_len(self.scope.context.buffers.pool(), packet);
        let fits = wire_len <= ethernet::HEADER_LEN + usize::from(mtu);
        if ttl <= 1 {
            return Err(Refusal(TTL_EXPIRED, Some(Complaint::TtlExpired)));
        } else if !fits && !may_fragment {
            return Err(Refusal(TOO_BIG, Some(Complaint::TooBig { mtu })));
        }
        let neighbor = neighbor.ok_or(Refusal(NO_NEIGHBOR, Some(Complaint::NoNeighbor)))?;
        let rewrite = next_hops.rewrites[neighbor as usize];

        packet.marks &= Packet::OFFLOADED;
        let (link, rest) = packet.head_mut().split_at_mut(ethernet::HEADER_LEN);
        link[..12].copy_from_slice(&rewrite.macs);
        let Ip::V4(view) = ip else {
            rest[7] = ttl - 1;
            return Ok(rewrite.edge);
        };
        let mut header = view.header().to_vec();
        header[8] = ttl - 1;
        self.record_in_options(&mut header, port, destination);
        rest[..header.len()].copy_from_slice(&header);
        if fits {
            return Ok(rewrite.edge);
        }
        let pieces = self.pieces_of(packet).unwrap_or_else(|| vec![[&header, view.payload()].concat()]);
        pieces.iter().try_for_each(|piece| self.send(rewrite, piece))?;
        Ok(self.scope.consume())
    }

    /// The IP packets that `packet` stands for, if it is a large segment.
    fn pieces_of(&self, packet: &Packet) -> Option<Vec<Vec<u8>>> {
        let (pool, mut scratch, mut pieces) = (self.scope.context.buffers.pool(), Vec::new(), Vec::new());
        let (offload, frame) = (pool.offload(packet)?, pool.contiguous(packet, &mut scratch));
        let (large, size) = offload::large(frame, offload)?;
        large
            .cut(frame, size, |headers, data| pieces.push([&headers[ethernet::HEADER_LEN..], data].concat()));
        Some(pieces)
    }

    /// Adds us to the route and timestamp options of a header that leaves by `port` towards `peer`.
    fn record_in_options(&self, header: &mut [u8], port: PortIndex, peer: IpAddr) {
        if header.len() > ipv4::HEADER_LEN
            && let Some(IpAddr::V4(own)) = self.source_for(port, peer)
        {
            options::record(header, own, self.scope.context.now, |address| self.is_ours(address.into()));
        }
        ipv4::set_checksum(header);
    }

    fn is_ours(&self, address: IpAddr) -> bool {
        self.router.interfaces.iter().any(|interface| interface.has_address(address))
    }

    fn refuse(&mut self, ip: Ip, Refusal(reason, complaint): Refusal) -> Edge {
        if let Some(complaint) = complaint {
            self.complain(ip, complaint);
        }
        self.scope.drop(reason)
    }

    /// The port and next hop for an answer to `ip`. A sender on the link that it came from needs
    /// no neighbour entry: its frame gave its address.
    fn way_back(&self, ip: Ip) -> Option<(PortIndex, Rewrite)> {
        let (next_hops, Arrival { port: came_by, mac }, to) =
            (&self.router.next_hops, self.arrival, ip.source());
        let hop = match is_link_local(to) || is_link_local(ip.destination()) {
            true => next_hops.on_link(came_by),
            false => next_hops.for_flow(self.router.look_up(self.scope.reader, to), ip.bytes()),
        };
        let (port, neighbor) = match *next_hops.action(hop) {
            Action::Neighbor(port) => (port, Some(hop)),
            Action::OnLink(port) => (port, next_hops.neighbor(port, to)),
            _ => return None,
        };
        let direct = (port == came_by && mac.is_station())
            .then(|| Rewrite::new(port, &self.router.interfaces[port], mac));
        Some((port, neighbor.map(|hop| next_hops.rewrites[hop as usize]).or(direct)?))
    }

    /// Our address towards `peer` on `port`. A port with none borrows another's.
    fn source_for(&self, port: PortIndex, peer: IpAddr) -> Option<IpAddr> {
        let interfaces = &self.router.interfaces;
        let borrowed =
            || interfaces.iter().filter_map(|other| other.address_for(peer)).find(|&own| !is_link_local(own));
        interfaces[port].address_for(peer).or_else(borrowed)
    }

    fn next_id(&mut self) -> u32 {
        self.state.next_id = self.state.next_id.wrapping_add(1);
        self.state.next_id
    }

    /// Sends `packet` as new frames, in fragments if it is over the MTU.
    fn send(&mut self, rewrite: Rewrite, packet: &[u8]) -> Result<(), DropReason> {
        let ip = Ip::new(packet).ok_or(BAD_LENGTH)?;
        let fragments = match ip {
            _ if packet.len() <= rewrite.mtu.into() => vec![packet.to_vec()],
            Ip::V4(view) => fragment::split_ipv4(view, rewrite.mtu.into()).ok_or(BAD_FRAGMENT)?,
            Ip::V6(view) => fragment::split_ipv6(view, rewrite.mtu.into(), self.next_id()),
        };
        let ether_type =
            if let Ip::V4(_) = ip { ethernet::ether_type::IPV4 } else { ethernet::ether_type::IPV6 };
        for fragment in fragments {
            let frame = self.scope.context.buffers.packet_from(&[
                &rewrite.macs,
                &ether_type.to_be_bytes(),
                &fragment,
            ]);
            self.scope.emit(self.position, rewrite.edge, frame);
        }
        Ok(())
    }
}
