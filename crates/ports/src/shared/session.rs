//! One secondary's stay, from its welcome until its buffers are back.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    sync::{Arc, OnceLock},
};

use penstock_runtime::{Doorbell, Pool, memory::SharedMemory, wait_readable};

use super::{
    Spec,
    lane::{Lane, Side},
    ledger::Ledger,
    lender::{Berth, Lender, Link},
    message::Message,
};
use crate::{memif::Channel, threads::link_thread};

/// What a port has for a secondary.
pub struct Offer {
    pub port: String,
    pub spec: Spec,
    pub pool: Arc<Pool>,
    pub berths: Vec<Arc<Berth>>,
}

/// What a secondary is sent besides the pool, once its queues are ready.
pub struct Fittings {
    rings: Arc<SharedMemory>,
    bells: Vec<Doorbell>,
    link: Arc<Link>,
}

impl Fittings {
    /// Readies every queue of `offer`, or none.
    pub fn install(offer: &Offer) -> io::Result<Self> {
        let Spec { queues, ring, .. } = offer.spec;
        let rings = Arc::new(SharedMemory::new("penstock-rings", queues * Lane::bytes(ring), &[])?);
        let bells = (0..queues).map(|_| Doorbell::new()).collect::<io::Result<Vec<_>>>()?;
        let lane = |(index, bell): (usize, &Doorbell)| {
            Ok(Lane::new(
                &rings,
                index,
                ring,
                Side::Primary,
                Doorbell::adopt(bell.as_fd().try_clone_to_owned()?)?,
            ))
        };
        let lanes = bells.iter().enumerate().map(lane).collect::<io::Result<Vec<_>>>()?;
        let ledger = Ledger::new(&offer.pool, queues, offer.spec.buffers_per_queue());
        let link = Arc::new(Link { ledger, fault: OnceLock::new(), fault_bell: Doorbell::new()? });
        for (berth, lane) in offer.berths.iter().zip(lanes) {
            berth.connect(Lender::new(lane, Arc::clone(&link)));
        }
        Ok(Self { rings, bells, link })
    }
}

pub struct Session {
    channel: Channel,
    link: Arc<Link>,
    pub process: i32,
    pub is_up: bool,
}

impl Session {
    pub fn welcome(offer: &Offer, fittings: Fittings, channel: Channel, process: i32) -> Self {
        let bells = offer.berths.iter().zip(&fittings.bells).flat_map(|(berth, bell)| [&berth.bell, bell]);
        let memories = [offer.pool.memory().file(), fittings.rings.file()];
        let descriptors: Vec<_> = memories.into_iter().chain(bells.map(AsFd::as_fd)).collect();
        let shape = format!("{} {}", offer.spec.queues, offer.spec.ring);
        let told = Message::Welcome(shape).send(&channel, &descriptors);
        let mut session = Self { channel, link: fittings.link, process, is_up: true };
        match told {
            Ok(()) => tracing::info!("port {}: link up, to process {process}", offer.port),
            Err(error) => session.end(offer, &format!("cannot write to the secondary: {error}")),
        }
        session
    }

    /// One of these is readable when there is something to [`attend`](Self::attend) to.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.channel.as_fd(), self.link.fault_bell.as_fd()]
    }

    /// Deals with all that has happened. There is no session left once the buffers are back.
    pub fn attend(mut self, offer: &Offer) -> Option<Self> {
        self.link.fault_bell.clear();
        if let Some(&fault) = self.link.fault.get() {
            self.end(offer, fault);
        }
        while wait_readable(&[self.channel.as_fd()], Some(Default::default())).is_some() {
            let Some((message, _)) = Message::receive(&self.channel) else {
                self.end(offer, "the secondary has gone");
                // SAFETY: its socket has closed, and no berth has a lane.
                unsafe { self.link.ledger.reclaim() };
                return None;
            };
            self.end(offer, &message.into_reason());
        }
        Some(self)
    }

    fn end(&mut self, offer: &Offer, reason: &str) {
        if self.is_up {
            self.hang_up(offer, reason, false);
            tracing::warn!("port {}: link down: {reason}", offer.port);
        }
    }

    fn hang_up(&mut self, offer: &Offer, reason: &str, may_read_on: bool) {
        self.is_up = false;
        // It fails if the secondary has gone, which the socket shows too.
        let _ = Message::End(reason.into()).send(&self.channel, &[]);
        offer.berths.iter().for_each(|berth| berth.disconnect(may_read_on));
    }

    /// Ends the link of a port that is closing. The secondary's buffers stay its own until it lets go.
    pub fn outlive(mut self, offer: &Offer) {
        self.hang_up(offer, "the port has closed", true);
        let wait = move || {
            while wait_readable(&[self.channel.as_fd()], None).is_none()
                || Message::receive(&self.channel).is_some()
            {}
            // SAFETY: its socket has closed, and no berth has a lane.
            unsafe { self.link.ledger.reclaim() };
        };
        if let Err(error) = link_thread("shared").spawn(wait) {
            tracing::warn!("port {}: the secondary's buffers will stay lent: {error}", offer.port);
        }
    }
}
