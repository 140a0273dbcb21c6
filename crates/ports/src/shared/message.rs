//! What the two processes say on their socket: a word, a space and some text.
//!
//! `hello` and `end` must stay as they are, so that any two versions can tell each other no.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Duration,
};

use penstock_runtime::Pool;
use rustix::{
    cmsg_space,
    net::{
        self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags,
    },
};

use crate::memif::Channel;

/// The longest wait for each step of the handshake.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Goes up with any change to the rings or messages.
const LAYOUT: u32 = 1;
/// The most that Linux passes at once.
const MOST_DESCRIPTORS: usize = 253;

/// What must be the same in both processes.
pub fn version() -> String {
    format!("penstock {} (layout {LAYOUT}.{})", env!("CARGO_PKG_VERSION"), Pool::STRIDE)
}

pub enum Message {
    /// From a secondary, with its [`version`].
    Hello(String),
    /// The queues and their slots. With it come the pool, the rings, and for each queue the
    /// primary's bell and the secondary's.
    Welcome(String),
    /// From either, with the reason. The secondary may still hold buffers.
    End(String),
}

impl Message {
    pub fn send(&self, channel: &Channel, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let text = match self {
            Self::Hello(version) => format!("hello {version}"),
            Self::Welcome(shape) => format!("welcome {shape}"),
            Self::End(reason) => format!("end {reason}"),
        };
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        net::sendmsg(channel, &[IoSlice::new(text.as_bytes())], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// The next message on a `channel` that is readable, or `None` if the peer has closed it.
    pub fn receive(channel: &Channel) -> Option<(Self, Vec<OwnedFd>)> {
        let (mut bytes, mut space) =
            ([0; 512], [MaybeUninit::uninit(); cmsg_space!(ScmRights(MOST_DESCRIPTORS))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let pieces = &mut [IoSliceMut::new(&mut bytes)];
        let len = match net::recvmsg(channel.as_fd(), pieces, &mut control, RecvFlags::CMSG_CLOEXEC) {
            Ok(received) if received.bytes > 0 => received.bytes,
            Ok(_) | Err(rustix::io::Errno::CONNRESET) => return None,
            Err(error) => return Some((Self::End(format!("cannot read the socket: {error}")), Vec::new())),
        };
        let mut descriptors = Vec::new();
        for item in control.drain() {
            if let RecvAncillaryMessage::ScmRights(more) = item {
                descriptors.extend(more);
            }
        }
        let text = String::from_utf8_lossy(&bytes[..len]).replace(char::is_control, " ");
        let message = match text.split_once(' ') {
            Some(("hello", version)) => Self::Hello(version.into()),
            Some(("welcome", shape)) => Self::Welcome(shape.into()),
            Some(("end", reason)) => Self::End(reason.into()),
            _ => Self::End("the other end does not speak as a shared device does".into()),
        };
        Some((message, descriptors))
    }

    /// Why a running link ends, on getting this.
    pub fn into_reason(self) -> String {
        match self {
            Self::End(reason) => reason,
            _ => "a set-up message came on a running link".into(),
        }
    }
}
