//! Keeping a port on whichever interface has its name, until the device is dropped.

use std::{
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use penstock_runtime::{Batch, Context, Pool, wait_readable};

use super::{Hold, Spec, bind};
use crate::{
    Device, Port, PortError, Rings, Sent, Sleep,
    kernel::Interface,
    seat::Seat,
    threads::{Complaints, Threads},
};

const PERIOD: Duration = Duration::from_millis(100);
/// Between tries at an interface that is there and refuses.
const RETRY: Duration = Duration::from_secs(1);

type Lane = Box<dyn Port>;

struct Keeper {
    name: String,
    spec: Spec,
    pool: Arc<Pool>,
    seats: Vec<Arc<Seat<Lane>>>,
    hold: Option<Hold>,
}

impl Keeper {
    fn take_hold(&mut self) -> Result<(), PortError> {
        let (lanes, hold) = bind(&self.name, &self.spec, &self.pool)?;
        self.seats.iter().zip(lanes).for_each(|(seat, lane)| seat.replace(Some(lane)));
        self.hold = Some(hold);
        Ok(())
    }

    fn let_go(&mut self) {
        self.hold = None;
        self.seats.iter().for_each(|seat| seat.replace(None));
    }

    /// Says how long to wait for the next look.
    fn look(&mut self, complaints: &Complaints) -> Duration {
        let Ok(found) = Interface::named(&self.spec.interface) else { return PERIOD };
        // One that went and came between two looks may have its old index.
        let is_lost = |Hold { shared, .. }: &Hold| {
            shared.is_unbound.load(Relaxed) || found.is_none_or(|found| found.index != shared.interface.index)
        };
        if self.hold.as_ref().is_some_and(is_lost) {
            tracing::warn!("port {}: link down: {} is gone", self.name, self.spec.interface);
            complaints.forget();
            self.let_go();
        }
        if self.hold.is_none()
            && found.is_some()
            && let Err(error) = self.take_hold()
        {
            complaints.log(format!("port {}: no link: {error}", self.name));
            return RETRY;
        }
        PERIOD
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.let_go();
    }
}

pub(crate) fn open(name: &str, spec: &Spec, pool: &Arc<Pool>) -> Result<Device, PortError> {
    let seats = Seat::row(spec.queues);
    let queues = queues(&seats);
    let mut keeper =
        Keeper { name: name.into(), spec: spec.clone(), pool: Arc::clone(pool), seats, hold: None };
    keeper.take_hold().map_err(|error| error.of_port(name))?;
    let mut threads = Threads::new("xdp")?;
    threads.spawn(move |stop| {
        let (complaints, mut pause) = (Complaints::default(), PERIOD);
        while wait_readable(&[stop.as_fd()], Some(pause)).is_none() {
            pause = keeper.look(&complaints);
        }
    })?;
    Ok(Device { queues, keeper: Box::new(threads), flow_offload: None })
}

pub(super) fn queues(seats: &[Arc<Seat<Lane>>]) -> Vec<Box<dyn Port>> {
    seats.iter().map(|seat| Box::new(Queue { seat: Arc::clone(seat), bell: None }) as _).collect()
}

struct Queue {
    seat: Arc<Seat<Lane>>,
    bell: Option<Arc<OwnedFd>>,
}

impl Port for Queue {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        self.seat.with(|lane| lane.receive(context, batch, limit));
    }

    fn send(&mut self, context: &mut Context, batch: &mut Batch) -> Sent {
        self.seat.with(|lane| lane.send(context, batch)).unwrap_or_default()
    }

    fn is_up(&self) -> bool {
        self.seat.with(|lane| lane.is_up()) == Some(true)
    }

    fn sleep(&mut self) -> Sleep<'_> {
        self.seat.sleep(&mut self.bell)
    }

    fn wake(&mut self) {
        self.bell = None;
    }

    fn close(&mut self, context: &mut Context) {
        self.wake();
        self.seat.with(|lane| lane.close(context));
        self.seat.replace(None);
    }

    fn rings(&self) -> Option<Rings> {
        self.seat.with(|lane| lane.rings())?
    }

    fn room(&self) -> usize {
        self.seat.with(|lane| lane.room()).unwrap_or(0)
    }
}
