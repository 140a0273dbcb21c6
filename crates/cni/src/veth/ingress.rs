//! Keeping a pod's frames from the node's own stack. Packet sockets get them before traffic control does.

use std::io;

use netlink_packet_core::{DefaultNla, NLM_F_CREATE, NLM_F_EXCL};
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage, TcOption};
use penstock_host::netlink;

const TCA_BPF_OPS_LEN: u16 = 4;
const TCA_BPF_OPS: u16 = 5;
const TCA_BPF_FLAGS: u16 = 8;
const TCA_BPF_FLAG_ACT_DIRECT: u32 = 1;
const TC_ACT_SHOT: u32 = 2;
const QUEUE: TcHandle = TcHandle { major: u16::MAX, minor: 0 };
const PRIORITY: u32 = 1;

/// Drops all that arrives on the interface `index`. Says whether the kernel has the means.
pub fn drop_all(index: u32) -> io::Result<bool> {
    let mut queue = TcMessage::with_index(index as i32);
    (queue.header.parent, queue.header.handle) = (TcHandle::INGRESS, QUEUE);
    queue.attributes = vec![TcAttribute::Kind("ingress".into())];

    // One classic instruction gives the verdict, so neither bpf(2) nor an action's module is needed.
    let operation = ((libc::BPF_RET | libc::BPF_K) as u16).to_ne_bytes();
    let options = [
        (TCA_BPF_OPS_LEN, 1u16.to_ne_bytes().to_vec()),
        (TCA_BPF_OPS, [&operation[..], &[0, 0], &TC_ACT_SHOT.to_ne_bytes()].concat()),
        (TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT.to_ne_bytes().to_vec()),
    ];
    let options = options.map(|(kind, value)| TcOption::Other(DefaultNla::new(kind, value)));
    let mut filter = TcMessage::with_index(index as i32);
    filter.header.parent = QUEUE;
    filter.header.info = PRIORITY << 16 | u32::from((libc::ETH_P_ALL as u16).to_be());
    filter.attributes = vec![TcAttribute::Kind("bpf".into()), TcAttribute::Options(options.into())];

    let add = |kind, message| netlink::tell(kind, NLM_F_CREATE | NLM_F_EXCL, message);
    match add(libc::RTM_NEWQDISC, &queue).and_then(|()| add(libc::RTM_NEWTFILTER, &filter)) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP)) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
