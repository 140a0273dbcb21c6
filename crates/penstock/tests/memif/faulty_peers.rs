//! A peer that breaks the protocol loses its link, is told why, and costs nothing else.

use std::os::fd::AsFd;

use crate::{
    common::{eventually, frame, frames, mirror, process::Folder, run::Run},
    peer::{
        PLAIN, Peer, Terms,
        control::{ACK, ADD_REGION, ADD_RING, CONNECT, HELLO, INIT, Socket, packed},
        ring::{Descriptor, NEXT, Ring},
    },
    wire::{ROLES, Role, Wire, assert_reflects, pass, receive, send},
};

/// Lets `misbehave` loose on one port, and checks the reason that it gives back. A bystander's link
/// must last throughout, and the port must take a sound peer afterwards.
#[track_caller]
fn assert_contained(role: Role, wanted: &str, misbehave: impl FnOnce(&Wire, &Run) -> String) {
    let folder = Folder::new();
    let (wire, other) = (Wire::new(&folder, "a", role), Wire::new(&folder, "other", Role::ZeroCopy));
    let run = Run::start(&folder, &(mirror("a", &wire.device) + &mirror("other", &other.device)));
    let bystander = other.link(&run, PLAIN);
    assert_reflects(&bystander);
    let reason = misbehave(&wire, &run);
    assert!(reason.contains(wanted), "`{wanted}` is not in `{reason}`");
    run.wait_for_log(&reason);
    assert_reflects(&wire.link(&run, PLAIN));
    // More than its rings hold, to show up a buffer that was freed twice.
    pass(&bystander, &bystander, &frames([60; 1000]));
    run.stop();
}

#[track_caller]
fn assert_dropped(role: Role, wanted: &str, misbehave: impl FnOnce(&Peer)) {
    assert_contained(role, wanted, |wire, run| {
        let peer = wire.link(run, PLAIN);
        assert_reflects(&peer);
        let sender = &peer.senders[0];
        eventually("an empty ring", || (sender.room() == sender.place.slots).then_some(()));
        misbehave(&peer);
        peer.reason_for_goodbye()
    });
}

#[track_caller]
fn assert_refused(role: Role, wanted: &str, terms: Terms) {
    assert_contained(role, wanted, |wire, _| wire.shake_hands(terms).err().expect("a refusal"));
}

fn editing(edit: fn(u16, &mut [u8])) -> Terms {
    Terms { edit, ..PLAIN }
}

/// Sets a field of `WIDTH` bytes at `AT` in the body of every message of type `KIND`.
fn set<const KIND: u16, const AT: usize, const WIDTH: usize, const VALUE: u64>(kind: u16, body: &mut [u8]) {
    if kind == KIND {
        body[AT..AT + WIDTH].copy_from_slice(&packed(&[(VALUE, WIDTH)]));
    }
}

#[test]
fn a_client_with_impossible_terms_is_refused() {
    for (wanted, terms) in [
        ("memif 1.0 is not supported", editing(set::<INIT, 0, 2, 0x0100>)),
        ("only Ethernet mode", editing(set::<INIT, 6, 1, 1>)),
        ("region 3 is out of order", editing(set::<ADD_REGION, 0, 2, 3>)),
        ("a region of 1073741824 bytes came with a file of", editing(set::<ADD_REGION, 2, 8, { 1 << 30 }>)),
        ("a region of 18446744073709551615 bytes", editing(set::<ADD_REGION, 2, 8, { u64::MAX }>)),
        ("a region of 0 bytes", editing(set::<ADD_REGION, 2, 8, 0>)),
        ("ring 5 is out of order", editing(set::<ADD_RING, 2, 2, 5>)),
        ("a ring lies in no region", editing(set::<ADD_RING, 4, 2, 2>)),
        ("a ring lies outside its region", editing(set::<ADD_RING, 6, 4, 0xffff_ffc0>)),
        ("a ring lies outside its region", editing(set::<ADD_RING, 10, 1, 14>)),
        ("a ring is not aligned", editing(set::<ADD_RING, 6, 4, 1>)),
        ("the wrong cookie", editing(set::<ADD_RING, 6, 4, 64>)),
        ("2^255 slots is over the limit", editing(set::<ADD_RING, 10, 1, 255>)),
        ("2^15 slots is over the limit of 2^14", Terms { log2_slots: 15, ..PLAIN }),
        ("private headers", editing(set::<ADD_RING, 11, 2, 8>)),
        ("more queues than", Terms { queues: 2, ..PLAIN }),
    ] {
        assert_refused(Role::Server, wanted, terms);
    }
}

#[test]
fn a_server_with_impossible_terms_is_left() {
    assert_refused(Role::Client, "does not speak memif 2.0", editing(set::<HELLO, 32, 4, 0x0300_0300>));
    assert_refused(Role::ZeroCopy, "zero-copy needs two", editing(set::<HELLO, 36, 2, 0>));
}

#[test]
fn messages_out_of_turn_end_a_handshake() {
    let as_client = |wanted, misbehave: fn(&Socket)| {
        assert_contained(Role::Server, wanted, |wire, _| {
            let socket = wire.socket();
            socket.expect(HELLO).unwrap();
            misbehave(&socket);
            socket.receive().err().expect("a refusal")
        });
    };
    fn introduced(socket: &Socket) -> &Socket {
        socket.send(INIT, &[0, 2], None);
        socket.expect(ACK).unwrap();
        socket
    }
    as_client("did not begin with INIT", |socket| socket.send(CONNECT, &[], None));
    as_client("unknown type 99", |socket| socket.send(99, &[], None));
    as_client("not 128 bytes long", |socket| socket.send_bytes(&[3; 5], None));
    as_client("not 128 bytes long", |socket| socket.send_bytes(&[3; 500], None));
    as_client("without its descriptor", |socket| introduced(socket).send(ADD_REGION, &[0, 0, 1], None));
    as_client("a ring is needed each way", |socket| introduced(socket).send(CONNECT, &[], None));
    as_client("not an eventfd", |socket| {
        introduced(socket).send(ADD_RING, &[], Some(std::io::pipe().unwrap().1.as_fd()));
    });
    assert_contained(Role::Client, "out of turn", |wire, _| {
        let socket = wire.socket();
        socket.send(ACK, &[], None);
        socket.receive().err().expect("a refusal")
    });
}

#[test]
fn a_silent_client_does_not_keep_out_the_next() {
    let folder = Folder::new();
    let wire = Wire::new(&folder, "a", Role::Server);
    let run = Run::start(&folder, &mirror("a", &wire.device));
    let _silent = wire.socket();
    assert_reflects(&wire.link(&run, PLAIN));
    assert!(!run.stop().log.contains("fell silent"), "the second had to wait for the first");
}

#[test]
fn a_running_link_cannot_be_set_up_again() {
    for role in ROLES {
        assert_dropped(role, "set-up message on a running link", |peer| {
            peer.socket.send(INIT, &[0, 2], None)
        });
    }
}

/// Sends one slot for each of `changes`, which is applied to its buffer's descriptor.
fn send_descriptors(ring: &Ring, changes: &[fn(Descriptor) -> Descriptor]) {
    changes
        .iter()
        .enumerate()
        .for_each(|(ahead, change)| ring.set_descriptor(ahead, change(ring.buffer(ahead))));
    ring.commit(changes.len() as u16);
}

const CHAINED: fn(Descriptor) -> Descriptor = |buffer| Descriptor { flags: NEXT, ..buffer };
const OUTSIDE: [fn(Descriptor) -> Descriptor; 4] = [
    |buffer| Descriptor { region: 2, ..buffer },
    |buffer| Descriptor { offset: u32::MAX - 10, ..buffer },
    |buffer| Descriptor { len: u32::MAX, ..buffer },
    |buffer| Descriptor { offset: 2 * 256 * 2048 - 59, len: 60, ..buffer },
];

#[test]
fn a_clients_descriptors_must_stay_inside_its_regions() {
    for change in OUTSIDE {
        assert_dropped(Role::Server, "points outside", |peer| send_descriptors(&peer.senders[0], &[change]));
        assert_dropped(Role::Server, "points outside", |peer| {
            send_descriptors(&peer.senders[0], &[CHAINED, change])
        });
        assert_dropped(Role::Server, "points outside", |peer| offer_and_send(peer, change));
    }
    assert_dropped(Role::Server, "no length", |peer| {
        offer_and_send(peer, |buffer| Descriptor { len: 0, ..buffer })
    });
}

/// Has penstock reflect a frame into a buffer whose descriptor was changed.
fn offer_and_send(peer: &Peer, change: fn(Descriptor) -> Descriptor) {
    peer.receivers[0].set_descriptor(0, change(peer.receivers[0].buffer(0)));
    send(peer, &frame(0, 60));
}

#[test]
fn a_servers_lengths_must_fit_our_buffers() {
    let too_long: [fn(_) -> _; 2] = [|buffer| Descriptor { len: 2049, ..buffer }, OUTSIDE[2]];
    for role in [Role::Client, Role::ZeroCopy] {
        for change in too_long {
            assert_dropped(role, "its buffer", |peer| send_descriptors(&peer.senders[0], &[change]));
            assert_dropped(role, "its buffer", |peer| send_descriptors(&peer.senders[0], &[CHAINED, change]));
        }
    }
}

#[test]
fn a_server_cannot_point_us_at_other_memory() {
    for role in [Role::Client, Role::ZeroCopy] {
        let folder = Folder::new();
        let wire = Wire::new(&folder, "a", role);
        let run = Run::start(&folder, &mirror("a", &wire.device));
        let (peer, sent) = (wire.link(&run, PLAIN), frame(0, 60));
        let ring = &peer.senders[0];
        eventually("a buffer", || (ring.room() > 0).then_some(()));
        ring.fill(0, &sent);
        send_descriptors(ring, &[|_| Descriptor { flags: 0, region: 9, len: 60, offset: u32::MAX }]);
        assert_eq!(receive(&peer), sent, "it is read from the buffer that was offered");
        run.stop();
    }
}

#[test]
fn a_chain_must_end() {
    for role in ROLES {
        assert_dropped(role, "never ends", |peer| send_descriptors(&peer.senders[0], &[CHAINED; 256]));
    }
}

#[test]
fn ring_indexes_must_be_possible() {
    for role in ROLES {
        for jump in [257, 0x8000, u16::MAX] {
            assert_dropped(role, "ring index", |peer| peer.senders[0].commit(jump));
        }
        assert_dropped(role, "ring index", |peer| {
            peer.receivers[0].publish(300);
            send(peer, &frame(0, 60));
        });
    }
}

/// Has penstock reflect a frame, and so ring an interrupt that would block it.
fn jam_and_send(peer: &Peer) {
    peer.receivers[0].jam_interrupt();
    peer.receivers[0].ask_for_interrupts(true);
    send(peer, &frame(0, 60));
}

#[test]
fn a_peer_may_not_jam_its_interrupt() {
    for role in ROLES {
        assert_dropped(role, "jammed", jam_and_send);
    }
}

#[test]
fn a_jammed_interrupt_does_not_keep_a_run_from_stopping() {
    for role in ROLES {
        let folder = Folder::new();
        let wire = Wire::new(&folder, "a", role);
        let run = Run::start(&folder, &mirror("a", &wire.device));
        let peer = wire.link(&run, PLAIN);
        jam_and_send(&peer);
        // The frame is published just before the interrupt is rung.
        eventually("the frame, or the link's end", || {
            (peer.receivers[0].try_receive().is_some() || run.show("ports")["a"]["up"] == false).then_some(())
        });
        run.stop();
        assert_eq!(wire.path.exists(), role != Role::Server, "only a peer's own socket stays");
    }
}

#[test]
fn a_client_may_not_shrink_its_regions() {
    assert_dropped(Role::Server, "shrank a region", |peer| peer.regions[0].file.set_len(0).unwrap());
    assert_dropped(Role::Server, "shrank a region", |peer| {
        peer.regions[1].file.set_len(0).unwrap();
        send_descriptors(&peer.senders[0], &[|buffer| buffer]);
    });
    // Only the buffers that penstock fills.
    assert_dropped(Role::Server, "shrank a region", |peer| {
        peer.regions[1].file.set_len(256 * 2048).unwrap();
        send(peer, &frame(0, 60));
    });
}

#[test]
fn a_server_cannot_shrink_our_regions() {
    let folder = Folder::new();
    let wire = Wire::new(&folder, "a", Role::ZeroCopy);
    let run = Run::start(&folder, &mirror("a", &wire.device));
    let peer = wire.link(&run, PLAIN);
    assert_eq!(
        peer.regions.iter().map(|region| region.file.set_len(0).is_err()).collect::<Vec<_>>(),
        [true; 2]
    );
    assert_reflects(&peer);
    run.stop();
}
