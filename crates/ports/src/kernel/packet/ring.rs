//! A socket's receive ring. A slot holds an ordinary frame; a longer one has a slot to keep its
//! place, and waits whole on the socket.

use std::{
    io::IoSlice,
    os::fd::{AsFd, BorrowedFd},
    ptr::NonNull,
    sync::{
        Arc,
        atomic::{
            AtomicU32,
            Ordering::{Acquire, Release},
        },
    },
};

use penstock_packet::{ethernet::ether_type, field};
use penstock_runtime::{Batch, Context, DropReason, Offload, memory::Mapping};
use rustix::io::Errno;

use super::Socket;
use crate::kernel::{
    OVERRUN,
    frames::{self, Header, TAG_AT, Tag},
    queue::Lane,
};

/// Room for the headers and 1,500 bytes behind two tags, in an odd number of cache lines.
const SLOT_LEN: usize = 27 * 64;
/// A whole number of pages, of any size that Linux has.
const BLOCK_LEN: usize = 64 << 10;
const BLOCKS: usize = 28;
const SLOTS_IN_BLOCK: usize = BLOCK_LEN / SLOT_LEN;
const SLOTS: usize = BLOCKS * SLOTS_IN_BLOCK;
const DIRECTION_AT: usize =
    size_of::<libc::tpacket2_hdr>() + std::mem::offset_of!(libc::sockaddr_ll, sll_pkttype);

pub struct Ring {
    pub socket: Arc<Socket>,
    memory: Mapping,
    next: usize,
}

impl Ring {
    pub fn new() -> Result<Self, Errno> {
        let socket = Socket::new(&libc::tpacket_req {
            tp_block_size: BLOCK_LEN as u32,
            tp_block_nr: BLOCKS as u32,
            tp_frame_size: SLOT_LEN as u32,
            tp_frame_nr: SLOTS as u32,
        })?;
        let memory = Mapping::of_file(socket.as_fd(), BLOCKS * BLOCK_LEN)
            .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::NOMEM))?;
        Ok(Self { socket: Arc::new(socket), memory, next: 0 })
    }

    #[inline(always)]
    fn slot(&self, number: usize) -> NonNull<u8> {
        let number = number % SLOTS;
        // SAFETY: every slot lies within the mapping.
        unsafe {
            self.memory.start().add(number / SLOTS_IN_BLOCK * BLOCK_LEN + number % SLOTS_IN_BLOCK * SLOT_LEN)
        }
    }

    /// Takes the frame that a filled `slot` tells of.
    #[inline(always)]
    fn take(
        &self,
        about: &libc::tpacket2_hdr,
        slot: &[u8; SLOT_LEN],
        context: &mut Context,
        batch: &mut Batch,
    ) {
        let (is_queued, tag) = (about.tp_status & libc::TP_STATUS_COPY != 0, stripped_tag(about));
        let (start, len) = (usize::from(about.tp_mac), about.tp_len as usize);
        if slot[DIRECTION_AT] == libc::PACKET_OUTGOING {
            if is_queued {
                self.discard_queued();
            }
        } else if is_queued {
            let mut read = || frames::read(self.as_fd(), len, tag, context, batch);
            // The first read after the link was lost reports that instead.
            match read().or_else(|error| if error == Errno::NETDOWN { read() } else { Err(error) }) {
                Ok(_) => {}
                Err(Errno::NOBUFS) => {
                    self.discard_queued();
                    context.drops.add(DropReason::NO_BUFFER, 1);
                }
                Err(_) => context.drops.add(OVERRUN, 1),
            }
        } else if let Some(frame) = slot.get(start..start + len) {
            let packet = match (tag, frame.split_at_checked(TAG_AT)) {
                (Some(tag), Some((addresses, rest))) => context.buffers.packet_from(&[addresses, &tag, rest]),
                _ => context.buffers.packet_from(&[frame]),
            };
            match packet {
                Some(packet) => {
                    frames::admit(packet, &field(slot, start - Offload::VIRTIO_LEN), tag, context, batch)
                }
                None => context.drops.add(DropReason::NO_BUFFER, 1),
            }
        } else {
            context.drops.add(OVERRUN, 1);
        }
    }

    fn discard_queued(&self) {
        while rustix::io::read(self, &mut Header::default()) == Err(Errno::NETDOWN) {}
    }
}

#[inline(always)]
fn stripped_tag(about: &libc::tpacket2_hdr) -> Tag {
    (about.tp_status & libc::TP_STATUS_VLAN_VALID != 0).then(|| {
        let has_kind = about.tp_status & libc::TP_STATUS_VLAN_TPID_VALID != 0;
        let kind = if has_kind { about.tp_vlan_tpid } else { ether_type::VLAN };
        (u32::from(kind) << 16 | u32::from(about.tp_vlan_tci)).to_be_bytes()
    })
}

impl Lane for Ring {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        let mut bytes = 0;
        for _ in 0..limit {
            let slot = self.slot(self.next);
            // SAFETY: a slot is aligned, and begins with its status.
            let status: &AtomicU32 = unsafe { slot.cast().as_ref() };
            if status.load(Acquire) & libc::TP_STATUS_USER == 0 || bytes >= frames::MOST_BYTES {
                break;
            }
            // SAFETY: Linux leaves the slot alone until its status is changed back.
            let (about, contents) =
                unsafe { (slot.cast::<libc::tpacket2_hdr>().read(), slot.cast().as_ref()) };
            self.take(&about, contents, context, batch);
            status.store(libc::TP_STATUS_KERNEL, Release);
            (self.next, bytes) = ((self.next + 1) % SLOTS, bytes + about.tp_len as usize);
        }
    }

    fn write(&mut self, frames: &[&[IoSlice]]) -> Result<usize, Errno> {
        self.socket.send(frames)
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
