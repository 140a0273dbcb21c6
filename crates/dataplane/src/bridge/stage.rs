use std::sync::Arc;

use penstock_packet::{ethernet, field};
use penstock_runtime::{BATCH, DropReason, Packet, Time, cpu::Isa, each_prefetched};
use penstock_tables::mac::{Key, Station};

use super::{Bridge, Member};
use crate::stage::{Edge, Scope, Stage};

/// The destination is on the port that the frame came from.
const FILTERED: DropReason = DropReason("bridge-filtered");
/// The source is a group address or zero.
const BAD_SOURCE: DropReason = DropReason("bridge-bad-source");
/// The destination is one of those that stop at the first bridge, as for LACP and LLDP.
const RESERVED: DropReason = DropReason("bridge-reserved-address");
const TOO_BIG: DropReason = DropReason("bridge-frame-too-big");

pub struct Switch {
    bridge: Arc<Bridge>,
    /// The place among the members of the port that each packet came from.
    arrivals: [u16; BATCH],
    sources: [Key; BATCH],
    destinations: [Key; BATCH],
    stations: [Station; BATCH],
}

impl Stage for Switch {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        scope.isa.run(
            #[inline(always)]
            |isa| {
                self.read_addresses(packets);
                let has_bad_source = self.learn(packets.len(), scope, isa);
                self.bridge.table.get_batch(
                    scope.reader,
                    isa,
                    packets.len(),
                    &self.destinations,
                    &mut self.stations,
                );
                self.choose_ports(packets, edges, has_bad_source, scope);
            },
        );
    }

    fn on_timer(&mut self, scope: &mut Scope) -> Option<Time> {
        let (now, period) = (scope.context.now, self.bridge.nanos_per_tick);
        let tick = now.0 / period;
        if self.bridge.table.age(tick) { (tick + 1).checked_mul(period).map(Time) } else { Some(now) }
    }
}

impl Switch {
    pub fn new(bridge: Arc<Bridge>) -> Self {
        let keys = [Key::default(); BATCH];
        Self {
            bridge,
            arrivals: [0; BATCH],
            sources: keys,
            destinations: keys,
            stations: [Station::default(); BATCH],
        }
    }

    #[inline(always)]
    fn read_addresses(&mut self, packets: &mut [Packet]) {
        let places = &self.bridge.places[..];
        each_prefetched(
            packets,
            #[inline(always)]
            |n, packet| {
                self.destinations[n] = Key::read(field(packet.window(), 0));
                self.sources[n] = Key::read(field(packet.window(), 6));
                self.arrivals[n] = places[usize::from(packet.port)];
            },
        );
    }

    /// Learns the sources that are new, moved or stale, and says whether any is no station's.
    #[inline(always)]
    fn learn(&mut self, count: usize, scope: &Scope, isa: Isa) -> bool {
        let table = &self.bridge.table;
        table.get_batch(scope.reader, isa, count, &self.sources, &mut self.stations);
        let fresh = table.fresh();
        let is_news = |n: &usize| self.stations[*n] != fresh.on(self.arrivals[*n]);
        if !(0..count.min(BATCH)).fold(false, |any, n| any | is_news(&n)) {
            return false;
        }
        table.learn((0..count).filter(is_news).map(|n| (self.sources[n], self.arrivals[n])));
        self.sources[..count].iter().any(|source| !source.is_station())
    }

    #[inline(always)]
    fn choose_ports(&self, packets: &[Packet], edges: &mut [Edge], has_bad_source: bool, scope: &mut Scope) {
        let (members, mut filtered) = (&self.bridge.members[..], 0);
        for (n, (packet, edge)) in packets.iter().zip(edges).take(BATCH).enumerate() {
            *edge = match self.stations[n].port() {
                Some(out) if !has_bad_source && packet.len() <= members[out].longest_frame as usize => {
                    let stays = out == usize::from(self.arrivals[n]);
                    filtered += u64::from(stays);
                    std::hint::select_unpredictable(stays, Edge::DISCARD, members[out].edge)
                }
                _ => self.choose_slowly(n, packet, scope),
            };
        }
        scope.context.drops.add(FILTERED, filtered);
    }

    /// Handles any frame. One whose destination is unknown or a group goes to every other port.
    #[cold]
    fn choose_slowly(&self, n: usize, packet: &Packet, scope: &mut Scope) -> Edge {
        if !self.sources[n].is_station() {
            return scope.drop(BAD_SOURCE);
        } else if let [0x01, 0x80, 0xc2, 0, 0, 0..=0xf] = field(packet.window(), 0) {
            return scope.drop(RESERVED);
        }
        let members = &self.bridge.members;
        let places = self.stations[n].port().map_or(0..members.len(), |out| out..out + 1);
        let mut others =
            places.filter(|&out| out != usize::from(self.arrivals[n])).map(|out| &members[out]).peekable();
        if others.peek().is_none() {
            return scope.drop(FILTERED);
        }
        let untagged_len = packet.len() + ethernet::HEADER_LEN - ethernet::tagged_header_len(packet.head());
        let mut fitting = others.filter(|member: &&Member| untagged_len <= member.longest_frame as usize);
        let Some(first) = fitting.next() else { return scope.drop(TOO_BIG) };
        for member in fitting {
            let copy = scope.context.buffers.duplicate(packet);
            scope.emit(n, member.edge, copy);
        }
        first.edge
    }
}
