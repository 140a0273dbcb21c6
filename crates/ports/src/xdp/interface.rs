//! What is asked of, and changed in, the interface itself.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use rustix::net::{AddressFamily, SocketFlags, SocketType, netdevice, socket_with};

use crate::{PortError, kernel};

const GET_DRIVER: u32 = 0x03;
const GET_FLAGS: u32 = 0x25;
const SET_FLAGS: u32 = 0x26;
const GET_CHANNELS: u32 = 0x3c;
const STRIPS_TAGS: u32 = 1 << 8;

/// An interface, known by its index, so that another which takes its name is not mistaken for it.
pub struct Interface {
    /// Ties each question to the interface's network namespace.
    socket: OwnedFd,
    pub index: u32,
}

/// Undoes [`Interface::take_over`] when dropped.
pub struct Takeover {
    interface: Interface,
    stripped_tags: bool,
}

impl Interface {
    pub fn find(name: &str) -> Result<Self, PortError> {
        let failed = |error| PortError::Failed(format!("cannot look up the interface {name}: {error}"));
        let Some(found) = kernel::Interface::named(name).map_err(failed)?.filter(|found| found.mac.is_some())
        else {
            let remedy = "`ip link` lists those in this network namespace";
            return Err(PortError::BadInput(format!("there is no Ethernet interface `{name}`; {remedy}")));
        };
        let socket = socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None);
        Ok(Self { socket: socket.map_err(|error| failed(error.into()))?, index: found.index })
    }

    /// `command` must take an `ifreq`. Its data is `data`, which must be large enough for the answer.
    fn ask(&self, command: libc::c_ulong, data: &mut [u32]) -> io::Result<libc::ifreq> {
        // SAFETY: all zeroes are an `ifreq`, and the kernel keeps within that and `data`.
        unsafe {
            let mut request: libc::ifreq = std::mem::zeroed();
            request.ifr_ifru.ifru_ifindex = self.index as i32;
            if libc::ioctl(self.socket.as_raw_fd(), libc::SIOCGIFNAME as _, &raw mut request) == 0 {
                request.ifr_ifru.ifru_data = data.as_mut_ptr().cast();
                if libc::ioctl(self.socket.as_raw_fd(), command as _, &raw mut request) == 0 {
                    return Ok(request);
                }
            }
        }
        Err(io::Error::last_os_error())
    }

    /// The words of the answer, which has room for that of each command here.
    fn ethtool(&self, command: u32, value: u32) -> io::Result<[u32; 64]> {
        let mut words = [0; 64];
        (words[0], words[1]) = (command, value);
        self.ask(libc::SIOCETHTOOL, &mut words).map(|_| words)
    }

    /// A worker may ask this, as unlike netlink it waits for no lock.
    pub fn mtu_if_up(&self) -> Option<usize> {
        // SAFETY: any bits are an integer, and each command fills in the member that is read.
        unsafe {
            let flags = self.ask(libc::SIOCGIFFLAGS, &mut []).ok()?.ifr_ifru.ifru_flags;
            let mtu = self.ask(libc::SIOCGIFMTU, &mut []).ok()?.ifr_ifru.ifru_mtu;
            (i32::from(flags) & libc::IFF_RUNNING != 0).then_some(mtu as usize)
        }
    }

    /// One, if the driver does not say.
    pub fn receive_queues(&self) -> usize {
        let (receiving, combined) =
            self.ethtool(GET_CHANNELS, 0).map_or((0, 0), |words| (words[5], words[8]));
        (receiving + combined).max(1) as usize
    }

    pub fn is_veth(&self) -> bool {
        self.ethtool(GET_DRIVER, 0)
            .is_ok_and(|words| bytemuck::cast_slice(&words[1..]).starts_with(b"veth\0"))
    }

    /// Has it take in frames for every address, and leave their VLAN tags in them.
    pub fn take_over(&self) -> io::Result<Takeover> {
        // It receives nothing. The kernel ends its membership when it closes, even on SIGKILL.
        let socket = socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        let membership = libc::packet_mreq {
            mr_ifindex: self.index as i32,
            mr_type: libc::PACKET_MR_PROMISC as u16,
            mr_alen: 0,
            mr_address: [0; 8],
        };
        let (value, len) = ((&raw const membership).cast(), size_of_val(&membership) as u32);
        // SAFETY: the call reads only `membership`.
        if unsafe {
            libc::setsockopt(socket.as_raw_fd(), libc::SOL_PACKET, libc::PACKET_ADD_MEMBERSHIP, value, len)
        } != 0
        {
            return Err(io::Error::last_os_error());
        }
        let interface = Self { socket, index: self.index };
        let stripped_tags = interface.set_tag_stripping(false).unwrap_or_else(|error| {
            let name = netdevice::index_to_name(&self.socket, self.index).unwrap_or_default();
            tracing::warn!("cannot stop {name} stripping VLAN tags, which will be lost: {error}");
            false
        });
        Ok(Takeover { interface, stripped_tags })
    }

    /// Says whether it was on.
    fn set_tag_stripping(&self, is_on: bool) -> io::Result<bool> {
        let flags = self.ethtool(GET_FLAGS, 0)?[1];
        let was_on = flags & STRIPS_TAGS != 0;
        if was_on != is_on {
            self.ethtool(SET_FLAGS, flags ^ STRIPS_TAGS)?;
        }
        Ok(was_on)
    }
}

impl Drop for Takeover {
    fn drop(&mut self) {
        if self.stripped_tags {
            let _ = self.interface.set_tag_stripping(true);
        }
    }
}
