//! Joins a port of penstock's to a mock peer, and passes frames between peers.

use std::path::PathBuf;

use rustix::net::SocketAddrUnix;

use crate::{
    common::{eventually, frames, process::Folder, run::Run},
    peer::{Peer, Terms, control::Socket},
};

/// The part that penstock plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Server,
    Client,
    ZeroCopy,
}

pub const ROLES: [Role; 3] = [Role::Server, Role::Client, Role::ZeroCopy];

impl Role {
    pub fn options(self) -> &'static str {
        match self {
            Self::Server => "role=server",
            Self::Client => "role=client",
            Self::ZeroCopy => "role=client,zero_copy=true",
        }
    }
}

/// A socket for the port of the same name.
pub struct Wire {
    pub device: String,
    pub path: PathBuf,
    port: &'static str,
    address: SocketAddrUnix,
    listener: Option<Socket>,
}

impl Wire {
    pub fn new(folder: &Folder, port: &'static str, role: Role) -> Self {
        let name = format!("{port}.sock");
        Self::at(&name, SocketAddrUnix::new(folder.path(&name)).unwrap(), folder, port, role)
    }

    pub fn abstract_named(folder: &Folder, port: &'static str, role: Role) -> Self {
        let name = folder.path(port).display().to_string();
        Self::at(
            &format!("@{name}"),
            SocketAddrUnix::new_abstract_name(name.as_bytes()).unwrap(),
            folder,
            port,
            role,
        )
    }

    fn at(name: &str, address: SocketAddrUnix, folder: &Folder, port: &'static str, role: Role) -> Self {
        println!("port {port}: {role:?} on {name}");
        let listener = (role != Role::Server).then(|| Socket::listen(&address));
        let device = format!("memif:{name},{}", role.options());
        Self { device, path: folder.path(&format!("{port}.sock")), port, address, listener }
    }

    pub fn with(self, options: &str) -> Self {
        Self { device: format!("{},{options}", self.device), ..self }
    }

    /// The port's name and device.
    pub fn port(&self) -> (&str, &str) {
        (self.port, &self.device)
    }

    /// A connection on which nothing has been said.
    pub fn socket(&self) -> Socket {
        self.listener.as_ref().map_or_else(|| Socket::connect(&self.address), Socket::accept)
    }

    /// An error is penstock's reason for hanging up.
    pub fn shake_hands(&self, terms: Terms) -> Result<Peer, String> {
        if self.listener.is_some() {
            Peer::server(self.socket(), terms)
        } else {
            Peer::client(self.socket(), terms)
        }
    }

    /// Brings up the link of a port that is down, or about to be.
    #[track_caller]
    pub fn link(&self, run: &Run, terms: Terms) -> Peer {
        run.wait_for_port(self.port, "up", false);
        let peer = self.shake_hands(terms).unwrap();
        run.wait_for_port(self.port, "up", true);
        peer
    }
}

#[track_caller]
pub fn send(peer: &Peer, frame: &[u8]) {
    eventually("room to send", || peer.senders[0].try_send(frame).then_some(()));
}

#[track_caller]
pub fn receive(peer: &Peer) -> Vec<u8> {
    eventually("a frame", || peer.receivers.iter().find_map(|ring| ring.try_receive()))
}

/// Sends `frames` in at `from`, which must all come out at `to`, in order and intact. No more are
/// ever on the way than `to` has room for, so nothing depends on who runs when.
#[track_caller]
pub fn pass(from: &Peer, to: &Peer, frames: &[Vec<u8>]) {
    let place = to.receivers[0].place;
    let slots =
        |frame: &[u8]| frame.len().div_ceil(place.own_buffers.map_or(2048, |buffer| buffer.len as usize));
    let (mut unsent, mut room) = (frames.iter().peekable(), place.slots);
    for (index, wanted) in frames.iter().enumerate() {
        let found = eventually("a frame to pass", || {
            while let Some(frame) =
                unsent.next_if(|frame| slots(frame) <= room && from.senders[0].try_send(frame))
            {
                room -= slots(frame);
            }
            to.receivers.iter().find_map(|ring| ring.try_receive())
        });
        assert!(found == *wanted, "frame {index} of {} bytes came as {} others", wanted.len(), found.len());
        room += slots(wanted);
    }
}

/// A few frames must come back from a port that is patched to itself.
#[track_caller]
pub fn assert_reflects(peer: &Peer) {
    pass(peer, peer, &frames([60, 1514, 61]));
}
