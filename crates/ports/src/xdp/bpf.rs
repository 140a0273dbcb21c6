//! The few commands of bpf(2) that are needed.

use std::{
    ffi::CStr,
    io,
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use super::program::Instruction;

const MAP_CREATE: i32 = 0;
const MAP_LOOKUP: i32 = 1;
const MAP_UPDATE: i32 = 2;
const MAP_DELETE: i32 = 3;
const PROGRAM_LOAD: i32 = 5;
const LINK_CREATE: i32 = 28;
const ATTACH_TO_XDP: u32 = 37;

/// # Safety
/// `attributes` is the start of the `bpf_attr` for `command`, and the addresses in it are valid.
unsafe fn bpf<T>(command: i32, attributes: &T) -> io::Result<i32> {
    // SAFETY: as the caller promises.
    match unsafe { libc::syscall(libc::SYS_bpf, command, attributes, size_of::<T>()) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

/// # Safety
/// As for [`bpf`], with a command that returns a new descriptor.
unsafe fn create<T>(command: i32, attributes: &T) -> io::Result<OwnedFd> {
    // SAFETY: as the caller promises.
    unsafe { bpf(command, attributes).map(|descriptor| OwnedFd::from_raw_fd(descriptor)) }
}

/// A table that a program and this process share, with 32-bit keys and values of at most 64 bits.
pub struct Map(OwnedFd);

impl Map {
    /// A place for the socket on each of `queues`.
    pub fn of_sockets(queues: u32) -> io::Result<Self> {
        const XSKMAP: u32 = 17;
        // SAFETY: these are the type, the sizes of a key and a value, and the number of entries.
        unsafe { create(MAP_CREATE, &[XSKMAP, 4, 4, queues]) }.map(Self)
    }

    /// One 64-bit count.
    pub fn of_one_count() -> io::Result<Self> {
        const ARRAY: u32 = 2;
        // SAFETY: as above.
        unsafe { create(MAP_CREATE, &[ARRAY, 4, 8, 1]) }.map(Self)
    }

    pub fn descriptor(&self) -> i32 {
        self.0.as_raw_fd()
    }

    pub fn count(&self) -> io::Result<u64> {
        let mut count = 0;
        self.entry(MAP_LOOKUP, 0, Some(&mut count)).map(|()| count)
    }

    pub fn insert(&self, queue: u32, socket: BorrowedFd) -> io::Result<()> {
        self.entry(MAP_UPDATE, queue, Some(&mut (socket.as_raw_fd() as u64)))
    }

    pub fn remove(&self, queue: u32) -> io::Result<()> {
        self.entry(MAP_DELETE, queue, None)
    }

    fn entry(&self, command: i32, key: u32, value: Option<&mut u64>) -> io::Result<()> {
        let value = value.map_or(0, |value| std::ptr::from_mut(value) as u64);
        // SAFETY: the key and the value outlive the call, and are as large as any map's.
        unsafe { bpf(command, &[self.descriptor() as u64, &raw const key as u64, value]) }.map(drop)
    }
}

/// Loads an XDP program. One that is `bound_to` an interface may call on that interface's driver.
pub fn load(code: &[Instruction], licence: &CStr, bound_to: Option<u32>) -> io::Result<OwnedFd> {
    const XDP: u32 = 6;
    const TAKES_FRAGMENTS: u32 = 1 << 5;
    const DEVICE_BOUND: u32 = 1 << 6;
    #[repr(C)]
    struct Attributes {
        kind: u32,
        len: u32,
        code: u64,
        licence: u64,
        log_and_version: [u32; 5],
        flags: u32,
        name: [u8; 16],
        interface: u32,
        attach_type: u32,
    }
    let load = |flags| {
        let attributes = Attributes {
            kind: XDP,
            len: code.len() as u32,
            code: code.as_ptr() as u64,
            licence: licence.as_ptr() as u64,
            log_and_version: [0; 5],
            flags: flags | bound_to.map_or(0, |_| DEVICE_BOUND),
            name: *b"penstock\0\0\0\0\0\0\0\0",
            interface: bound_to.unwrap_or(0),
            attach_type: ATTACH_TO_XDP,
        };
        // SAFETY: the code and the licence outlive the call.
        unsafe { create(PROGRAM_LOAD, &attributes) }
    };
    // Linux knows of fragments from 5.18.
    load(TAKES_FRAGMENTS).or_else(|_| load(0))
}

/// Attaches `program` for as long as the descriptor that this gives stays open.
pub fn link(program: &OwnedFd, interface: u32, is_native: bool) -> io::Result<OwnedFd> {
    const IN_STACK: u32 = 1 << 1;
    const IN_DRIVER: u32 = 1 << 2;
    let flags = if is_native { IN_DRIVER } else { IN_STACK };
    // SAFETY: there is no address among these.
    unsafe { create(LINK_CREATE, &[program.as_raw_fd() as u32, interface, ATTACH_TO_XDP, flags]) }
}
