//! A veth pair between the node and a pod.

mod ingress;
mod inside;

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    thread,
    time::Duration,
};

pub use inside::{check, configure};
use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL};
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};
use penstock_host::netlink;
use penstock_packet::Mac;
use penstock_ports::kernel::Interface;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::error::{Code, Error, warn};

/// A pod's network namespace.
pub struct Namespace(File);

impl Namespace {
    pub fn open(path: &str) -> Result<Self, Error> {
        let unfit = |code, why: String| Error::new(code, format!("CNI_NETNS is {path:?}, which {why}"));
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let namespace =
            Self(file.map_err(|error| unfit(Code::UnknownContainer, format!("does not open: {error}")))?);
        namespace.within(|| Ok(())).map_err(|error| {
            unfit(Code::Environment, format!("is no network namespace that can be entered: {error}"))
        })?;
        let identity = |found: fs::Metadata| (found.dev(), found.ino());
        if namespace.0.metadata().map(identity).ok() == fs::metadata("/proc/self/ns/net").map(identity).ok() {
            return Err(unfit(Code::Environment, "is the node's own".into()));
        }
        Ok(namespace)
    }

    /// Runs `work` on a thread that has entered it.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let entered = || {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))?;
            work()
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, entered)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn link(attributes: Vec<LinkAttribute>, flags: LinkFlags) -> LinkMessage {
    let mut link = LinkMessage::default();
    (link.header.flags, link.header.change_mask, link.attributes) = (flags, flags, attributes);
    link
}

fn set_up(name: &str) -> io::Result<()> {
    netlink::tell(libc::RTM_SETLINK, 0, &link(vec![LinkAttribute::IfName(name.into())], LinkFlags::Up))
}

/// It is no fault if the kernel lacks the family.
fn set_option(family: &str, interface: &str, option: &str, value: &str) -> io::Result<()> {
    match fs::write(format!("/proc/sys/net/{family}/conf/{interface}/{option}"), value) {
        Err(error) if error.kind() == ErrorKind::NotFound && family == "ipv6" => Ok(()),
        outcome => outcome.map_err(|error| io::Error::new(error.kind(), format!("{option}: {error}"))),
    }
}

/// Makes the pair, with the node's end up. The pod's is born in its namespace, so it needs no passing name.
pub fn create(outer: &str, inner: &str, namespace: &Namespace, mac: Mac, mtu: u16) -> io::Result<()> {
    let end = |name: &str, more: Vec<LinkAttribute>| {
        [vec![LinkAttribute::IfName(name.into()), LinkAttribute::Mtu(mtu.into())], more].concat()
    };
    let placed = vec![LinkAttribute::Address(mac.0.into()), LinkAttribute::NetNsFd(namespace.0.as_raw_fd())];
    let peer = InfoVeth::Peer(link(end(inner, placed), LinkFlags::empty()));
    let info =
        LinkAttribute::LinkInfo(vec![LinkInfo::Kind(InfoKind::Veth), LinkInfo::Data(InfoData::Veth(peer))]);
    netlink::tell(
        libc::RTM_NEWLINK,
        NLM_F_CREATE | NLM_F_EXCL,
        &link(end(outer, vec![info]), LinkFlags::Noarp),
    )?;
    // Linux sees each frame too, and must neither take it in nor forward it.
    let index = Interface::named(outer)?.ok_or(ErrorKind::NotFound)?.index;
    if !ingress::drop_all(index)? {
        warn("this kernel lacks sch_ingress or cls_bpf, so the pod can broadcast to the node's UDP sockets");
    }
    // With no address, even a loose reverse-path filter passes only what comes from 0.0.0.0.
    set_option("ipv4", outer, "rp_filter", "1")?;
    set_option("ipv4", outer, "forwarding", "0")?;
    set_option("ipv6", outer, "disable_ipv6", "1")?;
    set_up(outer)
}

/// Linux can take a second to see a carrier, and the data plane would lose the first packets.
pub fn await_carrier(outer: &str) -> io::Result<()> {
    for _ in 0..200 {
        if Interface::named(outer)?.is_none_or(|found| found.is_running) {
            break;
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Removes both ends, if they are there. They also go by themselves, some time after their namespace.
pub fn remove(outer: &str) -> io::Result<()> {
    if Interface::named(outer)?.is_none() {
        return Ok(());
    }
    match netlink::tell(
        libc::RTM_DELLINK,
        0,
        &link(vec![LinkAttribute::IfName(outer.into())], LinkFlags::empty()),
    ) {
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(()),
        outcome => outcome,
    }
}
