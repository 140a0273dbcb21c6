//! A memif 2.0 peer written from the protocol, with none of penstock's memif code.

pub mod control;
mod region;
pub mod ring;

use std::{os::fd::AsFd, rc::Rc};

use control::*;
use region::Region;
use ring::{COOKIE, Descriptor, HEADER_LEN, Place, Ring};
use rustix::event::{EventfdFlags, eventfd};

const VERSION: u64 = 0x0200;

/// What a client asks for, or the most that a server allows.
#[derive(Clone, Copy)]
pub struct Terms {
    pub id: u32,
    pub secret: &'static str,
    pub queues: usize,
    pub log2_slots: u8,
    /// The size of a client's buffers, or how much of each a server fills.
    pub buffer_len: usize,
    /// May change the body of each handshake message, given its type, before it is sent.
    pub edit: fn(u16, &mut [u8]),
}

pub const PLAIN: Terms =
    Terms { id: 0, secret: "", queues: 1, log2_slots: 8, buffer_len: 2048, edit: |_, _| {} };

/// Dropping it closes the socket without a word, as SIGKILL would.
pub struct Peer {
    pub socket: Socket,
    pub regions: Rc<Vec<Region>>,
    pub senders: Vec<Ring>,
    pub receivers: Vec<Ring>,
}

impl Peer {
    /// Shakes hands as a client, with rings in region 0 and buffers in region 1.
    pub fn client(socket: Socket, terms: Terms) -> Result<Self, String> {
        let tell = |kind, mut body: Vec<u8>, descriptor: Option<&dyn AsFd>| {
            (terms.edit)(kind, &mut body);
            socket.send(kind, &body, descriptor.map(AsFd::as_fd));
            socket.expect(if kind == CONNECT { CONNECTED } else { ACK })
        };
        let hello = socket.expect(HELLO)?;
        assert!((number(&hello, 32, 2)..=number(&hello, 34, 2)).contains(&VERSION));
        tell(
            INIT,
            [packed(&[(VERSION, 2), (terms.id.into(), 4), (0, 1)]), terms.secret.into()].concat(),
            None,
        )?;

        let (slots, ring_count) = (1usize << terms.log2_slots, 2 * terms.queues);
        let (ring_len, buffers_len) =
            ((HEADER_LEN + 16 * slots).next_multiple_of(64), slots * terms.buffer_len);
        let regions =
            Rc::new(vec![Region::new(ring_count * ring_len), Region::new(ring_count * buffers_len)]);
        for (index, region) in (0..).zip(regions.iter()) {
            tell(ADD_REGION, packed(&[(index, 2), (region.size() as u64, 8)]), Some(&region.file))?;
        }

        let (mut senders, mut receivers) = (Vec::new(), Vec::new());
        for n in 0..ring_count {
            let (offset, sends, index) = (n * ring_len, n < terms.queues, (n % terms.queues) as u64);
            regions[0].write(offset, &COOKIE.to_le_bytes());
            let interrupt = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).unwrap();
            let fields =
                [(sends.into(), 2), (index, 2), (0, 2), (offset as u64, 4), (terms.log2_slots.into(), 3)];
            tell(ADD_RING, packed(&fields), Some(&interrupt))?;
            let len = terms.buffer_len as u32;
            let own_buffers = Some(Descriptor { flags: 0, region: 1, len, offset: (n * buffers_len) as u32 });
            let place = Place { region: 0, offset, slots, own_buffers, piece_len: terms.buffer_len };
            if sends { &mut senders } else { &mut receivers }.push(Ring::new(&regions, place, interrupt));
        }
        receivers.iter().for_each(Ring::offer_all);
        receivers.iter().for_each(|ring| ring.ask_for_interrupts(false));
        tell(CONNECT, b"mock".into(), None)?;
        Ok(Self { socket, regions, senders, receivers })
    }

    /// Shakes hands as a server. The client must keep to the terms.
    pub fn server(socket: Socket, terms: Terms) -> Result<Self, String> {
        let last_ring = (terms.queues as u64 - 1, 2);
        let limits =
            [(VERSION, 2), (VERSION, 2), (255, 2), last_ring, last_ring, (terms.log2_slots.into(), 1)];
        let mut hello = [vec![0; 32], packed(&limits)].concat();
        (terms.edit)(HELLO, &mut hello);
        socket.send(HELLO, &hello, None);
        let init = socket.expect(INIT)?;
        assert_eq!((number(&init, 0, 2), number(&init, 2, 4), init[6]), (VERSION, terms.id.into(), 0));
        assert_eq!(text(&init[7..31]), terms.secret);

        let (mut regions, mut rings) = (Vec::new(), Vec::new());
        loop {
            socket.send(ACK, &[], None);
            match socket.receive()? {
                Message { kind: ADD_REGION, body, descriptor: Some(file) } => {
                    let region = Region::map(file.into());
                    assert_eq!(number(&body, 0, 2), regions.len() as u64);
                    assert!(number(&body, 2, 8) <= region.size() as u64);
                    regions.push(region);
                }
                Message { kind: ADD_RING, body, descriptor: Some(interrupt) } => {
                    rings.push((body, interrupt))
                }
                Message { kind: CONNECT, .. } => break,
                Message { kind, .. } => panic!("a message of type {kind} out of turn"),
            }
        }

        let (regions, mut senders, mut receivers) = (Rc::new(regions), Vec::new(), Vec::new());
        for (body, interrupt) in rings {
            let [flags, index, region] = [0, 2, 4].map(|at| number(&body, at, 2) as usize);
            let list: &mut Vec<Ring> = if flags & 1 == 1 { &mut receivers } else { &mut senders };
            assert!(index == list.len() && index < terms.queues && body[10] <= terms.log2_slots);
            let (offset, slots) = (number(&body, 6, 4) as usize, 1 << body[10]);
            let place = Place { region, offset, slots, own_buffers: None, piece_len: terms.buffer_len };
            list.push(Ring::new(&regions, place, interrupt));
        }
        receivers.iter().for_each(|ring| ring.ask_for_interrupts(false));
        socket.send(CONNECTED, b"mock", None);
        Ok(Self { socket, regions, senders, receivers })
    }

    pub fn say_goodbye(self, reason: &str) {
        self.socket.send(DISCONNECT, &[&[0; 4], reason.as_bytes()].concat(), None);
    }

    /// Waits for the other end to hang up, and gives its reason.
    #[track_caller]
    pub fn reason_for_goodbye(self) -> String {
        self.socket.receive().err().expect("DISCONNECT")
    }
}
