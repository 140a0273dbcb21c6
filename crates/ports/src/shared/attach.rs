//! A secondary's way in.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use penstock_runtime::{Doorbell, Pool, memory::SharedMemory, wait_readable};
use rustix::io::Errno;

use super::{
    Name,
    borrower::{Link, Queue},
    lane::{Lane, Side},
    message::{Message, PATIENCE, version},
    spec::{names_on_offer, slot_count},
};
use crate::{
    Device, Port, PortError, SpecError,
    memif::{Channel, Socket, queue_count},
    threads::Threads,
};

/// A secondary's end of a `shared:` device.
pub struct Attached {
    /// The primary's pool. It has only the buffers that the queues bring, as they are polled. The
    /// primary gets those back, and admits another secondary, once this and every packet have gone.
    pub pool: Arc<Pool>,
    /// Its link never comes up again once it is down.
    pub device: Device,
}

/// Attaches to the running process that has opened `shared:NAME`.
pub fn attach(name: &str) -> Result<Attached, PortError> {
    let (channel, link, queues) = join(name, version())?;
    let (pool, mut threads) = (Arc::clone(&link.pool), Threads::new("shared")?);
    threads.spawn(move |stop| watch(&channel, &link, stop))?;
    let queues = queues.into_iter().map(|queue| Box::new(queue) as Box<dyn Port>).collect();
    Ok(Attached { pool, device: Device { queues, keeper: Box::new(threads), flow_offload: None } })
}

pub(super) fn join(name: &str, version: String) -> Result<(Channel, Arc<Link>, Vec<Queue>), PortError> {
    let failed = |why: String| PortError::Failed(format!("cannot attach to `{name}`: {why}"));
    let bad_input = |error: SpecError| PortError::BadInput(error.to_string());
    let name: Name = name.parse().map_err(bad_input)?;
    let channel = match Channel::connect(&Socket::Path(name.path().map_err(bad_input)?)) {
        Err(Errno::NOENT | Errno::CONNREFUSED) => return Err(bad_input(not_on_offer(&name))),
        outcome => outcome.map_err(|error| failed(error.to_string()))?,
    };
    Message::Hello(version).send(&channel, &[]).map_err(|error| failed(error.to_string()))?;
    wait_readable(&[channel.as_fd()], Some(PATIENCE)).ok_or_else(|| failed("it does not answer".into()))?;
    match Message::receive(&channel) {
        Some((Message::Welcome(shape), descriptors)) => {
            let (link, queues) =
                map(&channel, &shape, descriptors).map_err(|error| failed(error.to_string()))?;
            Ok((channel, link, queues))
        }
        Some((message, _)) => Err(failed(message.into_reason())),
        None => Err(failed("it hung up".into())),
    }
}

fn not_on_offer(name: &Name) -> SpecError {
    let hint = match names_on_offer().join(", ") {
        names if names.is_empty() => format!("start a primary with the device shared:{name}"),
        names => format!("the names on offer are {names}"),
    };
    SpecError::new(format!("no process offers `{name}`"), hint)
}

fn map(channel: &Channel, shape: &str, descriptors: Vec<OwnedFd>) -> io::Result<(Arc<Link>, Vec<Queue>)> {
    let garbled = || io::Error::other("its welcome is garbled");
    let (queues, slots) = shape.split_once(' ').ok_or_else(garbled)?;
    let (queues, slots) = queue_count(queues).ok().zip(slot_count(slots).ok()).ok_or_else(garbled)?;
    let mut descriptors = descriptors.into_iter();
    let mut next = || descriptors.next().ok_or_else(|| io::Error::other("too many files are open"));
    let pool = Pool::borrowed(SharedMemory::adopt(next()?)?, channel.as_fd().try_clone_to_owned()?)?;
    let rings = Arc::new(SharedMemory::adopt(next()?)?);
    if rings.mapping().size() < queues * Lane::bytes(slots) {
        return Err(garbled());
    }
    let (mut lanes, mut bells) = (Vec::new(), Vec::new());
    for index in 0..queues {
        lanes.push(Lane::new(&rings, index, slots, Side::Secondary, Doorbell::adopt(next()?)?));
        bells.push(Doorbell::adopt(next()?)?);
    }
    let link = Arc::new(Link { pool, bells, is_down: false.into(), has_left: false.into() });
    let queue = |(index, lane)| Queue::new(lane, Arc::clone(&link), index);
    let queues = lanes.into_iter().enumerate().map(queue).collect();
    Ok((link, queues))
}

/// Waits for either end to end the link, and tells the other.
fn watch(channel: &Channel, link: &Link, stop: &Doorbell) {
    if wait_readable(&[stop.as_fd(), channel.as_fd()], None) == Some(1) {
        let reason =
            Message::receive(channel).map_or("it has gone".into(), |(message, _)| message.into_reason());
        tracing::warn!("the link to the primary is down: {reason}");
        link.is_down.store(true, SeqCst);
    } else {
        link.is_down.store(true, SeqCst);
        link.has_left.store(true, SeqCst);
        // It fails only if the primary has gone too.
        let _ = Message::End("the secondary has left".into()).send(channel, &[]);
    }
    link.bells.iter().for_each(Doorbell::ring);
}
