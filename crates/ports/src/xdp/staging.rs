//! Memory of a socket's own, for a device that reads and writes it directly.
//!
//! Such a device cannot be lent the pool. Its driver may write in a chunk's headroom, which there is
//! the end of another buffer. And the kernel silently discards a chunk that spans two pages which
//! are apart as the device sees them, as half the pool's buffers may. So a chunk here is one page,
//! and frames are copied to and from the pool.

use std::io;

use libc::xdp_desc;
use penstock_runtime::{
    BUFFER_LEN, Buffers, Packet,
    memory::{Mapping, SharedMemory},
};

use super::{
    ring::Ring,
    umem::{Umem, descriptor},
};

pub struct Staging {
    memory: SharedMemory,
    free: Vec<u32>,
}

impl Staging {
    #[inline(always)]
    fn release(&mut self, address: u64) {
        self.free.push(address as u32 & !(Self::CHUNK as u32 - 1));
    }

    #[inline(always)]
    fn bytes(&self, piece: &xdp_desc) -> &[u8] {
        let (start, len) = (piece.addr as usize, piece.len as usize);
        assert!(start + len <= self.mapping().size(), "the kernel keeps within the memory");
        // SAFETY: the range is within the mapping, and the kernel has given its chunk back.
        unsafe { std::slice::from_raw_parts(self.mapping().start().add(start).as_ptr(), len) }
    }
}

impl Umem for Staging {
    const CHUNK: usize = 4096;
    const PIECE: usize = Self::CHUNK;
    const FLAGS: u32 = 0;

    fn new(_buffers: &Buffers, chunks: usize) -> io::Result<Self> {
        let memory = SharedMemory::new("penstock-xdp", chunks * Self::CHUNK, &[])?;
        Ok(Self { memory, free: (0..chunks).map(|chunk| (chunk * Self::CHUNK) as u32).collect() })
    }

    #[inline(always)]
    fn mapping(&self) -> &Mapping {
        self.memory.mapping()
    }

    #[inline]
    fn offer(&mut self, _buffers: &mut Buffers, count: usize, ring: &mut Ring<u64>) -> usize {
        let count = count.min(self.free.len());
        self.free.drain(self.free.len() - count..).for_each(|chunk| ring.push(chunk.into()));
        count
    }

    #[inline]
    fn receive(&mut self, buffers: &mut Buffers, pieces: &[xdp_desc]) -> Option<Packet> {
        let packet = match pieces {
            [piece] => buffers.packet_from(&[self.bytes(piece)]),
            _ => buffers.packet_from(&pieces.iter().map(|piece| self.bytes(piece)).collect::<Vec<_>>()),
        };
        pieces.iter().for_each(|piece| self.release(piece.addr));
        packet
    }

    #[inline]
    fn send(&mut self, buffers: &mut Buffers, packet: Packet, ring: &mut Ring<xdp_desc>) {
        const { assert!(Self::CHUNK.is_multiple_of(BUFFER_LEN)) };
        let (mut chunk, mut filled, mut left) = (0, 0, packet.len());
        for segment in buffers.pool().segments(&packet) {
            if filled == 0 {
                chunk = self.free.pop().expect("there is a chunk for every slot");
            }
            // SAFETY: the chunk is ours, and has room, as it holds a whole number of buffers.
            unsafe {
                let to = self.mapping().start().add(chunk as usize + filled);
                to.as_ptr().copy_from_nonoverlapping(segment.as_ptr(), segment.len());
            }
            (filled, left) = (filled + segment.len(), left - segment.len());
            if filled == Self::CHUNK || left == 0 {
                ring.push(descriptor(chunk, std::mem::take(&mut filled), left > 0));
            }
        }
        buffers.free(packet);
    }

    #[inline(always)]
    fn reclaim(&mut self, _buffers: &mut Buffers, address: u64) {
        self.release(address);
    }
}
