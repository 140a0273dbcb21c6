//! Frames as a generator sees them: only their first bytes matter.

use penstock_runtime::{Batch, Context};

use crate::Port;

/// The first `N` bytes of a frame, and the length of the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Zeroable)]
#[repr(C)]
pub struct Head<const N: usize> {
    /// Any beyond the frame's end mean nothing.
    pub bytes: [u8; N],
    /// The length of the whole frame.
    pub len: u32,
}

/// A frame to send, which is all zeroes after its head.
pub type Outgoing = Head<76>;
/// A frame that was received, of which the rest is gone.
pub type Incoming = Head<124>;
/// Fills in frames to send, given how many came before them.
pub type Build<'a> = &'a mut dyn FnMut(usize, &mut [Outgoing]);
/// Is shown frames that were received.
pub type Look<'a> = &'a mut dyn FnMut(&[Incoming]);

impl<const N: usize> Head<N> {
    /// That of a frame of no length.
    pub const EMPTY: Self = Self { bytes: [0; N], len: 0 };

    /// That of a frame of `len` bytes that begins with `start`.
    #[inline(always)]
    pub fn of(start: &[u8], len: usize) -> Self {
        let (mut bytes, known) = ([0; N], start.len().min(N));
        bytes[..known].copy_from_slice(&start[..known]);
        Self { bytes, len: len as u32 }
    }

    /// Those of `bytes` that are part of the frame.
    #[inline(always)]
    pub fn known(&self) -> &[u8] {
        &self.bytes[..N.min(self.len as usize)]
    }

    /// Copies the head into `padded`, which is zero from `N` bytes on, and gives the whole frame.
    #[inline]
    pub fn pad<'a>(&self, padded: &'a mut Vec<u8>) -> &'a mut [u8] {
        padded.resize(padded.len().max(N).max(self.len as usize), 0);
        padded[..N].copy_from_slice(&self.bytes);
        &mut padded[..self.len as usize]
    }
}

pub(crate) fn build_and_send(
    port: &mut (impl Port + ?Sized),
    context: &mut Context,
    count: usize,
    build: Build,
) -> usize {
    let mut frames = vec![Outgoing::EMPTY; count];
    build(0, &mut frames);
    port.send_heads(context, &frames)
}

pub(crate) fn send_through_pool(
    port: &mut (impl Port + ?Sized),
    context: &mut Context,
    frames: &[Outgoing],
) -> usize {
    let mut padded = Vec::new();
    let mut batch: Batch =
        frames.iter().map_while(|frame| context.buffers.packet_from(&[frame.pad(&mut padded)])).collect();
    let sent = port.send(context, &mut batch);
    context.buffers.free_all(batch);
    sent.packets
}

pub(crate) fn receive_through_pool(
    port: &mut (impl Port + ?Sized),
    context: &mut Context,
    limit: usize,
    look: Look,
) -> usize {
    let mut batch = Batch::new();
    port.receive(context, &mut batch, limit);
    let heads: Vec<_> = batch.iter().map(|packet| Head::of(packet.head(), packet.len())).collect();
    context.buffers.free_all(batch);
    if !heads.is_empty() {
        look(&heads);
    }
    heads.len()
}
