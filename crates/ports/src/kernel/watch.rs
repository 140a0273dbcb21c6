//! A thread for each device, which does what would hold up a worker: it follows the link, collects
//! Linux's drop counts, and opens the interface again.

use std::{
    io,
    os::fd::AsFd,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use penstock_runtime::wait_readable;

use super::{
    Spec,
    queue::{Lane, News, Queue},
};
use crate::{
    Device, Port,
    seat::{Seat, Seated},
    threads::Threads,
};

const PERIOD: Duration = Duration::from_millis(100);

/// One way of using an interface.
pub trait Attachment: Send + 'static {
    type Lane: Lane;

    fn new(spec: Spec) -> Self;

    /// Looks at the interface, and opens it if that is needed. An error says what to do about it.
    fn look(&mut self) -> io::Result<Sight<Self::Lane>>;
}

pub struct Sight<L> {
    pub is_up: bool,
    /// Frames that Linux has dropped since the last look.
    pub overruns: u64,
    /// One for each queue, or none if the last ones still serve.
    pub fresh: Vec<L>,
}

struct Watch<A: Attachment> {
    port: String,
    interface: String,
    attachment: A,
    news: Arc<News>,
    seats: Vec<Arc<Seat<A::Lane>>>,
    last_report: String,
}

impl<A: Attachment> Watch<A> {
    /// Says whether the link is up.
    fn look(&mut self) -> io::Result<bool> {
        let Sight { is_up, overruns, fresh } = self.attachment.look()?;
        self.news.overruns.fetch_add(overruns, Relaxed);
        for (seat, lane) in self.seats.iter().zip(fresh) {
            seat.replace(Some(Seated::new(lane.as_fd().try_clone_to_owned()?, lane)));
        }
        Ok(is_up)
    }

    fn pass_on(&mut self, is_up: io::Result<bool>) {
        let (is_up, report) = match is_up {
            Ok(true) => (true, "link up".into()),
            Ok(false) => (false, format!("link down: {} is down or has no carrier", self.interface)),
            Err(error) => (false, format!("link down: {error}")),
        };
        self.news.is_up.store(is_up, Relaxed);
        if report != self.last_report {
            match is_up {
                true => tracing::info!("port {}: {report}", self.port),
                false => tracing::warn!("port {}: {report}", self.port),
            }
            self.last_report = report;
        }
    }
}

impl<A: Attachment> Drop for Watch<A> {
    fn drop(&mut self) {
        self.news.is_up.store(false, Relaxed);
        self.seats.iter().for_each(|seat| seat.replace(None));
    }
}

pub fn start<A: Attachment>(port: &str, spec: &Spec) -> io::Result<Device> {
    let (news, seats) = (Arc::default(), Seat::row(spec.queues));
    let queues = seats.iter().map(|seat| Box::new(Queue::new(&news, seat)) as Box<dyn Port>).collect();
    let (port, interface, attachment) = (port.into(), spec.interface.clone(), A::new(spec.clone()));
    let mut watch = Watch { port, interface, attachment, news, seats, last_report: String::new() };
    let is_up = watch.look()?;
    watch.pass_on(Ok(is_up));

    let mut threads = Threads::new("kernel").map_err(io::Error::other)?;
    let started = threads.spawn(move |stop| {
        while wait_readable(&[stop.as_fd()], Some(PERIOD)).is_none() {
            let is_up = watch.look();
            watch.pass_on(is_up);
        }
    });
    started.map_err(io::Error::other)?;
    Ok(Device { queues, keeper: Box::new(threads), flow_offload: None })
}
