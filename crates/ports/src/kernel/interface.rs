//! Asking Linux about an interface, in the calling thread's network namespace (rtnetlink(7)).

use std::io;

use penstock_packet::{Mac, field};
use rustix::{
    io::Errno,
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType},
};

/// The lengths of `nlmsghdr` and of the `ifinfomsg` behind it.
const HEADER_LEN: usize = 16;
const LINK_LEN: usize = 16;
/// Where `tx_dropped` lies in `rtnl_link_stats64`.
const TX_DROPPED_AT: usize = 7 * 8;

/// An interface at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interface {
    /// Its number.
    pub index: u32,
    /// Its address, if it carries Ethernet frames.
    pub mac: Option<Mac>,
    /// The longest packet that it sends.
    pub mtu: u32,
    /// Whether it is up and has a carrier.
    pub is_running: bool,
    /// How many frames it has dropped instead of sending them.
    pub tx_dropped: u64,
}

impl Interface {
    /// The one called `name`, if there is one.
    pub fn named(name: &str) -> io::Result<Option<Self>> {
        let answer = match ask(libc::RTM_GETLINK, name, 0) {
            Err(Errno::NODEV) => return Ok(None),
            answer => answer?,
        };
        let (link, mut attributes) = answer.split_at_checked(LINK_LEN).ok_or(Errno::BADMSG)?;
        let is_ethernet =
            matches!(u16::from_ne_bytes(field(link, 2)), libc::ARPHRD_ETHER | libc::ARPHRD_LOOPBACK);
        let mut found = Self {
            index: u32::from_ne_bytes(field(link, 4)),
            is_running: i32::from_ne_bytes(field(link, 8)) & libc::IFF_RUNNING != 0,
            ..Self::default()
        };
        while let Some(header) = attributes.first_chunk::<4>() {
            let [len, kind] = [0, 2].map(|at| u16::from_ne_bytes(field(header, at)));
            let value = attributes.get(4..len.into()).ok_or(Errno::BADMSG)?;
            match (kind, value.len()) {
                (libc::IFLA_ADDRESS, 6) if is_ethernet => found.mac = Some(Mac(field(value, 0))),
                (libc::IFLA_MTU, 4) => found.mtu = u32::from_ne_bytes(field(value, 0)),
                (libc::IFLA_STATS64, 64..) => {
                    found.tx_dropped = u64::from_ne_bytes(field(value, TX_DROPPED_AT))
                }
                _ => {}
            }
            attributes = attributes.get(usize::from(len).next_multiple_of(4)..).unwrap_or_default();
        }
        Ok(Some(found))
    }

    pub(super) fn set_up(name: &str) -> io::Result<()> {
        Ok(ask(libc::RTM_SETLINK, name, libc::IFF_UP as u32).map(drop)?)
    }
}

/// The node that sysfs gives for an interface's device, or for the PCI function behind a virtio one.
pub fn numa_node(name: &str) -> Option<usize> {
    let read = |file| std::fs::read_to_string(format!("/sys/class/net/{name}/device/{file}"));
    read("numa_node").or_else(|_| read("../numa_node")).ok()?.trim().parse().ok()
}

/// Sends a request that sets `flags` on an interface, and gives the body of the first answer.
fn ask(kind: u16, name: &str, flags: u32) -> Result<Vec<u8>, Errno> {
    let attribute_len = 4 + name.len() + 1;
    let len = HEADER_LEN + LINK_LEN + attribute_len.next_multiple_of(4);
    let mut request = [
        &(len as u32).to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &((libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16).to_ne_bytes(),
        // The sequence number and sender, then the family, type and index.
        &[0; 16],
        &flags.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &(attribute_len as u16).to_ne_bytes(),
        &libc::IFLA_IFNAME.to_ne_bytes(),
        name.as_bytes(),
    ]
    .concat();
    request.resize(len, 0);
    let socket = net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    net::send(&socket, &request, SendFlags::empty())?;
    let mut answer = vec![0; 1 << 15];
    let (len, _) = rustix::io::retry_on_intr(|| net::recv(&socket, &mut answer[..], RecvFlags::empty()))?;
    let body = answer.get(HEADER_LEN..len).filter(|body| body.len() >= 4).ok_or(Errno::BADMSG)?;
    match (u16::from_ne_bytes(field(&answer, 4)).into(), i32::from_ne_bytes(field(body, 0))) {
        (libc::NLMSG_ERROR, code @ -4095..0) => Err(Errno::from_raw_os_error(-code)),
        _ => Ok(body.to_vec()),
    }
}
