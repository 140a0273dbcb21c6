//! SIGHUP, and what systemd is told.

use std::os::{
    linux::net::SocketAddrExt,
    unix::net::{SocketAddr, UnixDatagram},
};

use rustix::process::Signal;

use crate::{
    ROUTER, ask, assert_has, command,
    common::{PATIENCE, port, process::Folder},
    until_ready,
};

#[test]
fn sighup_reloads_or_says_why_not_and_systemd_is_told() {
    for is_abstract in [false, true] {
        let folder = Folder::new();
        let path = folder.path("notify").display().to_string();
        let (address, name) = match is_abstract {
            true => (SocketAddr::from_abstract_name(&path), format!("@{path}")),
            false => (SocketAddr::from_pathname(&path), path),
        };
        let systemd = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
        systemd.set_read_timeout(Some(PATIENCE)).unwrap();
        let told = || {
            let mut bytes = [0; 4096];
            let len = systemd.recv(&mut bytes).unwrap();
            String::from_utf8_lossy(&bytes[..len]).into_owned()
        };
        folder.write("router.toml", ROUTER);
        let mut run = until_ready(command(&folder, "run router.toml").env("NOTIFY_SOCKET", name));
        assert_eq!(told(), "READY=1\nSTATUS=");
        let reload = |config: &str| {
            folder.write("router.toml", config);
            run.signal(Signal::HUP);
            let micros = told().strip_prefix("RELOADING=1\nMONOTONIC_USEC=").unwrap().parse::<u64>();
            assert!(micros.unwrap() > 0);
            told()
        };

        assert_eq!(reload(&(ROUTER.to_owned() + &port("d", "memif:d.sock,role=server"))), "READY=1\nSTATUS=");
        assert_has(&run.log(), "reloaded router.toml: ports: 1 added\n");
        assert!(folder.path("d.sock").exists());

        let before = ask(&folder, "show config");
        assert!(reload("\nidle = 3").starts_with("READY=1\nSTATUS=cannot reload"));
        assert_has(&run.log(), "error: cannot reload, so going on as before: router.toml:2: ");
        assert_eq!(ask(&folder, "show config"), before);

        run.signal(Signal::TERM);
        assert!(run.wait().success());
        assert_eq!(told(), "STOPPING=1");
    }
}

#[test]
fn a_service_manager_that_is_not_there_stops_nothing() {
    let folder = Folder::new();
    folder.write("router.toml", ROUTER);
    let mut run = until_ready(command(&folder, "run router.toml").env("NOTIFY_SOCKET", folder.path("none")));
    run.signal(Signal::TERM);
    assert!(run.wait().success());
    assert_has(&run.log(), "cannot notify the service manager");
}
