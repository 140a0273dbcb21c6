//! The XDP program, which hands every frame to the socket on its queue. RFC 9669 has the encoding.

use std::{io, os::fd::OwnedFd};

use super::{
    bpf::{self, Map},
    btf,
};

/// An operation, two registers, an offset and a constant.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Instruction(u8, u8, i16, i32);

const fn op(code: u8, destination: u8, source: u8, offset: i16, constant: i32) -> Instruction {
    Instruction(code, source << 4 | destination, offset, constant)
}

const ADD: u8 = 0x07;
const SET: u8 = 0xb7;
const COPY: u8 = 0xbf;
const TO_BIG_ENDIAN: u8 = 0xdc;
/// Takes two instructions.
const SET_WIDE: u8 = 0x18;
const LOAD_16: u8 = 0x69;
const LOAD_32: u8 = 0x61;
const STORE_16: u8 = 0x6b;
const STORE_32: u8 = 0x63;
const STORE_CONSTANT_64: u8 = 0x7a;
const ATOMIC_ADD_64: u8 = 0xdb;
const SKIP_IF_EQUAL: u8 = 0x15;
const SKIP_IF_UNEQUAL_32: u8 = 0x56;
const SKIP_IF_ABOVE_REGISTER: u8 = 0x2d;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;

/// The register that keeps the `xdp_md` across calls.
const CONTEXT: u8 = 6;
const STACK: u8 = 10;

/// What the program and the queues share.
pub struct Maps {
    pub sockets: Map,
    /// Frames that came on a queue without a socket.
    pub strays: Map,
}

impl Maps {
    pub fn new(queues: u32) -> io::Result<Self> {
        Ok(Self { sockets: Map::of_sockets(queues)?, strays: Map::of_one_count()? })
    }

    /// The program for any interface.
    pub fn plain_program(&self) -> io::Result<OwnedFd> {
        bpf::load(&self.code(&[]), c"Apache-2.0", None)
    }

    /// One that first puts back a VLAN tag that the driver of `interface` holds apart from the frame.
    pub fn tag_restoring_program(&self, interface: u32) -> Option<OwnedFd> {
        let read_tag = btf::kernel_function("bpf_xdp_metadata_rx_vlan_tag")?;
        // Linux lets only a program that may be had under the GPL call such a function.
        bpf::load(&self.code(&restore_tag(read_tag)), c"Dual BSD/GPL", Some(interface)).ok()
    }

    fn code(&self, first: &[Instruction]) -> Vec<Instruction> {
        const QUEUE_INDEX: i16 = 16;
        const A_MAP: u8 = 1;
        const A_MAPS_VALUE: u8 = 2;
        const REDIRECT_MAP: i32 = 51;
        const DROP: i32 = 1;
        const REDIRECT: i32 = 4;
        let redirect = [
            op(SET_WIDE, 1, A_MAP, 0, self.sockets.descriptor()),
            op(0, 0, 0, 0, 0),
            op(LOAD_32, 2, CONTEXT, QUEUE_INDEX, 0),
            op(SET, 3, 0, 0, DROP),
            op(CALL, 0, 0, 0, REDIRECT_MAP),
            op(SKIP_IF_EQUAL, 0, 0, 4, REDIRECT),
            op(SET_WIDE, 1, A_MAPS_VALUE, 0, self.strays.descriptor()),
            op(0, 0, 0, 0, 0),
            op(SET, 2, 0, 0, 1),
            op(ATOMIC_ADD_64, 1, 2, 0, 0),
            op(EXIT, 0, 0, 0, 0),
        ];
        [&[op(COPY, CONTEXT, 1, 0, 0)], first, &redirect].concat()
    }
}

fn restore_tag(read_tag: u32) -> Vec<Instruction> {
    const A_KERNEL_FUNCTION: u8 = 2;
    const ADJUST_HEAD: i32 = 44;
    const DATA: i16 = 0;
    const DATA_END: i16 = 4;
    // On the stack. The first is big-endian already.
    const PROTOCOL: i16 = -8;
    const CONTROL: i16 = -6;
    let move_addresses = [0, 4, 8].map(|at| [op(LOAD_32, 3, 2, at + 4, 0), op(STORE_32, 2, 3, at, 0)]);
    let write_tag = [
        op(LOAD_16, 3, STACK, PROTOCOL, 0),
        op(STORE_16, 2, 3, 12, 0),
        op(LOAD_16, 3, STACK, CONTROL, 0),
        op(TO_BIG_ENDIAN, 3, 0, 0, 16),
        op(STORE_16, 2, 3, 14, 0),
    ];
    let insert = [move_addresses.as_flattened(), &write_tag].concat();
    // Neither check fails, as a driver leaves 256 bytes in front of a frame.
    let check_room = [
        op(LOAD_32, 2, CONTEXT, DATA, 0),
        op(LOAD_32, 3, CONTEXT, DATA_END, 0),
        op(COPY, 4, 2, 0, 0),
        op(ADD, 4, 0, 0, 16),
        op(SKIP_IF_ABOVE_REGISTER, 4, 3, insert.len() as i16, 0),
    ];
    let make_room = [
        op(COPY, 1, CONTEXT, 0, 0),
        op(SET, 2, 0, 0, -4),
        op(CALL, 0, 0, 0, ADJUST_HEAD),
        op(SKIP_IF_UNEQUAL_32, 0, 0, (check_room.len() + insert.len()) as i16, 0),
    ];
    let if_tagged = [&make_room[..], &check_room, &insert].concat();
    let ask = [
        op(STORE_CONSTANT_64, STACK, 0, PROTOCOL, 0),
        op(COPY, 2, STACK, 0, 0),
        op(ADD, 2, 0, 0, PROTOCOL.into()),
        op(COPY, 3, STACK, 0, 0),
        op(ADD, 3, 0, 0, CONTROL.into()),
        op(CALL, 0, A_KERNEL_FUNCTION, 0, read_tag as i32),
        op(SKIP_IF_UNEQUAL_32, 0, 0, if_tagged.len() as i16, 0),
    ];
    [&ask[..], &if_tagged].concat()
}
