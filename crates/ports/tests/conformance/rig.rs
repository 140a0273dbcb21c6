//! A port under test, and whatever is at the other end of its link.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use penstock_ports::{Device, DeviceSpec, PortError, open_all};
use penstock_runtime::{BATCH, Batch, Context, Pool, PoolPart};

use crate::namespace::shell;

/// Only a test that is going to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub type Frames = Vec<Vec<u8>>;

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_micros(200));
    }
}

/// A frame of `len` bytes, at least 18, that no other `number` gives.
pub fn frame(number: usize, len: usize) -> Vec<u8> {
    let header = [2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb5];
    let mut random = fastrand::Rng::with_seed(number as u64);
    let filling = std::iter::repeat_with(|| random.u8(..));
    header.into_iter().chain((number as u32).to_be_bytes()).chain(filling).take(len).collect()
}

/// The other end of a link.
pub trait Peer {
    /// Starts to bring the link up. The port under test is open by then.
    fn arrive(&mut self);
    /// Takes the link down.
    fn leave(&mut self);
    fn is_up(&mut self) -> bool;
    /// Sends the first of `frames` that there is room for, and says how many.
    fn send(&mut self, frames: &[Vec<u8>]) -> usize;
    fn receive(&mut self) -> Frames;
    /// The frames that reached it, and were lost because it did not read them.
    fn lost(&self) -> u64;
    /// The longest frame that the link carries.
    fn longest_frame(&self) -> usize {
        9014
    }
}

/// An open device with a pool of its own, all of which it must give back.
pub struct End {
    pub device: Device,
    pub context: Context,
    pub spec: DeviceSpec,
}

impl End {
    pub fn open(device: &str) -> Result<Self, PortError> {
        let spec: DeviceSpec = device.parse().unwrap();
        let buffers = 4096 + spec.queues() * spec.buffers_per_queue();
        let pool = Pool::new(&[PoolPart { node: None, buffers }]).unwrap();
        Ok(Self {
            device: open_all(&[("test", &spec)], &pool)?.remove(0),
            context: Context::new(pool.buffers(0)),
            spec,
        })
    }

    /// Drops the keeper and nothing else.
    pub fn hang_up(&mut self) {
        self.device.keeper = Box::new(());
    }

    pub fn send(&mut self, frames: &[Vec<u8>]) -> usize {
        let mut batch: Batch =
            frames.iter().map(|frame| self.context.buffers.packet_from(&[frame]).unwrap()).collect();
        let dropped = self.context.drops.total();
        let sent = self.device.queues[0].send(&mut self.context, &mut batch);
        assert_eq!(
            sent.packets + batch.len() + (self.context.drops.total() - dropped) as usize,
            frames.len()
        );
        assert_eq!(sent.bytes, frames[..sent.packets].iter().map(Vec::len).sum());
        self.context.buffers.free_all(batch);
        sent.packets
    }

    pub fn receive_on(&mut self, queue: usize, limit: usize) -> Frames {
        let (mut batch, pool) = (Batch::new(), Arc::clone(self.context.buffers.pool()));
        self.device.queues[queue].receive(&mut self.context, &mut batch, limit);
        let frames = batch.iter().map(|packet| pool.contiguous(packet, &mut Vec::new()).to_vec()).collect();
        self.context.buffers.free_all(batch);
        frames
    }

    pub fn receive(&mut self) -> Frames {
        self.receive_on(0, BATCH)
    }

    pub fn is_up(&mut self) -> bool {
        self.receive_on(0, 0);
        self.device.queues[0].is_up()
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.device.queues.iter_mut().for_each(|queue| queue.close(&mut self.context));
        let pool = Arc::clone(self.context.buffers.pool());
        self.context.buffers = pool.buffers(0);
        assert!(pool.outstanding() == 0 || thread::panicking(), "buffers leaked");
    }
}

/// A peer that is another of penstock's devices.
pub struct Twin {
    device: String,
    /// The Linux interface to set up and down with it.
    interface: Option<&'static str>,
    end: Option<End>,
}

impl Twin {
    pub fn new(device: &str, interface: Option<&'static str>) -> Self {
        Self { device: device.into(), interface, end: None }
    }

    fn end(&mut self) -> &mut End {
        self.end.as_mut().unwrap()
    }
}

impl Peer for Twin {
    fn arrive(&mut self) {
        self.interface.map(|name| shell(&format!("ip link set {name} mtu 9000 up")));
        self.end = Some(End::open(&self.device).unwrap());
    }

    fn leave(&mut self) {
        self.end = None;
        self.interface.map(|name| shell(&format!("ip link set {name} down")));
    }

    fn is_up(&mut self) -> bool {
        self.end().is_up()
    }

    fn send(&mut self, frames: &[Vec<u8>]) -> usize {
        self.end().send(frames)
    }

    fn receive(&mut self) -> Frames {
        self.end().receive()
    }

    fn lost(&self) -> u64 {
        self.end.as_ref().unwrap().context.drops.total()
    }
}

pub struct Rig {
    pub port: End,
    pub peer: Box<dyn Peer>,
}

impl Rig {
    /// `device`, with its link to `peer` up.
    pub fn new(device: &str, peer: impl Peer + 'static) -> Self {
        let mut rig = Self { port: End::open(device).unwrap(), peer: Box::new(peer) };
        rig.connect();
        rig
    }

    pub fn connect(&mut self) {
        self.peer.arrive();
        eventually("the link", || self.port.is_up() & self.peer.is_up());
        // Each end may have yet to offer the other its buffers.
        assert_eq!((self.port.receive(), self.peer.receive()), (vec![], vec![]));
    }

    /// Sends `frames` each way, and checks that just those arrive.
    #[track_caller]
    pub fn exchange(&mut self, frames: &[Vec<u8>]) {
        let (mut sent, mut arrived) = ([0; 2], [Frames::new(), Frames::new()]);
        eventually("the frames", || {
            sent[0] += self.port.send(&frames[sent[0]..]);
            sent[1] += self.peer.send(&frames[sent[1]..]);
            arrived[0].extend(self.peer.receive());
            arrived[1].extend(self.port.receive());
            arrived.iter().all(|arrived| arrived.len() >= frames.len())
        });
        assert!(arrived == [frames; 2], "frames from {} bytes up were changed", frames[0].len());
    }
}
