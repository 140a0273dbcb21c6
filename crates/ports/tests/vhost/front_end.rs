//! A mock front end, written from the specification.

use std::{
    fs::File,
    io::{IoSlice, Read},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    path::Path,
    time::Duration,
};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::virtqueue::{AREA, GUEST, Virtqueue};

pub const MERGEABLE: u64 = 1 << 15;
/// Indirect descriptors, protocol features and virtio 1.
pub const MODERN: u64 = 1 << 28 | 1 << 30 | 1 << 32;
/// What is added to an offset in the memory's file to make an address in the front end's process.
pub const PROCESS: u64 = 0x7f00_0000_0000;
pub const MEMORY_LEN: u64 = 4 * AREA;
/// The rings of the first pair, as the driver calls them.
pub const RX: usize = 0;
pub const TX: usize = 1;

pub struct FrontEnd {
    pub socket: UnixStream,
    pub memory: File,
    pub rings: Vec<Virtqueue>,
    features: u64,
}

impl FrontEnd {
    /// One that has connected, and said nothing.
    pub fn silent(path: &Path, features: u64, pairs: usize, size: u16) -> Self {
        let memory = tempfile::tempfile().unwrap();
        memory.set_len(MEMORY_LEN).unwrap();
        let rings = (0..2 * pairs).map(|number| Virtqueue::new(&memory, number, size)).collect();
        Self { socket: UnixStream::connect(path).unwrap(), memory, rings, features }
    }

    /// One whose rings are running.
    pub fn new(path: &Path, features: u64, pairs: usize, size: u16) -> Self {
        let front_end = Self::silent(path, features, pairs, size);
        front_end.set_up(|_| 0);
        front_end
    }

    /// Gives the body of the reply, unless the back end hangs up.
    pub fn ask(&self, request: u32, body: &[u64], files: &[BorrowedFd]) -> Option<u64> {
        let header = [request, 1 | 1 << 3, 8 * body.len() as u32];
        let parts = [bytemuck::cast_slice(&header), bytemuck::cast_slice(body)].map(IoSlice::new);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(8))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(files));
        sendmsg(&self.socket, &parts, &mut control, SendFlags::NOSIGNAL).ok()?;
        let mut reply = [0u32; 5];
        (&self.socket).read_exact(bytemuck::cast_slice_mut(&mut reply)).ok()?;
        assert_eq!(reply[..3], [request, 1 | 1 << 2, 8]);
        Some(bytemuck::cast([reply[3], reply[4]]))
    }

    #[track_caller]
    pub fn tell(&self, request: u32, body: &[u64], files: &[BorrowedFd]) {
        assert_eq!(self.ask(request, body, files), Some(0), "request {request}");
    }

    /// Shares the memory as regions that meet at `cuts`.
    pub fn share_memory(&self, cuts: &[u64]) {
        let edges = [&[0], cuts, &[MEMORY_LEN]].concat();
        let regions = edges.windows(2).flat_map(|it| [GUEST + it[0], it[1] - it[0], PROCESS + it[0], it[0]]);
        let table: Vec<_> = [cuts.len() as u64 + 1].into_iter().chain(regions).collect();
        self.tell(5, &table, &vec![self.memory.as_fd(); cuts.len() + 1]);
    }

    pub fn set_up(&self, base: impl Fn(usize) -> u16) {
        self.tell(3, &[], &[]);
        assert_eq!(self.ask(1, &[], &[]).unwrap() & self.features, self.features);
        self.tell(2, &[self.features], &[]);
        self.share_memory(&[]);
        for number in 0..self.rings.len() {
            self.start(number, base(number));
            if self.features & 1 << 30 != 0 {
                self.enable(number, true);
            }
        }
    }

    pub fn start(&self, number: usize, base: u16) {
        let (ring, number) = (&self.rings[number], number as u64);
        let [descriptors, used, available] = ring.parts().map(|offset| PROCESS + offset);
        self.tell(13, &[number], &[ring.call.as_fd()]);
        self.tell(8, &[number | u64::from(ring.size) << 32], &[]);
        self.tell(10, &[number | u64::from(base) << 32], &[]);
        self.tell(9, &[number, descriptors, used, available, 0], &[]);
        self.tell(12, &[number], &[ring.kick.as_fd()]);
    }

    pub fn enable(&self, number: usize, is_enabled: bool) {
        self.tell(18, &[number as u64 | u64::from(is_enabled) << 32], &[]);
    }

    /// Gives the ring's base.
    pub fn stop(&self, number: usize) -> u16 {
        let reply = self.ask(11, &[number as u64], &[]).unwrap();
        assert_eq!(reply as u32, number as u32);
        (reply >> 32) as u16
    }

    #[track_caller]
    pub fn assert_dismissed(&self, what: &str) {
        self.socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let outcome = (&self.socket).read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(outcome, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{what}: {outcome:?}");
    }
}
