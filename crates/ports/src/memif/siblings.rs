//! Regions that a client has sent for one port, which can stand in for those of another.
//!
//! Zero-copy DPDK 22.11 lends all its ports the same memory, but sends the right file only for the
//! first. The others get a region of the same number and size with some shorter file.

use std::{
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use super::socket::Channel;

static SENT: Mutex<Vec<Weak<RegionFile>>> = Mutex::new(Vec::new());

/// A region's file. It can stand in for as long as it is kept.
pub struct RegionFile {
    /// The process that sent it, and the region's number and size.
    identity: (libc::pid_t, u16, u64),
    file: OwnedFd,
}

impl RegionFile {
    /// `file`, unless that is too short and the same process has sent the region before.
    pub fn choose(channel: &Channel, index: u16, size: u64, file: OwnedFd) -> Arc<Self> {
        let identity = (process_of(channel.as_fd()), index, size);
        let is_whole = rustix::fs::fstat(&file).is_ok_and(|status| status.st_size.max(0) as u64 >= size);
        let given = Arc::new(Self { identity, file });
        let mut sent = SENT.lock().unwrap_or_else(PoisonError::into_inner);
        sent.retain(|region| region.strong_count() > 0);
        if !is_whole {
            let mut earlier = sent.iter().filter_map(Weak::upgrade);
            return earlier.find(|region| region.identity == identity).unwrap_or(given);
        } else if identity.0 != 0 {
            sent.push(Arc::downgrade(&given));
        }
        given
    }
}

impl AsFd for RegionFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// The process at the other end, or 0 if it is outside our namespace, which rustix cannot express.
fn process_of(socket: BorrowedFd) -> libc::pid_t {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the call writes at most `len` bytes to `peer`, and none if it fails.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    peer.pid
}
