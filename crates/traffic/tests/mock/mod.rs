//! A scripted device between mock ports, on a clock that moves only when the generator uses it.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use penstock_ports::{Port, Rings, Sent};
use penstock_runtime::{Batch, Context, Pool, PoolPart, Time};
use penstock_traffic::{Endpoint, Family, Flows, Generator, Timeline, Traffic, Vary};

const USUAL_RING: usize = 1024;

/// A frame that the device sends: after what delay, to which port, and its bytes.
pub type Delivery = (Duration, usize, Vec<u8>);
/// Given how many frames came before, and a frame with its port, says what comes out.
type Script = Box<dyn FnMut(usize, usize, Vec<u8>) -> Vec<Delivery> + Send>;

pub struct World {
    pub now: Time,
    /// The longest that the generator idles between polls.
    pub poll_gap: Duration,
    /// What each frame costs the generator.
    pub cost: Duration,
    /// The device's one receive ring: its slots, and the time that it takes over each frame.
    pub ring: Option<(u64, Duration)>,
    /// How many frames can wait for the generator on a port. The device drops the rest.
    pub way_out: usize,
    /// The generator is held up from the first of these times to the second.
    pub stall: Option<(Time, Time)>,
    /// When the links are up.
    pub up: std::ops::Range<Time>,
    /// Every frame taken, with its port and time.
    pub taken: Vec<(usize, Time, Vec<u8>)>,
    ring_empty_at: Time,
    arrivals: Vec<VecDeque<(Time, Vec<u8>)>>,
    script: Script,
}

#[derive(Clone)]
pub struct Mock(Arc<Mutex<World>>);

impl Mock {
    pub const START: Time = Time(1_700_000_000_000_000_000);

    pub fn new(
        ports: usize,
        script: impl FnMut(usize, usize, Vec<u8>) -> Vec<Delivery> + Send + 'static,
    ) -> Self {
        Self(Arc::new(Mutex::new(World {
            now: Self::START,
            poll_gap: Duration::from_micros(10),
            cost: Duration::ZERO,
            ring: None,
            way_out: usize::MAX,
            stall: None,
            up: Time(0)..Time(u64::MAX),
            taken: Vec::new(),
            ring_empty_at: Time(0),
            arrivals: vec![VecDeque::new(); ports],
            script: Box::new(script),
        })))
    }

    /// Cables between the pairs, or a loop on a lone port.
    pub fn cable(ports: usize, delay: Duration) -> Self {
        Self::new(ports, move |_, port, frame| vec![(delay, (port ^ 1).min(ports - 1), frame)])
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    pub fn generator(&self) -> Generator {
        self.generator_with(1)
    }

    /// Ports that each take so many of the mock's as their `queues`.
    pub fn ports(&self, queues: usize) -> Vec<Vec<Box<dyn Port>>> {
        let (count, queue) =
            (self.world().arrivals.len(), |index| Box::new(MockPort(self.clone(), index)) as _);
        (0..count).step_by(queues).map(|first| (first..first + queues).map(queue).collect()).collect()
    }

    pub fn generator_with(&self, queues: usize) -> Generator {
        let pool = Pool::new(&[PoolPart { node: None, buffers: 4096 }]).unwrap();
        Generator::new(self.ports(queues), pool.buffers(0), Box::new(self.clone()))
    }

    pub fn traffic(&self, family: Family, size: &str, flows: u32) -> Traffic {
        let ports = self.world().arrivals.len();
        let endpoints = (0..ports.max(2)).map(|port| Endpoint::for_port(port, family)).collect();
        Traffic::new(ports, endpoints, &size.parse().unwrap(), Flows { count: flows, vary: Vary::Ip })
            .unwrap()
    }
}

impl Timeline for Mock {
    fn now(&mut self) -> Time {
        let mut world = self.world();
        if let Some((_, until)) = world.stall.filter(|(from, _)| *from <= world.now) {
            world.now = world.now.max(until);
        }
        world.now
    }

    fn idle(&mut self, until: Time) {
        let mut world = self.world();
        world.now = until.clamp(world.now, world.now + world.poll_gap);
    }
}

impl World {
    fn room(&self) -> usize {
        let free = |(slots, each): (u64, Duration)| {
            (slots - self.ring_empty_at.since(self.now).as_nanos().div_ceil(each.as_nanos()) as u64) as usize
        };
        if self.up.contains(&self.now) { self.ring.map_or(USUAL_RING, free) } else { 0 }
    }

    fn take(&mut self, port: usize, frame: Vec<u8>) {
        self.now = self.now + self.cost;
        self.ring_empty_at =
            self.ring_empty_at.max(self.now) + self.ring.map_or(Duration::ZERO, |(_, each)| each);
        for (delay, to, frame) in (self.script)(self.taken.len(), port, frame.clone()) {
            let (at, queue) = (self.ring_empty_at + delay, &mut self.arrivals[to]);
            queue.insert(queue.partition_point(|(earlier, _)| *earlier <= at), (at, frame));
        }
        self.taken.push((port, self.now, frame));
    }
}

struct MockPort(Mock, usize);

impl Port for MockPort {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        let mut world = self.0.world();
        let (now, room, queue) = (world.now, world.way_out, &mut world.arrivals[self.1]);
        let arrived = queue.partition_point(|(at, _)| *at <= now);
        queue.drain(arrived.min(room)..arrived);
        let count = arrived.min(room).min(limit);
        batch.extend(queue.drain(..count).map(|(_, frame)| context.buffers.packet_from(&[&frame]).unwrap()));
    }

    fn send(&mut self, context: &mut Context, batch: &mut Batch) -> Sent {
        let (mut world, mut sent) = (self.0.world(), Sent::default());
        while sent.packets < batch.len() && world.room() > 0 {
            let frame = context.buffers.pool().contiguous(&batch[sent.packets], &mut Vec::new()).to_vec();
            sent = Sent { packets: sent.packets + 1, bytes: sent.bytes + frame.len() };
            world.take(self.1, frame);
        }
        context.buffers.free_all(batch.drain(..sent.packets));
        sent
    }

    fn rings(&self) -> Option<Rings> {
        let world = self.0.world();
        let send = world.ring.map_or(USUAL_RING, |(slots, _)| slots as usize);
        Some(Rings { receive: world.way_out.min(USUAL_RING), send })
    }

    fn room(&self) -> usize {
        self.0.world().room()
    }

    fn is_up(&self) -> bool {
        let world = self.0.world();
        world.up.contains(&world.now)
    }
}
