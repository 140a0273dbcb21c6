//! A thread for each device, which does what would hold up a worker: it follows the link, collects
//! Linux's drop counts, and opens the interface again.

use std::{
    io,
    sync::{
        Arc,
        atomic::Ordering::Relaxed,
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{
    Spec,
    queue::{Lane, Mailbox, Queue},
};
use crate::{Device, Port};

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
    mailboxes: Vec<Arc<Mailbox<A::Lane>>>,
    last_report: String,
}

impl<A: Attachment> Watch<A> {
    fn pass_on(&mut self, sight: io::Result<Sight<A::Lane>>) {
        let is_up = sight.as_ref().is_ok_and(|sight| sight.is_up);
        let report = match sight {
            Ok(Sight { overruns, fresh, .. }) => {
                self.mailboxes[0].overruns.fetch_add(overruns, Relaxed);
                self.mailboxes.iter().zip(fresh).for_each(|(mailbox, lane)| drop(mailbox.post(lane)));
                if is_up {
                    "link up".into()
                } else {
                    format!("link down: {} is down or has no carrier", self.interface)
                }
            }
            Err(error) => format!("link down: {error}"),
        };
        for mailbox in &self.mailboxes {
            mailbox.is_up.store(is_up, Relaxed);
            drop(mailbox.take_stale());
        }
        if report != self.last_report {
            match is_up {
                true => tracing::info!("port {}: {report}", self.port),
                false => tracing::warn!("port {}: {report}", self.port),
            }
            self.last_report = report;
        }
    }
}

/// Ends the thread when dropped.
struct Keeper(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Drop for Keeper {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

pub fn start<A: Attachment>(port: &str, spec: &Spec) -> io::Result<Device> {
    let mut attachment = A::new(spec.clone());
    let first = attachment.look()?;
    let mailboxes: Vec<_> = (0..spec.queues).map(|_| Arc::new(Mailbox::new())).collect();
    let queues =
        mailboxes.iter().map(|mailbox| Box::new(Queue::new(Arc::clone(mailbox))) as Box<dyn Port>).collect();
    let (port, interface) = (port.into(), spec.interface.clone());
    let mut watch = Watch { port, interface, attachment, mailboxes, last_report: String::new() };
    watch.pass_on(Ok(first));

    let (stop, stopped) = mpsc::channel();
    let thread = thread::Builder::new().name("link-watch".into()).spawn(move || {
        while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
            let sight = watch.attachment.look();
            watch.pass_on(sight);
        }
    })?;
    Ok(Device { queues, keeper: Box::new(Keeper(Some((stop, thread)))), flow_offload: None })
}
