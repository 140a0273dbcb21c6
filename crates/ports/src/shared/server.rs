//! The thread of a primary's port, which admits one secondary at a time.

use std::{
    fs::{self, Permissions},
    io,
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::PermissionsExt,
    },
    sync::Arc,
    time::Duration,
};

use penstock_runtime::{Doorbell, Pool, wait_readable};
use rustix::process::geteuid;

use super::{
    Spec,
    lender::Berth,
    message::{Message, PATIENCE, version},
    session::{Fittings, Offer, Session},
};
use crate::{
    PortError,
    memif::{Channel, Listener, Socket},
    threads::Complaints,
};

/// The pause after a failure to accept, as when descriptors have run out.
const RETRY: Duration = Duration::from_millis(100);

pub struct Server {
    pub offer: Offer,
    listener: Listener,
}

impl Server {
    pub fn bind(port: &str, spec: &Spec, pool: &Arc<Pool>) -> Result<Self, PortError> {
        let failed = |error: io::Error| PortError::Failed(format!("cannot offer `{}`: {error}", spec.name));
        let path = spec.name.path().map_err(|error| PortError::BadInput(error.to_string()))?;
        let berths = (0..spec.queues).map(|_| Ok(Arc::new(Berth::new(Doorbell::new()?))));
        let berths = berths.collect::<io::Result<_>>().map_err(failed)?;
        let listener = Listener::bind(&Socket::Path(path.clone()))?;
        fs::set_permissions(path, Permissions::from_mode(0o600)).map_err(failed)?;
        Ok(Self {
            offer: Offer { port: port.into(), spec: spec.clone(), pool: Arc::clone(pool), berths },
            listener,
        })
    }

    pub fn serve(self, stop: &Doorbell) {
        let (mut session, complaints) = (None::<Session>, Complaints::default());
        loop {
            let watched = session.iter().flat_map(Session::descriptors);
            let descriptors: Vec<_> =
                [stop.as_fd(), self.listener.as_fd()].into_iter().chain(watched).collect();
            let caller = if wait_readable(&descriptors, None) == Some(1) { self.answer(stop) } else { None };
            // Only now, so that a secondary which died before this one called is not in its way.
            session = session.and_then(|session| session.attend(&self.offer));
            if stop.has_rung() {
                return session.into_iter().for_each(|session| session.outlive(&self.offer));
            }
            let Some(channel) = caller else { continue };
            match self.admit(&channel, session.as_ref()) {
                Ok((fittings, process)) => {
                    complaints.forget();
                    session = Some(Session::welcome(&self.offer, fittings, channel, process));
                }
                Err(reason) => {
                    complaints.log(format!("port {}: refused a secondary: {reason}", self.offer.port));
                    let _ = Message::End(reason).send(&channel, &[]);
                }
            }
        }
    }

    /// The next caller, once it has spoken.
    fn answer(&self, stop: &Doorbell) -> Option<Channel> {
        let channel =
            self.listener.accept().inspect_err(|_| _ = wait_readable(&[stop.as_fd()], Some(RETRY))).ok()?;
        (wait_readable(&[stop.as_fd(), channel.as_fd()], Some(PATIENCE)) == Some(1)).then_some(channel)
    }

    /// Readies the queues for the caller and gives its process id, or says why not.
    fn admit(&self, channel: &Channel, present: Option<&Session>) -> Result<(Fittings, i32), String> {
        let Some((Message::Hello(theirs), _)) = Message::receive(channel) else {
            return Err("the caller is no secondary".into());
        };
        let caller = caller_of(channel).map_err(|error| format!("cannot tell who calls: {error}"))?;
        if ![0, geteuid().as_raw()].contains(&caller.uid) {
            return Err(format!("only root and user {} may attach", geteuid().as_raw()));
        } else if theirs != version() {
            return Err(format!(
                "the primary is {} and the secondary is {theirs}; they must match",
                version()
            ));
        }
        match present {
            Some(Session { process, is_up: true, .. }) => {
                Err(format!("process {process} is attached already"))
            }
            Some(Session { process, .. }) => {
                Err(format!("process {process} was attached, and still has buffers"))
            }
            None => match Fittings::install(&self.offer) {
                Ok(fittings) => Ok((fittings, caller.pid)),
                Err(error) => Err(format!("cannot make the rings: {error}")),
            },
        }
    }
}

/// A caller in a PID namespace that this process cannot see has the id 0, which rustix cannot give.
fn caller_of(channel: &Channel) -> io::Result<libc::ucred> {
    let (mut caller, mut len) = (libc::ucred { pid: 0, uid: !0, gid: !0 }, size_of::<libc::ucred>() as _);
    let socket = channel.as_fd().as_raw_fd();
    // SAFETY: the kernel writes at most `len` bytes of `caller`.
    match unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut caller).cast(), &mut len)
    } {
        0 => Ok(caller),
        _ => Err(io::Error::last_os_error()),
    }
}
