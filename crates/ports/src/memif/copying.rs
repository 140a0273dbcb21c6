//! Rings whose frames are copied to and from the pool: every server's, and a client's by default.

use penstock_runtime::{BATCH, BUFFER_LEN, Batch, Context, DropReason, MAX_FRAME, Packet, cpu};

use super::{
    TOO_LONG,
    region::Span,
    ring::{Descriptor, Fault, Ring, frame_slots},
};
use crate::Sent;

/// How many slots ahead a buffer is fetched.
const AHEAD: usize = 12;

/// Where a ring's buffers are.
#[derive(Clone, Copy)]
pub enum Storage<Regions = Vec<Span>> {
    /// A client gives each slot a buffer for good, and ignores what the server says of its place.
    Ours { region: Span, first: u32 },
    /// A server goes where descriptors point, within these regions.
    Theirs(Regions),
}

/// A copy that a loop can keep in registers.
type Borrowed<'a> = Storage<&'a [Span]>;

// SAFETY: the memory is shared by design, and the link keeps it mapped.
unsafe impl Send for Storage {}

impl Storage {
    /// An odd number of cache lines, so that buffers spread over all cache sets.
    pub const STRIDE: usize = BUFFER_LEN + 64;

    /// The descriptor of the whole of our buffer for `slot`.
    #[inline(always)]
    fn ours(first: u32, slot: usize) -> Descriptor {
        Descriptor {
            flags: 0,
            region: 0,
            len: BUFFER_LEN as u32,
            offset: first + (slot * Self::STRIDE) as u32,
        }
    }

    #[inline(always)]
    fn borrow(&self) -> Borrowed<'_> {
        match self {
            &Self::Ours { region, first } => Storage::Ours { region, first },
            Self::Theirs(regions) => Storage::Theirs(regions),
        }
    }
}

impl Borrowed<'_> {
    /// The descriptor in `slot`, and the address of the `len` bytes that it covers.
    #[inline(always)]
    fn buffer(&self, ring: &Ring, slot: usize, to_fill: bool) -> Result<(Descriptor, *mut u8), Fault> {
        let (descriptor, address) = match self {
            Self::Ours { region, first } => {
                let whole = Storage::ours(*first, slot);
                let descriptor = if to_fill { whole } else { ring.read(slot) };
                (descriptor, region.locate(whole.offset, whole.len).filter(|_| descriptor.len <= whole.len))
            }
            Self::Theirs(regions) => {
                let descriptor = ring.read(slot);
                let region = regions.get(usize::from(descriptor.region));
                (descriptor, region.and_then(|region| region.locate(descriptor.offset, descriptor.len)))
            }
        };
        Ok((descriptor, address.ok_or("a descriptor points outside its buffer or region")?))
    }

    /// Where the buffer of `slot` probably is. Only a prefetch may use this.
    #[inline(always)]
    fn guess(&self, ring: &Ring, slot: usize) -> *const u8 {
        let (region, offset) = match self {
            Self::Ours { region, first } => (Some(region), Storage::ours(*first, slot).offset),
            Self::Theirs(regions) => {
                let descriptor = ring.read(slot);
                (regions.get(usize::from(descriptor.region)), descriptor.offset)
            }
        };
        region.map_or(std::ptr::null(), |region| region.start.as_ptr().wrapping_add(offset as usize))
    }
}

/// Copies a frame. The sizes that set the packet rate take two moves and no call.
///
/// # Safety
/// Both ranges of `len` bytes are mapped, and they do not overlap.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm stays within `len` bytes.
    unsafe {
        let both_ends = |half: usize| {
            to.copy_from_nonoverlapping(from, half);
            to.add(len - half).copy_from_nonoverlapping(from.add(len - half), half);
        };
        match len {
            32..=64 => both_ends(32),
            65..=128 => both_ends(64),
            _ => to.copy_from_nonoverlapping(from, len),
        }
    }
}

pub struct Receiver {
    pub ring: Ring,
    storage: Storage,
    /// The index of the first slot that a client has yet to offer.
    offered: u16,
    /// Until a received frame has spanned slots, discarding counts slots and reads none of them.
    has_seen_chain: bool,
    scratch: Vec<u8>,
}

impl Receiver {
    pub fn new(ring: Ring, storage: Storage) -> Self {
        Self { ring, storage, offered: 0, has_seen_chain: false, scratch: Vec::new() }
    }

    #[inline(always)]
    pub fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) -> Result<(), Fault> {
        let available = self.ring.available()?;
        let wanted = available.min(limit).min(BATCH);
        if wanted > 0 && self.receive_plain(context, batch, wanted)? == 0 {
            self.receive_long(context, batch, available)?;
        }
        self.hand_back();
        Ok(())
    }

    /// Receives frames of one slot and one buffer, up to the first that is not.
    #[inline(always)]
    fn receive_plain(
        &mut self,
        context: &mut Context,
        batch: &mut Batch,
        wanted: usize,
    ) -> Result<usize, Fault> {
        let (ring, storage) = (&self.ring.clone(), self.storage.borrow());
        ring.prefetch(wanted, false);
        let mut offsets = [0; BATCH];
        let taken = context.buffers.take_raw(&mut offsets[..wanted]);
        let base = context.buffers.pool().base();
        (0..taken.min(AHEAD)).for_each(|ahead| cpu::prefetch(storage.guess(ring, ring.slot(ahead))));
        let (mut count, mut outcome) = (0, Ok(()));
        while count < taken {
            if count + AHEAD < taken {
                cpu::prefetch(storage.guess(ring, ring.slot(count + AHEAD)));
            }
            match storage.buffer(ring, ring.slot(count), false) {
                // SAFETY: the source was checked, and the buffer is ours and long enough.
                Ok((slot, from)) if !slot.has_next() && slot.len as usize <= BUFFER_LEN => unsafe {
                    let to = base.add(offsets[count] as usize);
                    copy(from, to.as_ptr(), slot.len as usize);
                    batch.push(Packet::from_raw(to, slot.len));
                },
                other => {
                    outcome = other.map(drop);
                    break;
                }
            }
            count += 1;
        }
        // SAFETY: these were taken above and not used.
        unsafe { context.buffers.free_raw(&offsets[count..taken]) };
        self.ring.advance(count);
        outcome.map(|()| count)
    }

    /// Receives one frame of any shape, if all of it has come.
    #[cold]
    fn receive_long(
        &mut self,
        context: &mut Context,
        batch: &mut Batch,
        available: usize,
    ) -> Result<(), Fault> {
        let Some(slots) = frame_slots(&self.ring, available)? else { return Ok(()) };
        self.has_seen_chain |= slots > 1;
        self.scratch.clear();
        let mut len = 0;
        for slot in (0..slots).map(|ahead| self.ring.slot(ahead)) {
            let (descriptor, from) = self.storage.borrow().buffer(&self.ring, slot, false)?;
            len += descriptor.len as usize;
            if len <= MAX_FRAME {
                self.scratch.reserve(descriptor.len as usize);
                // SAFETY: the source was checked, and the room reserved.
                unsafe {
                    copy(from, self.scratch.as_mut_ptr().add(self.scratch.len()), descriptor.len as usize);
                    self.scratch.set_len(len);
                }
            }
            // DPDK 22.11 sets this flag but never clears it.
            self.ring.write(slot, Descriptor { flags: 0, ..descriptor });
        }
        self.ring.advance(slots);
        deliver(context, batch, (len <= MAX_FRAME).then_some(&self.scratch));
        Ok(())
    }

    #[inline(always)]
    pub fn discard(&mut self, limit: usize) -> Result<usize, Fault> {
        let available = self.ring.available()?;
        let mut frames = available.min(limit);
        if self.has_seen_chain {
            frames = self.discard_chains(available, limit)?;
        } else {
            self.ring.advance(frames);
        }
        self.hand_back();
        Ok(frames)
    }

    #[cold]
    fn discard_chains(&mut self, mut available: usize, limit: usize) -> Result<usize, Fault> {
        for frames in 0..limit {
            let Some(slots) = frame_slots(&self.ring, available)? else { return Ok(frames) };
            for slot in (0..slots - 1).map(|ahead| self.ring.slot(ahead)) {
                self.ring.write(slot, Descriptor { flags: 0, ..self.ring.read(slot) });
            }
            self.ring.advance(slots);
            available -= slots;
        }
        Ok(limit)
    }

    /// Gives the peer the slots that the cursor has passed.
    #[inline(always)]
    fn hand_back(&mut self) {
        let mut end = self.ring.cursor;
        if let Storage::Ours { first, .. } = self.storage {
            end = end.wrapping_add(self.ring.slots() as u16);
            for slot in
                self.ring.runs(self.offered, end.wrapping_sub(self.offered).into()).into_iter().flatten()
            {
                self.ring.write(slot, Storage::ours(first, slot));
            }
        }
        // An idle ring is not written, so that the peer keeps its copy of the line.
        if std::mem::replace(&mut self.offered, end) != end {
            self.ring.publish(end);
        }
    }
}

/// Appends a packet of `frame`, which is `None` if it was too long, or counts why not.
pub fn deliver(context: &mut Context, batch: &mut Batch, frame: Option<&Vec<u8>>) {
    match frame.map(|frame| context.buffers.packet_from(&[frame])) {
        Some(Some(packet)) => batch.push(packet),
        Some(None) => context.drops.add(DropReason::NO_BUFFER, 1),
        None => context.drops.add(TOO_LONG, 1),
    }
}

pub struct Sender {
    pub ring: Ring,
    storage: Storage,
    scratch: Vec<u8>,
}

/// What became of a frame.
enum Put {
    Done,
    NoRoom,
    NeverFits,
}

impl Sender {
    pub fn new(ring: Ring, storage: Storage) -> Self {
        Self { ring, storage, scratch: Vec::new() }
    }

    #[inline(always)]
    pub fn send(&mut self, context: &mut Context, batch: &mut Batch, sent: &mut Sent) -> Result<(), Fault> {
        let mut writer = Writer::new(&self.ring, &self.storage, batch.len())?;
        let (mut taken, mut outcome) = (0, Ok(()));
        for packet in batch.iter() {
            if let Some(later) = batch.get(taken + AHEAD) {
                cpu::prefetch(later.start().as_ptr());
            }
            match writer.put(context.buffers.pool().contiguous(packet, &mut self.scratch)) {
                Ok(Put::Done) => *sent = Sent { packets: sent.packets + 1, bytes: sent.bytes + packet.len() },
                Ok(Put::NeverFits) => context.drops.add(TOO_LONG, 1),
                other => {
                    outcome = other.map(drop);
                    break;
                }
            }
            taken += 1;
        }
        Writer::publish(writer.used, &mut self.ring);
        context.buffers.free_all(batch.drain(..taken));
        outcome
    }

    #[inline(always)]
    pub fn send_copies(
        &mut self,
        context: &mut Context,
        frames: &[&[u8]],
        sent: &mut Sent,
    ) -> Result<(), Fault> {
        let mut writer = Writer::new(&self.ring, &self.storage, frames.len())?;
        let (mut count, mut outcome) = (0, Ok(()));
        for frame in frames {
            // A generator's frames lie one after another, in far more memory than the cache.
            cpu::prefetch(frame.as_ptr().wrapping_add(2048));
            match writer.put(frame) {
                Ok(Put::Done) => count += 1,
                other => {
                    outcome =
                        other.map(|put| context.drops.add(TOO_LONG, matches!(put, Put::NeverFits).into()));
                    break;
                }
            }
        }
        Writer::publish(writer.used, &mut self.ring);
        sent.packets = count;
        outcome
    }
}

/// Fills slots, and publishes them all at once.
struct Writer<'a> {
    ring: Ring,
    storage: Borrowed<'a>,
    room: usize,
    used: usize,
}

impl<'a> Writer<'a> {
    #[inline(always)]
    fn new(ring: &Ring, storage: &'a Storage, frames: usize) -> Result<Self, Fault> {
        let storage = storage.borrow();
        let room = ring.available()?;
        if room > 0 {
            ring.prefetch(room.min(frames), true);
            (0..room.min(AHEAD))
                .for_each(|ahead| cpu::prefetch_for_write(storage.guess(ring, ring.slot(ahead))));
        }
        Ok(Self { ring: ring.clone(), storage, room, used: 0 })
    }

    #[inline(always)]
    fn put(&mut self, frame: &[u8]) -> Result<Put, Fault> {
        if self.used + AHEAD < self.room {
            let later = self.storage.guess(&self.ring, self.ring.slot(self.used + AHEAD));
            cpu::prefetch_for_write(later);
            if frame.len() > 64 {
                cpu::prefetch_for_write(later.wrapping_add(64));
            }
        } else if self.used == self.room {
            return Ok(Put::NoRoom);
        }
        let slot = self.ring.slot(self.used);
        let (offered, to) = self.storage.buffer(&self.ring, slot, true)?;
        if frame.len() > offered.len as usize {
            let (put, used) = put_chain(&self.ring.clone(), self.storage, frame, self.used..self.room)?;
            self.used = used;
            return Ok(put);
        }
        // SAFETY: the destination was checked, and is not the pool's or the caller's memory.
        unsafe { copy(frame.as_ptr(), to, frame.len()) };
        self.ring.write(slot, Descriptor { flags: 0, len: frame.len() as u32, ..offered });
        self.used += 1;
        Ok(Put::Done)
    }

    #[inline(always)]
    fn publish(used: usize, ring: &mut Ring) {
        if used > 0 {
            ring.advance(used);
            ring.publish(ring.cursor);
        }
    }
}

/// Spreads `frame` over the `free` slots past the cursor, and says where those start afterwards.
/// Giving up half way does no harm: a full buffer keeps its length, and nothing is published.
#[cold]
fn put_chain(
    ring: &Ring,
    storage: Borrowed,
    mut frame: &[u8],
    free: std::ops::Range<usize>,
) -> Result<(Put, usize), Fault> {
    for ahead in free.clone() {
        let (offered, to) = storage.buffer(ring, ring.slot(ahead), true)?;
        if offered.len == 0 {
            return Err("the peer offered a buffer of no length");
        }
        let (now, later) = frame.split_at(frame.len().min(offered.len as usize));
        // SAFETY: as in `put`.
        unsafe { copy(now.as_ptr(), to, now.len()) };
        let flags = if later.is_empty() { 0 } else { Descriptor::NEXT };
        ring.write(ring.slot(ahead), Descriptor { flags, len: now.len() as u32, ..offered });
        if later.is_empty() {
            return Ok((Put::Done, ahead + 1));
        }
        frame = later;
    }
    Ok((if free.len() == ring.slots() { Put::NeverFits } else { Put::NoRoom }, free.start))
}
