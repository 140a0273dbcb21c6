use std::{
    any::Any,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use penstock_ports::{Device, DeviceSpec, Port, PortError};
use penstock_runtime::{BATCH, BUFFER_LEN, Batch, Buffers, Clock, Context, Pool, PoolPart};

use crate::{Timeline, Traffic, credit, looped, queues::Queues, timeline::FileTime};

/// What kept a rate from being higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    /// The device would take no more.
    Device,
    /// The generator could offer no more, so the device's limit is unknown.
    Generator,
    /// A link was down.
    Link,
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Device => "device",
            Self::Generator => "generator",
            Self::Link => "link",
        })
    }
}

/// Ports and a clock, with which one thread runs trials one after another.
pub struct Generator {
    pub(crate) ports: Vec<Queues>,
    pub(crate) context: Context,
    pub(crate) timeline: Box<dyn Timeline>,
    /// The number of the next paced trial.
    pub(crate) trial: u8,
    /// One for each port, if the frames in flight are limited.
    pub(crate) credits: Vec<credit::Shared>,
    keepers: Vec<Box<dyn Any + Send>>,
}

/// What a [`Generator`] lends.
#[allow(missing_docs)]
pub struct Parts<'a> {
    /// The queues of each port.
    pub ports: Vec<&'a mut [Box<dyn Port>]>,
    /// Whether a frame could ever arrive on each.
    pub can_receive: Vec<bool>,
    pub context: &'a mut Context,
    pub timeline: &'a mut dyn Timeline,
    /// A number that the trials just before did not have.
    pub trial: u8,
}

impl Generator {
    /// A generator on `ports`, each of one queue or more, whose packets come from `buffers`.
    pub fn new(ports: Vec<Vec<Box<dyn Port>>>, buffers: Buffers, timeline: Box<dyn Timeline>) -> Self {
        let ports = ports.into_iter().map(Queues::new).collect();
        Self {
            ports,
            context: Context::new(buffers),
            timeline,
            trial: 0,
            credits: Vec::new(),
            keepers: Vec::new(),
        }
    }

    /// Opens the named `devices` to send `traffic`. If all are files, no real time need pass, and
    /// the same trial always writes the same bytes.
    pub fn open(devices: &[(&str, &DeviceSpec)], traffic: &Traffic) -> Result<Self, PortError> {
        let is_simulated = devices.iter().all(|(_, spec)| spec.is_file());
        Self::open_for(devices, buffers_for(traffic), is_simulated)
    }

    /// Opens the named `devices`, with so many `buffers` besides those that they hold.
    pub fn open_for(
        devices: &[(&str, &DeviceSpec)],
        buffers: usize,
        is_simulated: bool,
    ) -> Result<Self, PortError> {
        let (opened, pool) = open_devices(devices, buffers)?;
        let (ports, keepers) = opened.into_iter().map(|device| (device.queues, device.keeper)).unzip();
        let (timeline, trial): (Box<dyn Timeline>, _) = if is_simulated {
            (Box::new(FileTime::default()), 0)
        } else {
            (Box::new(Clock::system()), fastrand::u8(..))
        };
        let mut generator = Self::new(ports, pool.buffers(0), timeline);
        (generator.trial, generator.keepers) = (trial, keepers);
        for (port, (_, spec)) in generator.ports.iter_mut().zip(devices) {
            port.can_receive = spec.can_receive();
        }
        Ok(generator)
    }

    /// A generator whose ports send straight to their partners, on its own thread. The latency that
    /// it measures is its own floor.
    pub fn looped(traffic: &Traffic) -> Result<Self, PortError> {
        let buffers = pool_of(buffers_for(traffic))?.buffers(0);
        Ok(Self::new(looped::ports(traffic), buffers, Box::new(Clock::system())))
    }

    /// Its parts, for a trial of another kind.
    pub fn lend(&mut self) -> Parts<'_> {
        self.refresh_links();
        let trial = self.trial;
        self.trial = trial.wrapping_add(1);
        Parts {
            can_receive: self.ports.iter().map(|port| port.can_receive).collect(),
            ports: self.ports.iter_mut().map(|port| &mut port.all[..]).collect(),
            context: &mut self.context,
            timeline: self.timeline.as_mut(),
            trial,
        }
    }

    /// The first port that has no link now.
    pub fn port_without_link(&mut self) -> Option<usize> {
        self.refresh_links();
        self.ports.iter().position(|port| !port.is_up())
    }

    /// A queue learns of its link only when it is polled.
    pub(crate) fn refresh_links(&mut self) {
        for queue in self.ports.iter_mut().flat_map(|port| &mut port.all) {
            queue.receive(&mut self.context, &mut Batch::new(), 0);
        }
    }

    /// The most frames that the rings of its present links can hold, both ways.
    pub fn in_flight(&self) -> u64 {
        let rings = self.ports.iter().flat_map(|port| &port.all).filter_map(|queue| queue.rings());
        rings.map(|rings| (rings.receive + rings.send) as u64).sum()
    }

    /// Throws away what arrives until nothing has for `quiet`. It gives up, and says `false`, if
    /// frames still come after `patience`.
    pub fn settle(&mut self, quiet: Duration, patience: Duration) -> bool {
        let mut now = self.timeline.now();
        let (mut quiet_at, deadline) = (now + quiet, now + patience);
        loop {
            let queues = self.ports.iter_mut().flat_map(|port| &mut port.all);
            let count: usize =
                queues.map(|queue| queue.receive_heads(&mut self.context, BATCH, &mut |_| {})).sum();
            if count == 0 && now >= quiet_at {
                return true;
            } else if now >= deadline && count > 0 {
                return false;
            } else if count == 0 {
                self.timeline.idle(quiet_at);
            }
            now = self.timeline.now();
            quiet_at = if count > 0 { now + quiet } else { quiet_at };
        }
    }

    /// Waits for every link, at most for `patience` or until `stop`. An error is a port without one.
    pub fn wait_for_links(&mut self, patience: Duration, stop: &AtomicBool) -> Result<(), usize> {
        let deadline = self.timeline.now() + patience;
        while let Some(port) = self.port_without_link() {
            if self.timeline.now() >= deadline || stop.load(Relaxed) {
                return Err(port);
            }
            self.timeline.idle(deadline);
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Frames that its own ports have dropped, by reason.
    pub fn drops(&self) -> Vec<(&'static str, u64)> {
        self.context.drops.counts().iter().collect()
    }

    pub(crate) fn flush(&mut self) -> Result<(), PortError> {
        // Every output is written out, whichever fails.
        let outcomes: Vec<_> =
            self.ports.iter_mut().flat_map(|port| &mut port.all).map(|queue| queue.flush()).collect();
        outcomes.into_iter().collect()
    }
}

/// Opens the named `devices` for a generator, on a pool with so many `buffers` besides those that they hold.
pub fn open_devices(
    devices: &[(&str, &DeviceSpec)],
    buffers: usize,
) -> Result<(Vec<Device>, Arc<Pool>), PortError> {
    let specs: Vec<_> = devices.iter().map(|(_, spec)| *spec).collect();
    penstock_ports::check_together(&specs)
        .map_err(|(index, error)| PortError::BadInput(format!("port {}: {error}", devices[index].0)))?;
    let held: usize = specs.iter().map(|spec| spec.queues() * spec.buffers_per_queue()).sum();
    let pool = pool_of(held + buffers)?;
    let lenient: Vec<_> = specs.iter().map(|&spec| lenient(spec)).collect();
    let named: Vec<_> = devices.iter().map(|(name, _)| *name).zip(&lenient).collect();
    Ok((penstock_ports::open_all(&named, &pool)?, pool))
}

/// Buffers for batches of `traffic`.
fn buffers_for(traffic: &Traffic) -> usize {
    // Wrapping may take a frame into one more buffer.
    let each = traffic.sizes.longest().div_ceil(BUFFER_LEN) + usize::from(traffic.scripts.is_some());
    2 * BATCH * each + Buffers::MOST_CACHED
}

fn pool_of(buffers: usize) -> Result<Arc<Pool>, PortError> {
    Pool::new(&[PoolPart { node: None, buffers }])
        .map_err(|error| PortError::Failed(format!("cannot make packet buffers: {error}")))
}

/// The same device, but putting up with a peer's known faults, so that it is measured at its best.
fn lenient(spec: &DeviceSpec) -> DeviceSpec {
    let mut spec = spec.clone();
    if let DeviceSpec::Memif(spec) = &mut spec {
        spec.mends_regions = true;
    }
    spec
}

impl Drop for Generator {
    fn drop(&mut self) {
        self.ports.drain(..).flat_map(|port| port.all).for_each(|mut queue| queue.close(&mut self.context));
        self.keepers.clear();
    }
}
