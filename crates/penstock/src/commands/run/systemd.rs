//! Tells a service manager what state the data plane is in, as sd_notify(3) describes.

use std::{
    env,
    ffi::OsStr,
    io,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            ffi::OsStrExt,
            net::{SocketAddr, UnixDatagram},
        },
    },
    sync::{Mutex, PoisonError},
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};

const PATIENCE: Duration = Duration::from_secs(1);

/// Nothing is said after that, not even by a reload that was under way.
static IS_STOPPING: Mutex<bool> = Mutex::new(false);

/// `status` is a line for `systemctl status`.
pub fn ready(status: &str) {
    tell(&format!("READY=1\nSTATUS={}", status.lines().next().unwrap_or_default()), false);
}

pub fn reloading() {
    let now = clock_gettime(ClockId::Monotonic);
    tell(&format!("RELOADING=1\nMONOTONIC_USEC={}", now.tv_sec * 1_000_000 + now.tv_nsec / 1000), false);
}

pub fn stopping() {
    tell("STOPPING=1", true);
}

fn tell(message: &str, is_last: bool) {
    let mut is_stopping = IS_STOPPING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(socket) = env::var_os("NOTIFY_SOCKET").filter(|socket| !socket.is_empty() && !*is_stopping)
        && let Err(error) = send(&socket, message)
    {
        tracing::warn!("cannot notify the service manager at {}: {error}", socket.display());
    }
    *is_stopping |= is_last;
}

fn send(socket: &OsStr, message: &str) -> io::Result<()> {
    let address = match socket.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(socket)?,
    };
    let sender = UnixDatagram::unbound()?;
    sender.set_write_timeout(Some(PATIENCE))?;
    sender.send_to_addr(message.as_bytes(), &address).map(drop)
}
