//! An AF_XDP socket on one of an interface's queues.

use std::{
    io,
    ops::Range,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    sync::Arc,
};

use libc::xdp_desc;
use penstock_runtime::{Batch, Buffers, Context, DropReason, Packet};
use rustix::{
    io::Errno,
    net::{
        self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt,
        xdp::{SocketAddrXdp, SocketAddrXdpFlags, XdpUmemReg, XdpUmemRegFlags},
    },
};

use super::{once_released, program::Maps, ring::Ring, umem::Umem};
use crate::Sent;

/// Where and how to bind a socket.
#[derive(Clone, Copy)]
pub struct Binding {
    pub interface: u32,
    pub queue: u32,
    pub flags: SocketAddrXdpFlags,
    /// The chunks that it keeps offered for receiving.
    pub receive_chunks: usize,
    /// A power of two.
    pub send_slots: usize,
}

/// The fields are dropped in order: the socket closes with its last mapping, and before its memory.
pub struct Socket<U> {
    fill: Ring<u64>,
    received: Ring<xdp_desc>,
    sending: Ring<xdp_desc>,
    completed: Ring<u64>,
    descriptor: OwnedFd,
    umem: U,
    maps: Arc<Maps>,
    pub binding: Binding,
    /// The chunks offered and not yet received.
    offered: usize,
    /// The chunks pushed for sending and not yet completed.
    in_flight: usize,
    /// The pieces so far of a frame that goes on.
    pieces: Vec<xdp_desc>,
    /// Frames that the driver would not send, until the owner counts them.
    pub refused: Sent,
}

impl<U: Umem> Socket<U> {
    pub fn open(binding: Binding, maps: &Arc<Maps>, buffers: &mut Buffers) -> io::Result<Self> {
        let umem = U::new(buffers, binding.receive_chunks + binding.send_slots)?;
        let descriptor = net::socket_with(AddressFamily::XDP, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        let (socket, memory) = (descriptor.as_fd(), umem.mapping());
        let registration = XdpUmemReg {
            addr: memory.start().as_ptr() as u64,
            len: memory.size() as u64,
            chunk_size: U::CHUNK as u32,
            headroom: 0,
            flags: XdpUmemRegFlags::from_bits_retain(U::FLAGS),
            tx_metadata_len: 0,
        };
        sockopt::set_xdp_umem_reg(socket, registration)?;
        // The kernel is late to say what it has taken from the fill ring, so that has slots to spare.
        let (slots, send_slots) = (binding.receive_chunks.next_power_of_two(), binding.send_slots);
        sockopt::set_xdp_umem_fill_ring_size(socket, 2 * slots as u32)?;
        sockopt::set_xdp_rx_ring_size(socket, slots as u32)?;
        sockopt::set_xdp_tx_ring_size(socket, send_slots as u32)?;
        sockopt::set_xdp_umem_completion_ring_size(socket, send_slots as u32)?;
        let layout = sockopt::xdp_mmap_offsets(socket)?;
        let mut opened = Self {
            fill: Ring::map(socket, libc::XDP_UMEM_PGOFF_FILL_RING, layout.fr, 2 * slots)?,
            received: Ring::map(socket, libc::XDP_PGOFF_RX_RING as u64, layout.rx, slots)?,
            sending: Ring::map(socket, libc::XDP_PGOFF_TX_RING as u64, layout.tx, send_slots)?,
            completed: Ring::map(socket, libc::XDP_UMEM_PGOFF_COMPLETION_RING, layout.cr, send_slots)?,
            descriptor,
            umem,
            maps: Arc::clone(maps),
            binding,
            offered: 0,
            in_flight: 0,
            pieces: Vec::new(),
            refused: Sent::default(),
        };
        // The worker offers the rest, from its own memory node.
        opened.offer(buffers, binding.receive_chunks.div_ceil(8));
        let flags = binding.flags | SocketAddrXdpFlags::XDP_USE_NEED_WAKEUP;
        let address = SocketAddrXdp::new(flags, binding.interface, binding.queue);
        once_released(|| Ok(net::bind(&opened, &address)?))?;
        opened.lift_send_budget();
        maps.sockets.insert(binding.queue, opened.as_fd())?;
        Ok(opened)
    }

    /// Has one system call copy the whole ring and not 32 frames, if the kernel can.
    fn lift_send_budget(&self) {
        const MAX_TX_SKB_BUDGET: i32 = 9;
        let (socket, budget) = (self.descriptor.as_raw_fd(), self.binding.send_slots as u32);
        // SAFETY: the call reads only the four bytes of `budget`.
        unsafe { libc::setsockopt(socket, libc::SOL_XDP, MAX_TX_SKB_BUDGET, (&raw const budget).cast(), 4) };
    }

    #[inline]
    fn offer(&mut self, buffers: &mut Buffers, count: usize) {
        self.offered += self.umem.offer(buffers, count, &mut self.fill);
        self.fill.submit();
    }

    #[inline]
    pub fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        let (ready, full) = (self.received.ready(), batch.len().saturating_add(limit));
        let mut popped = 0;
        while popped < ready && batch.len() < full {
            let piece = self.received.pop();
            popped += 1;
            let packet = if piece.options & libc::XDP_PKT_CONTD != 0 {
                self.pieces.push(piece);
                continue;
            } else if self.pieces.is_empty() {
                self.umem.receive(&mut context.buffers, &[piece])
            } else {
                self.pieces.push(piece);
                self.umem.receive(&mut context.buffers, &std::mem::take(&mut self.pieces))
            };
            match packet {
                Some(packet) => batch.push(packet),
                None => context.drops.add(DropReason::NO_BUFFER, 1),
            }
        }
        if popped > 0 {
            self.received.release();
            self.offered -= popped;
        }
        if self.offered < self.binding.receive_chunks {
            self.offer(&mut context.buffers, self.binding.receive_chunks - self.offered);
        }
        if self.fill.needs_wakeup() {
            let _ = net::recv(&self.descriptor, &mut [0u8; 0], RecvFlags::DONTWAIT);
        }
    }

    /// The free slots for sending.
    #[inline]
    pub fn room(&self) -> usize {
        self.binding.send_slots - self.in_flight
    }

    /// There must be [`room`](Self::room) for its pieces. [`transmit`](Self::transmit) must follow.
    #[inline(always)]
    pub fn push(&mut self, buffers: &mut Buffers, packet: Packet) {
        self.in_flight += packet.len().div_ceil(U::PIECE);
        self.umem.send(buffers, packet, &mut self.sending);
    }

    /// Has the kernel send what was pushed, and takes back what it has sent.
    #[inline]
    pub fn transmit(&mut self, buffers: &mut Buffers) {
        if self.in_flight == 0 {
            return;
        }
        self.sending.submit();
        // A driver that has just gone idle must see the entries, or else we must see its flag.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        let mut untaken = self.sending.untaken();
        while untaken > 0 && self.sending.needs_wakeup() {
            // A call that copies stops at its budget, and after a frame that the driver drops.
            let outcome = net::send(&self.descriptor, &[], SendFlags::DONTWAIT);
            let before = std::mem::replace(&mut untaken, self.sending.untaken());
            if outcome.is_ok() || untaken == before {
                break;
            }
            if outcome == Err(Errno::BUSY) {
                self.note_refusal(untaken..before);
            }
        }
        for _ in 0..self.completed.ready() {
            self.umem.reclaim(buffers, self.completed.pop());
            self.in_flight = self.in_flight.saturating_sub(1);
        }
        self.completed.release();
    }

    /// Notes the last frame among the descriptors that were pushed `ago`.
    #[cold]
    fn note_refusal(&mut self, ago: Range<usize>) {
        let mut pieces = ago.map(|ago| self.sending.pushed(ago));
        let last = pieces.next();
        let earlier = pieces.take_while(|piece| piece.options & libc::XDP_PKT_CONTD != 0);
        self.refused.packets += 1;
        self.refused.bytes += earlier.chain(last).map(|piece| piece.len as usize).sum::<usize>();
    }
}

impl<U> AsFd for Socket<U> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl<U> Drop for Socket<U> {
    fn drop(&mut self) {
        // Closing does this too, but not while a child that is being started has the descriptor.
        let _ = self.maps.sockets.remove(self.binding.queue);
    }
}
