//! A TAP, whose other end is an interface of Linux's.

use std::{
    fs::{File, OpenOptions},
    io::{self, ErrorKind, IoSlice},
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::OpenOptionsExt,
    },
    sync::Arc,
};

use penstock_runtime::{Batch, Context, MAX_FRAME, Offload};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
};

use super::{
    Interface, Spec, frames,
    queue::Lane,
    watch::{Attachment, Sight},
};

const CLONER: &str = "/dev/net/tun";
const TCP_OFFLOADS: u32 = libc::TUN_F_CSUM | libc::TUN_F_TSO4 | libc::TUN_F_TSO6 | libc::TUN_F_TSO_ECN;
/// Since Linux 6.2.
const UDP_OFFLOADS: u32 = libc::TUN_F_USO4 | libc::TUN_F_USO6;

pub struct Tap {
    spec: Spec,
    first_queue: Option<Arc<File>>,
    /// Whether someone else made it, who is then left to make it again.
    is_foreign: bool,
    /// As last seen. It is out of sight once it has been moved to another namespace.
    seen: Interface,
}

impl Tap {
    fn attach(&mut self) -> io::Result<Vec<Arc<File>>> {
        let Spec { interface: name, queues, .. } = &self.spec;
        let exists = Interface::named(name)?.is_some();
        if self.is_foreign && !exists {
            return Err(io::Error::other(format!("{name} is gone")));
        }
        let files: io::Result<Vec<_>> = match *queues {
            // Only a TAP with a single queue keeps other processes out.
            1 => open_queue(name, 0)
                .or_else(|error| match error.kind() {
                    ErrorKind::InvalidInput => open_queue(name, libc::IFF_MULTI_QUEUE),
                    _ => Err(error),
                })
                .map(|file| vec![file]),
            _ => (0..*queues).map(|_| open_queue(name, libc::IFF_MULTI_QUEUE)).collect(),
        };
        let files = files.map_err(|error| explain(name, &error))?;
        if !exists {
            Interface::set_up(name).map_err(|error| explain(name, &error))?;
        }
        (self.is_foreign, self.seen) = (exists, Interface::named(name)?.unwrap_or_default());
        self.first_queue = files.first().cloned();
        Ok(files)
    }

    /// The descriptor is writable while the interface is up and in error once that is deleted, in
    /// whichever namespace.
    fn state(&self) -> PollFlags {
        let Some(file) = &self.first_queue else { return PollFlags::ERR };
        let mut polled = [PollFd::new(file, PollFlags::OUT)];
        let _ = poll(&mut polled, Some(&Timespec::default()));
        polled[0].revents()
    }
}

impl Attachment for Tap {
    type Lane = Arc<File>;

    fn new(spec: Spec) -> Self {
        Self { spec, first_queue: None, is_foreign: false, seen: Interface::default() }
    }

    fn look(&mut self) -> io::Result<Sight<Self::Lane>> {
        let fresh = if self.state().contains(PollFlags::ERR) { self.attach()? } else { Vec::new() };
        let now = Interface::named(&self.spec.interface)?.filter(|now| now.index == self.seen.index);
        let overruns = now.map_or(0, |now| {
            now.tx_dropped.saturating_sub(std::mem::replace(&mut self.seen, now).tx_dropped)
        });
        Ok(Sight { is_up: self.state() == PollFlags::OUT, overruns, fresh })
    }
}

fn open_queue(name: &str, more_flags: i32) -> io::Result<Arc<File>> {
    let file = OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(CLONER)?;
    let check = |outcome| if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
    // SAFETY: zeroes are a valid `ifreq`, and each call gets the argument that it is defined with.
    unsafe {
        let (descriptor, mut request) = (file.as_raw_fd(), std::mem::zeroed::<libc::ifreq>());
        request.ifr_name.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte as _);
        request.ifr_ifru.ifru_flags =
            (libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR | more_flags) as _;
        check(libc::ioctl(descriptor, libc::TUNSETIFF, &raw mut request))?;
        check(libc::ioctl(descriptor, libc::TUNSETVNETHDRSZ, &(Offload::VIRTIO_LEN as libc::c_int)))?;
        let offer =
            |offloads| check(libc::ioctl(descriptor, libc::TUNSETOFFLOAD, libc::c_ulong::from(offloads)));
        offer(TCP_OFFLOADS | UDP_OFFLOADS).or_else(|_| offer(TCP_OFFLOADS))?;
    }
    Ok(Arc::new(file))
}

fn explain(name: &str, error: &io::Error) -> io::Error {
    let hint = match Errno::from_io_error(error) {
        Some(Errno::PERM) => {
            format!("give penstock CAP_NET_ADMIN, or make it first: ip tuntap add {name} mode tap user $USER")
        }
        Some(Errno::ACCESS) => format!("let this user read and write {CLONER}"),
        Some(Errno::NOENT | Errno::NODEV) => {
            format!("load the tun module, or pass {CLONER} into the container")
        }
        Some(Errno::BUSY) => "stop the process that has it open, or choose another name".into(),
        Some(Errno::INVAL) => {
            format!(
                "it must be a TAP, made with multi_queue if queues= is over 1; for any other, use packet:{name}"
            )
        }
        _ => return io::Error::other(format!("cannot open the TAP {name}: {error}")),
    };
    io::Error::new(error.kind(), format!("cannot open the TAP {name}: {error}; {hint}"))
}

impl Lane for Arc<File> {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        let mut bytes = 0;
        for _ in 0..limit {
            match frames::read((**self).as_fd(), MAX_FRAME, None, context, batch) {
                Ok(len) if bytes + len < frames::MOST_BYTES => bytes += len,
                _ => break,
            }
        }
    }

    fn write(&mut self, frames: &[&[IoSlice]]) -> Result<usize, Errno> {
        rustix::io::writev(&**self, frames[0]).map(|_| 1)
    }
}
