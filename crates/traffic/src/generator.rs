use std::{
    any::Any,
    fmt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use penstock_packet::ethernet::FCS_LEN;
use penstock_ports::{DeviceSpec, Port, PortError};
use penstock_runtime::{BATCH, BUFFER_LEN, Batch, Buffers, Clock, Context, Pool, PoolPart};

use crate::{Timeline, Traffic, timeline::FileTime};

/// The slots in a ring, as most devices have it.
const USUAL_RING: usize = 1024;

/// What kept a rate from being higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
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
    pub(crate) ports: Vec<Box<dyn Port>>,
    /// The slots that each port's rings are taken to have.
    pub(crate) rings: Vec<usize>,
    /// Whether a frame could ever arrive on each port.
    pub(crate) can_receive: Vec<bool>,
    pub(crate) context: Context,
    pub(crate) timeline: Box<dyn Timeline>,
    /// The number of the next paced trial.
    pub(crate) trial: u8,
    keepers: Vec<Box<dyn Any + Send>>,
}

impl Generator {
    /// A generator on `ports`, whose packets come from `buffers`.
    pub fn new(ports: Vec<Box<dyn Port>>, buffers: Buffers, timeline: Box<dyn Timeline>) -> Self {
        let (rings, can_receive) = (vec![USUAL_RING; ports.len()], vec![true; ports.len()]);
        Self {
            ports,
            rings,
            can_receive,
            context: Context::new(buffers),
            timeline,
            trial: 0,
            keepers: Vec::new(),
        }
    }

    /// Opens the named `devices` to send `traffic`. If all are files, no real time need pass, and
    /// the same trial always writes the same bytes.
    pub fn open(devices: &[(&str, &DeviceSpec)], traffic: &Traffic) -> Result<Self, PortError> {
        if let Some((name, _)) = devices.iter().find(|(_, spec)| spec.queues() > 1) {
            return Err(PortError::BadInput(format!(
                "port {name}: the generator drives one queue; leave out queues="
            )));
        }
        let specs: Vec<_> = devices.iter().map(|(_, spec)| *spec).collect();
        penstock_ports::check_together(&specs)
            .map_err(|(index, error)| PortError::BadInput(format!("port {}: {error}", devices[index].0)))?;
        let held: usize = devices.iter().map(|(_, spec)| spec.buffers_per_queue()).sum();
        let in_batches = 2 * BATCH * traffic.sizes.longest().div_ceil(BUFFER_LEN);
        let pool = Pool::new(&[PoolPart { node: None, buffers: held + in_batches + Buffers::MOST_CACHED }])
            .map_err(|error| PortError::Failed(format!("cannot make packet buffers: {error}")))?;
        let opened = penstock_ports::open_all(devices, &pool)?;
        let (queues, keepers): (Vec<_>, _) =
            opened.into_iter().map(|device| (device.queues, device.keeper)).unzip();
        let (timeline, trial): (Box<dyn Timeline>, _) = if devices.iter().all(|(_, spec)| spec.is_file()) {
            (Box::new(FileTime::default()), 0)
        } else {
            (Box::new(Clock::system()), fastrand::u8(..))
        };
        let ports = queues.into_iter().flatten().collect();
        let slots =
            |spec: &&DeviceSpec| if let DeviceSpec::Memif(spec) = spec { spec.ring } else { USUAL_RING };
        let rings = specs.iter().map(slots).collect();
        let can_receive = specs.iter().map(|spec| spec.can_receive()).collect();
        Ok(Self {
            ports,
            rings,
            can_receive,
            context: Context::new(pool.buffers(0)),
            timeline,
            trial,
            keepers,
        })
    }

    /// The first port that has no link now.
    pub fn port_without_link(&mut self) -> Option<usize> {
        // A port learns of its link only when it is polled.
        self.ports.iter_mut().for_each(|port| port.receive(&mut self.context, &mut Batch::new(), 0));
        self.ports.iter().position(|port| !port.is_up())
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
        let outcomes: Vec<_> = self.ports.iter_mut().map(|port| port.flush()).collect();
        outcomes.into_iter().collect()
    }
}

/// Sends copies of the first of `frames` that the port numbered `index` has room for, and says how
/// many. A frame that can never fit is an error, since waiting for room would blame the device.
#[inline(always)]
pub(crate) fn offer(
    index: usize,
    port: &mut dyn Port,
    context: &mut Context,
    frames: &[&[u8]],
) -> Result<usize, PortError> {
    let dropped = context.drops.total();
    let taken = port.send_copies(context, frames);
    if context.drops.total() != dropped {
        refuse_too_long(index, context, frames)?;
    }
    Ok(taken)
}

#[cold]
fn refuse_too_long(index: usize, context: &Context, frames: &[&[u8]]) -> Result<(), PortError> {
    if context.drops.counts().iter().all(|(reason, _)| reason != "frame-too-long") {
        return Ok(());
    }
    let size = frames.iter().map(|frame| frame.len() + FCS_LEN).max().unwrap_or(0);
    Err(PortError::BadInput(format!(
        "port {index}: a frame of {size} bytes needs more than the whole ring; \
         use smaller frames, or a larger ring= on the link's client"
    )))
}

impl Drop for Generator {
    fn drop(&mut self) {
        self.ports.drain(..).for_each(|mut port| port.close(&mut self.context));
        self.keepers.clear();
    }
}
