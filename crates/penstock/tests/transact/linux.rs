//! Each side against Linux, whose sockets are this test's own.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream, UdpSocket},
    thread,
};

use super::*;
use crate::{
    common::PATIENCE,
    namespace::{shell, within},
};

/// From two clients, to the host.
pub const CLIENT: &str = "--side client --ip 10.0.1.10,10.0.1.1";
pub const SERVER: &str = "10.0.1.2:8080";

/// Gives Linux 10.0.1.1 on the interface `host`, and gives the option for its far end.
pub fn host(kind: &str) -> String {
    let (make, device) = match kind {
        "tap" => ("ip tuntap add host mode tap", "tap:host".into()),
        _ => ("ip link add far up type veth peer name host", format!("{kind}:far")),
    };
    shell(&format!("{make}; ip link set host up; ip address add 10.0.1.1/24 dev host"));
    format!("--port {device}")
}

/// Sends back whatever comes to port 8080, by TCP or UDP.
pub fn echo() {
    let (listener, socket) =
        (TcpListener::bind("10.0.1.1:8080").unwrap(), UdpSocket::bind("10.0.1.1:8080").unwrap());
    // There is room for every request, however late this is in reading them.
    rustix::net::listen(&listener, 1024).unwrap();
    rustix::net::sockopt::set_socket_recv_buffer_size(&socket, 1 << 20).unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().map(Result::unwrap) {
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
    thread::spawn(move || {
        let mut data = [0; 2000];
        while let Ok((len, client)) = socket.recv_from(&mut data) {
            socket.send_to(&data[..len], client).unwrap();
        }
    });
}

/// Has Linux open a connection, send requests of these `lengths` in turn, and close it.
pub fn converse(lengths: &[usize]) {
    let mut stream = TcpStream::connect(SERVER).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    for &len in lengths {
        stream.write_all(&vec![7; len]).unwrap();
        stream.read_exact(&mut vec![0; len]).unwrap();
    }
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}

fn counter(name: &str) -> u64 {
    shell(&format!("nstat -asz {name}")).split_whitespace().nth(2).unwrap().parse().unwrap()
}

fn assert_linux_saw_no_fault() {
    for name in
        ["TcpInErrs", "TcpOutRsts", "TcpEstabResets", "TcpAttemptFails", "UdpInErrors", "IpInHdrErrors"]
    {
        assert_eq!(counter(name), 0, "{name}");
    }
}

fn client_against_linux(device: &str) {
    let (folder, port) = (Folder::new(), host(device));
    echo();
    let trial = |rest: &str| result(&folder, &format!("{CLIENT} {port} --drain 30s --rate 2ktps {rest}"));
    for (kind, sessions) in KINDS.into_iter().zip([SESSIONS, SESSIONS, 40, SESSIONS]) {
        assert_completed(&trial(&format!("--kind {kind} --sessions {sessions}")), sessions);
    }
    assert_completed(&trial("--kind tcp-tput --sessions 126 --size 1518"), SESSIONS);
    eventually("Linux to forget them", || shell("ss -Htn").is_empty().then_some(()));
    assert_eq!((counter("TcpPassiveOpens"), counter("UdpInDatagrams")), (3 * SESSIONS, SESSIONS + 200));
    assert_linux_saw_no_fault();

    let refused = trial("--kind tcp-cps --service 9");
    assert_eq!((&refused["transactions"]["reset"], &refused["lost"]), (&json!(63), &json!(63)));
}

fn linux_against_server(device: &str) {
    let (folder, port) = (Folder::new(), host(device));
    let server = serve(&folder, &format!("{port} --ip 10.0.1.2"));
    for lengths in [&[][..], &[1], &[100; 5], &[1460, 1461, 50_000, 3]] {
        converse(lengths);
    }
    let (socket, mut reply) = (UdpSocket::bind("10.0.1.1:0").unwrap(), [0; 2000]);
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    for len in [0, 1, 31, 32, 33, 1472] {
        socket.send_to(&vec![7; len], SERVER).unwrap();
        assert_eq!(socket.recv(&mut reply).unwrap(), len);
        assert!(reply[..len.min(32)].iter().all(|&byte| byte == 7));
    }
    assert_linux_saw_no_fault();
    let served = interrupt(server, 0);
    assert!(["opened", "closed"].iter().all(|key| served[key].as_u64().unwrap() >= 4), "{served}");
    assert_eq!((&served["reset"], &served["ignored"]["damaged"]), (&json!(0), &json!(0)));
}

#[test]
fn the_client_completes_against_linux_by_packet_needs_namespaces() {
    within(|| client_against_linux("packet"));
}

#[test]
fn the_client_completes_against_linux_by_tap_needs_namespaces() {
    within(|| client_against_linux("tap"));
}

#[test]
fn the_client_completes_against_linux_needs_xdp() {
    crate::namespace::within_as_root(|| client_against_linux("xdp"));
}

#[test]
fn linux_completes_against_the_server_by_packet_needs_namespaces() {
    within(|| linux_against_server("packet"));
}

#[test]
fn linux_completes_against_the_server_by_tap_needs_namespaces() {
    within(|| linux_against_server("tap"));
}
