//! Messages on the control socket. Their numbers are in the host's byte order.

use std::{
    io::IoSliceMut,
    mem::MaybeUninit,
    os::fd::{BorrowedFd, OwnedFd},
};

use rustix::{
    cmsg_space,
    io::Errno,
    net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags},
};

pub const GET_FEATURES: u32 = 1;
pub const SET_FEATURES: u32 = 2;
pub const SET_OWNER: u32 = 3;
pub const RESET_OWNER: u32 = 4;
pub const SET_MEM_TABLE: u32 = 5;
pub const SET_VRING_NUM: u32 = 8;
pub const SET_VRING_ADDR: u32 = 9;
pub const SET_VRING_BASE: u32 = 10;
pub const GET_VRING_BASE: u32 = 11;
pub const SET_VRING_KICK: u32 = 12;
pub const SET_VRING_CALL: u32 = 13;
pub const SET_VRING_ERR: u32 = 14;
pub const GET_PROTOCOL_FEATURES: u32 = 15;
pub const SET_PROTOCOL_FEATURES: u32 = 16;
pub const GET_QUEUE_NUM: u32 = 17;
pub const SET_VRING_ENABLE: u32 = 18;

pub const MOST_REGIONS: usize = 8;
const HEADER_LEN: usize = 12;
/// That of a full memory table.
const LONGEST_BODY: usize = 8 + 32 * MOST_REGIONS;
const VERSION: u32 = 1;
const VERSION_MASK: u32 = 3;
const IS_REPLY: u32 = 1 << 2;
const NEEDS_REPLY: u32 = 1 << 3;

/// A request, or as much of one as has come.
#[derive(Default)]
pub struct Message {
    bytes: Vec<u8>,
    pub files: Vec<OwnedFd>,
}

impl Message {
    fn header(&self, word: usize) -> u32 {
        u32::from_ne_bytes(penstock_packet::field(&self.bytes, 4 * word))
    }

    pub fn request(&self) -> u32 {
        self.header(0)
    }

    pub fn needs_reply(&self) -> bool {
        self.header(1) & NEEDS_REPLY != 0
    }

    fn body<const N: usize>(&self, at: usize) -> Result<[u8; N], String> {
        let bytes = self.bytes.get(HEADER_LEN + at..).and_then(<[u8]>::first_chunk);
        bytes.copied().ok_or_else(|| format!("request {} is too short", self.request()))
    }

    pub fn u32_at(&self, at: usize) -> Result<u32, String> {
        self.body(at).map(u32::from_ne_bytes)
    }

    pub fn u64_at(&self, at: usize) -> Result<u64, String> {
        self.body(at).map(u64::from_ne_bytes)
    }

    fn missing(&self) -> Result<usize, String> {
        if self.bytes.len() < HEADER_LEN {
            Ok(HEADER_LEN - self.bytes.len())
        } else if self.header(1) & VERSION_MASK != VERSION || self.header(2) as usize > LONGEST_BODY {
            Err("the peer sent something that is no vhost-user request".into())
        } else {
            Ok(HEADER_LEN + self.header(2) as usize - self.bytes.len())
        }
    }

    /// Reads on without waiting, and never past this message's end. Says whether it is whole.
    pub fn read_more(&mut self, socket: BorrowedFd) -> Result<bool, String> {
        let mut bytes = [0; LONGEST_BODY];
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MOST_REGIONS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let into = &mut [IoSliceMut::new(&mut bytes[..self.missing()?])];
        match net::recvmsg(socket, into, &mut control, RecvFlags::CMSG_CLOEXEC).map(|got| got.bytes) {
            Ok(0) | Err(Errno::CONNRESET) => return Err("the peer hung up".into()),
            Ok(len) => self.bytes.extend_from_slice(&bytes[..len]),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => return Err(format!("cannot read from the peer: {error}")),
        }
        for item in control.drain() {
            if let RecvAncillaryMessage::ScmRights(files) = item {
                self.files.extend(files);
            }
        }
        if self.files.len() > MOST_REGIONS {
            return Err("the peer sent too many descriptors".into());
        }
        Ok(self.missing()? == 0)
    }

    /// A peer that leaves so many replies unread that this one would have to wait is at fault.
    pub fn reply(&self, socket: BorrowedFd, body: [u8; 8]) -> Result<(), String> {
        let header = [self.request(), VERSION | IS_REPLY, body.len() as u32];
        let bytes = [bytemuck::bytes_of(&header), &body].concat();
        match net::send(socket, &bytes, SendFlags::NOSIGNAL) {
            Ok(len) if len == bytes.len() => Ok(()),
            Ok(_) | Err(Errno::AGAIN) => Err("the peer does not read its replies".into()),
            Err(error) => Err(format!("cannot write to the peer: {error}")),
        }
    }
}
