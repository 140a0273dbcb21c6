//! The control socket and its messages.

use std::{
    io::{IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{BorrowedFd, OwnedFd},
};

use rustix::{
    cmsg_space,
    net::{
        self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
        sockopt::{Timeout, set_socket_timeout},
    },
};

use crate::common::PATIENCE;

pub const ACK: u16 = 1;
pub const HELLO: u16 = 2;
pub const INIT: u16 = 3;
pub const ADD_REGION: u16 = 4;
pub const ADD_RING: u16 = 5;
pub const CONNECT: u16 = 6;
pub const CONNECTED: u16 = 7;
pub const DISCONNECT: u16 = 8;

const MESSAGE_LEN: usize = 128;

/// Packs `(value, width in bytes)` fields.
pub fn packed(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|(value, width)| value.to_le_bytes().into_iter().take(*width)).collect()
}

/// The number of `width` bytes at `at`.
pub fn number(bytes: &[u8], at: usize, width: usize) -> u64 {
    bytes[at..at + width].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

pub fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field.split(|&byte| byte == 0).next().unwrap()).into()
}

pub struct Message {
    pub kind: u16,
    /// All that follows the type.
    pub body: Vec<u8>,
    pub descriptor: Option<OwnedFd>,
}

/// No wait on it is endless.
pub struct Socket(OwnedFd);

impl Socket {
    pub fn connect(address: &SocketAddrUnix) -> Self {
        let socket = Self::new();
        net::connect(&socket.0, address).unwrap();
        socket
    }

    pub fn listen(address: &SocketAddrUnix) -> Self {
        let socket = Self::new();
        net::bind(&socket.0, address).and_then(|()| net::listen(&socket.0, 8)).unwrap();
        socket
    }

    pub fn accept(&self) -> Self {
        Self::impatient(net::accept_with(&self.0, SocketFlags::CLOEXEC).expect("a client"))
    }

    fn new() -> Self {
        Self::impatient(
            net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None).unwrap(),
        )
    }

    fn impatient(socket: OwnedFd) -> Self {
        set_socket_timeout(&socket, Timeout::Recv, Some(PATIENCE)).unwrap();
        Self(socket)
    }

    pub fn send(&self, kind: u16, body: &[u8], descriptor: Option<BorrowedFd>) {
        let mut message = [&kind.to_le_bytes(), body].concat();
        message.resize(MESSAGE_LEN, 0);
        self.send_bytes(&message, descriptor);
    }

    pub fn send_bytes(&self, bytes: &[u8], descriptor: Option<BorrowedFd>) {
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            assert!(control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice())));
        }
        net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL).unwrap();
    }

    /// The next message, or the reason that came with DISCONNECT.
    #[track_caller]
    pub fn receive(&self) -> Result<Message, String> {
        let mut bytes = [0; 2 * MESSAGE_LEN];
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::io::retry_on_intr(|| {
            net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)
        });
        assert_eq!(received.expect("a message").bytes, MESSAGE_LEN);
        let descriptor = control.drain().find_map(|item| match item {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        match number(&bytes, 0, 2) as u16 {
            DISCONNECT => Err(text(&bytes[6..102])),
            kind => Ok(Message { kind, body: bytes[2..MESSAGE_LEN].to_vec(), descriptor }),
        }
    }

    /// The body of the next message, which must be of this `kind` or DISCONNECT.
    #[track_caller]
    pub fn expect(&self, kind: u16) -> Result<Vec<u8>, String> {
        let message = self.receive()?;
        assert_eq!(message.kind, kind);
        Ok(message.body)
    }
}
