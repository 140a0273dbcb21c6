//! The memory that a socket's descriptors point into.

use std::io;

use libc::xdp_desc;
use penstock_runtime::{Buffers, Packet, memory::Mapping};

use super::ring::Ring;

/// `XDP_PACKET_HEADROOM`: the kernel puts a frame this far past the address that it was given.
pub const HEADROOM: usize = 256;

pub trait Umem: Send + Sized + 'static {
    /// The bytes that the kernel is told lie at each address, headroom included.
    const CHUNK: usize;
    /// The most bytes in a descriptor that is sent.
    const PIECE: usize;
    const FLAGS: u32;

    /// For a socket that holds at most `chunks` at once.
    fn new(buffers: &Buffers, chunks: usize) -> io::Result<Self>;

    fn mapping(&self) -> &Mapping;

    /// Pushes the addresses of at most `count` empty chunks, and says how many.
    fn offer(&mut self, buffers: &mut Buffers, count: usize, ring: &mut Ring<u64>) -> usize;

    /// The frame that was received in `pieces`, unless buffers are lacking.
    fn receive(&mut self, buffers: &mut Buffers, pieces: &[xdp_desc]) -> Option<Packet>;

    /// Pushes a descriptor for each [`PIECE`](Self::PIECE) of `packet`.
    fn send(&mut self, buffers: &mut Buffers, packet: Packet, ring: &mut Ring<xdp_desc>);

    /// Takes back a chunk that has been sent.
    fn reclaim(&mut self, buffers: &mut Buffers, address: u64);
}

#[inline(always)]
pub fn descriptor(address: u32, len: usize, goes_on: bool) -> xdp_desc {
    xdp_desc { addr: address.into(), len: len as u32, options: if goes_on { libc::XDP_PKT_CONTD } else { 0 } }
}
