//! A graph with no devices or threads, for the features' tests.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use penstock_packet::Mac;
use penstock_runtime::{Batch, Context, Offload, Pool, PoolPart, Time, cpu::Isa};

use crate::{
    PortIndex, PortSettings, Settings,
    features::Features,
    graph::{Exits, Graph},
    meters::Balance,
    offload,
};

/// Frames, each with the port that sent it.
pub type Output = Vec<(PortIndex, Vec<u8>)>;

pub fn port_mac(port: PortIndex) -> Mac {
    Mac([2, 0, 0, 0, port as u8, 1])
}

pub fn port(index: PortIndex, mtu: u16, addresses: &[&str]) -> PortSettings {
    PortSettings {
        name: format!("p{index}"),
        device: "memif:@unused".parse().unwrap(),
        mac: port_mac(index),
        mtu,
        addresses: addresses.iter().map(|address| address.parse().unwrap()).collect(),
    }
}

/// Ports that take no offloads.
struct Capture(Output, Arc<Balance>);

impl Exits for Capture {
    fn send(&mut self, port: PortIndex, batch: &mut Batch, context: &mut Context, _: &mut u64) {
        for packet in std::mem::take(batch) {
            offload::finish(packet, batch, context, &self.1, &mut Vec::new());
        }
        let pool = context.buffers.pool();
        self.0.extend(batch.iter().map(|packet| (port, pool.segments(packet).collect::<Vec<_>>().concat())));
        context.buffers.free_all(batch.drain(..));
    }
}

/// Checks after every step that each packet and buffer is accounted for.
pub struct Rig {
    graph: Graph,
    context: Context,
    received: u64,
    sent: u64,
    drops_seen: BTreeMap<&'static str, u64>,
}

impl Rig {
    pub fn new(settings: &Settings) -> Self {
        Self::with_isa(settings, Isa::best())
    }

    pub fn with_isa(settings: &Settings, isa: Isa) -> Self {
        let pool = Pool::new(&[PoolPart { node: None, buffers: 6000 }]).unwrap();
        let (graph, context) = (Features::new(settings).unwrap().graph(isa), Context::new(pool.buffers(0)));
        let mut rig = Self { graph, context, received: 0, sent: 0, drops_seen: BTreeMap::new() };
        rig.context.now = Time(1_700_000_000_000_000_000);
        rig.wait(Duration::ZERO);
        rig
    }

    pub fn now(&self) -> Time {
        self.context.now
    }

    /// Moves the clock on, and gives what the timers sent.
    pub fn wait(&mut self, duration: Duration) -> Output {
        self.context.now = self.context.now + duration;
        let mut capture = self.capture();
        while self.graph.fire_timer(&mut self.context, &mut capture) {}
        self.settle(capture)
    }

    /// Has `port` receive `frames` as one batch.
    pub fn receive_all(&mut self, port: PortIndex, frames: &[Vec<u8>]) -> Output {
        let batch = frames.iter().map(|frame| self.context.buffers.packet_from(&[frame]).unwrap()).collect();
        self.forward(port, batch)
    }

    pub fn receive_offloaded(&mut self, port: PortIndex, frame: &[u8], offload: Offload) -> Output {
        let mut packet = self.context.buffers.packet_from(&[frame]).unwrap();
        self.context.buffers.pool().set_offload(&mut packet, offload);
        self.forward(port, vec![packet])
    }

    fn capture(&self) -> Capture {
        Capture(Output::new(), self.graph.meters().1)
    }

    fn forward(&mut self, port: PortIndex, mut batch: Batch) -> Output {
        self.received += batch.len() as u64;
        batch.iter_mut().for_each(|packet| packet.port = port as u16);
        let mut capture = self.capture();
        self.graph.forward(port, &mut batch, &mut self.context, &mut capture, &mut 0);
        self.settle(capture)
    }

    pub fn receive(&mut self, port: PortIndex, frame: &[u8]) -> Output {
        self.receive_all(port, &[frame.to_vec()])
    }

    /// The drops since the last call, as in `no-route=1 ttl-expired=2`.
    pub fn drops(&mut self) -> String {
        let now: BTreeMap<_, _> = self.context.drops.counts().iter().collect();
        let before = std::mem::replace(&mut self.drops_seen, now.clone());
        let new = now.into_iter().map(|(name, count)| (name, count - before.get(name).unwrap_or(&0)));
        new.filter(|(_, count)| *count > 0)
            .map(|(name, count)| format!("{name}={count}"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn settle(&mut self, Capture(mut output, _): Capture) -> Output {
        self.sent += output.len() as u64;
        let (_, balance) = self.graph.meters();
        assert_eq!(
            self.received + balance.created.get(),
            self.sent + balance.consumed.get() + self.context.drops.total()
        );
        let pool = Arc::clone(self.context.buffers.pool());
        self.context.buffers = pool.buffers(0);
        assert_eq!(pool.outstanding(), 0, "buffers leaked");
        self.graph.reader.quiet_point();
        output.sort_by_key(|(port, _)| *port);
        output
    }
}
