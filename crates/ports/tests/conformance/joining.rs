//! Server ports that join and leave a socket while it has links.

use crate::rig::{End, Rig, Twin, eventually, frame};

#[test]
fn servers_join_and_leave_a_socket_and_the_last_removes_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sock");
    let link = |id| {
        let device = format!("memif:{},id={id}", path.display());
        Rig::new(&format!("{device},role=server"), Twin::new(&device, None))
    };
    // A frame in a ring would be lost if its link were made again.
    let (mut first, frames) = (link(0), [frame(0, 60)]);
    assert_eq!(first.port.send(&frames), 1);
    let mut second = link(1);
    assert_eq!(first.peer.receive(), frames);
    let error = End::open(&first.port.spec.to_string()).err().unwrap().to_string();
    assert!(error.ends_with("port test has id 0 there"), "{error}");

    first.port.hang_up();
    eventually("the client to be told", || !first.peer.is_up());
    assert!(second.port.is_up() && path.exists());
    second.exchange(&frames);
    second.port.hang_up();
    assert!(!path.exists());
    link(1).exchange(&frames);
}
