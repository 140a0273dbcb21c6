//! One ring, from either end.

use std::{
    cell::Cell,
    os::fd::{AsFd, OwnedFd},
    rc::Rc,
    sync::atomic::{AtomicU16, Ordering::SeqCst},
};

use super::{
    control::{number, packed},
    region::Region,
};

pub const COOKIE: u32 = 0x3e3_1f20;
pub const HEADER_LEN: usize = 128;
pub const NEXT: u16 = 1;
const NO_INTERRUPTS: u16 = 1;
const FLAGS_AT: usize = 4;
const HEAD_AT: usize = 6;
const TAIL_AT: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Descriptor {
    pub flags: u16,
    pub region: u16,
    pub len: u32,
    pub offset: u32,
}

/// Where a ring is, and who owns its buffers.
#[derive(Clone, Copy)]
pub struct Place {
    pub region: usize,
    pub offset: usize,
    pub slots: usize,
    /// A client's first buffer. The others follow it.
    pub own_buffers: Option<Descriptor>,
    /// The most bytes that this end puts in one slot.
    pub piece_len: usize,
}

pub struct Ring {
    pub place: Place,
    regions: Rc<Vec<Region>>,
    interrupt: OwnedFd,
    cursor: Cell<u16>,
}

impl Ring {
    pub fn new(regions: &Rc<Vec<Region>>, place: Place, interrupt: OwnedFd) -> Self {
        assert_eq!(regions[place.region].read(place.offset, 4), COOKIE.to_le_bytes());
        assert!(place.offset.is_multiple_of(64));
        Self { place, regions: Rc::clone(regions), interrupt, cursor: Cell::new(0) }
    }

    fn header_field(&self, at: usize) -> &AtomicU16 {
        self.regions[self.place.region].atomic(self.place.offset + at)
    }

    fn is_client(&self) -> bool {
        self.place.own_buffers.is_some()
    }

    /// How far the other end's index is ahead of the cursor.
    pub fn ahead(&self) -> u16 {
        let theirs = self.header_field(if self.is_client() { TAIL_AT } else { HEAD_AT }).load(SeqCst);
        theirs.wrapping_sub(self.cursor.get())
    }

    /// Sets this end's index `distance` ahead of the cursor.
    pub fn publish(&self, distance: u16) {
        let ours = self.header_field(if self.is_client() { HEAD_AT } else { TAIL_AT });
        ours.store(self.cursor.get().wrapping_add(distance), SeqCst);
    }

    /// Sends the next `slots`, whatever they hold.
    pub fn commit(&self, slots: u16) {
        self.cursor.set(self.cursor.get().wrapping_add(slots));
        self.publish(0);
        if self.other_end_sleeps() {
            rustix::io::write(&self.interrupt, &1u64.to_ne_bytes()).unwrap();
        }
    }

    pub fn other_end_sleeps(&self) -> bool {
        self.header_field(FLAGS_AT).load(SeqCst) & NO_INTERRUPTS == 0
    }

    pub fn ask_for_interrupts(&self, wanted: bool) {
        self.header_field(FLAGS_AT).store(if wanted { 0 } else { NO_INTERRUPTS }, SeqCst);
    }

    pub fn was_interrupted(&self) -> bool {
        penstock_runtime::wait_readable(&[self.interrupt.as_fd()], Some(Default::default())).is_some()
    }

    /// Fills the interrupt's counter and makes it blocking, so that the next to ring it hangs.
    pub fn jam_interrupt(&self) {
        rustix::io::ioctl_fionbio(&self.interrupt, false).unwrap();
        rustix::io::write(&self.interrupt, &(u64::MAX - 1).to_ne_bytes()).unwrap();
    }

    fn slot(&self, ahead: usize) -> usize {
        (usize::from(self.cursor.get()) + ahead) % self.place.slots
    }

    fn descriptor_offset(&self, ahead: usize) -> usize {
        self.place.offset + HEADER_LEN + 16 * self.slot(ahead)
    }

    fn descriptor(&self, ahead: usize) -> Descriptor {
        let bytes = self.regions[self.place.region].read(self.descriptor_offset(ahead), 16);
        let [flags, region] = [0, 2].map(|at| number(&bytes, at, 2) as u16);
        let [len, offset] = [4, 8].map(|at| number(&bytes, at, 4) as u32);
        Descriptor { flags, region, len, offset }
    }

    pub fn set_descriptor(&self, ahead: usize, Descriptor { flags, region, len, offset }: Descriptor) {
        let bytes = packed(&[(flags.into(), 2), (region.into(), 2), (len.into(), 4), (offset.into(), 8)]);
        self.regions[self.place.region].write(self.descriptor_offset(ahead), &bytes);
    }

    /// The empty buffer of a slot: a client's own, or the one that a server is offered.
    pub fn buffer(&self, ahead: usize) -> Descriptor {
        let own = |first: Descriptor| Descriptor {
            offset: first.offset + first.len * self.slot(ahead) as u32,
            ..first
        };
        self.place.own_buffers.map_or_else(|| self.descriptor(ahead), own)
    }

    /// Has a receiving client offer every slot.
    pub fn offer_all(&self) {
        (0..self.place.slots).for_each(|ahead| self.set_descriptor(ahead, self.buffer(ahead)));
        self.publish(self.place.slots as u16);
    }

    pub fn room(&self) -> usize {
        let allowance = if self.is_client() { self.place.slots as u16 } else { 0 };
        let room = self.ahead().wrapping_add(allowance).into();
        assert!(room <= self.place.slots, "an impossible index");
        room
    }

    /// Puts `piece` in the buffer of a slot, and gives the descriptor that would send it.
    pub fn fill(&self, ahead: usize, piece: &[u8]) -> Descriptor {
        let buffer = self.buffer(ahead);
        assert!(piece.len() <= buffer.len as usize, "{buffer:?} is too small");
        self.regions[usize::from(buffer.region)].write(buffer.offset as usize, piece);
        Descriptor { len: piece.len() as u32, ..buffer }
    }

    pub fn try_send(&self, frame: &[u8]) -> bool {
        let pieces = frame.chunks(self.place.piece_len);
        let slots = pieces.len();
        if slots > self.room() {
            return false;
        }
        for (ahead, piece) in pieces.enumerate() {
            let flags = if ahead + 1 < slots { NEXT } else { 0 };
            self.set_descriptor(ahead, Descriptor { flags, ..self.fill(ahead, piece) });
        }
        self.commit(slots as u16);
        true
    }

    pub fn try_receive(&self) -> Option<Vec<u8>> {
        let (full, mut frame) = (usize::from(self.ahead()), Vec::new());
        assert!(full <= self.place.slots, "an impossible index");
        for ahead in 0..full {
            let filled = self.descriptor(ahead);
            let region = &self.regions[usize::from(filled.region)];
            frame.extend(region.read(filled.offset as usize, filled.len as usize));
            if self.is_client() {
                let own = self.buffer(ahead);
                assert!((filled.region, filled.offset) == (own.region, own.offset) && filled.len <= own.len);
                self.set_descriptor(ahead, own);
            }
            if filled.flags & NEXT == 0 {
                self.cursor.set(self.cursor.get().wrapping_add(ahead as u16 + 1));
                self.publish(if self.is_client() { self.place.slots as u16 } else { 0 });
                return Some(frame);
            }
        }
        assert_eq!(full, 0, "part of a chain was published");
        None
    }
}
