//! The owning handle on a frame.

#![allow(unsafe_code)]

use std::{fmt, mem::ManuallyDrop, ops::Range};

use penstock_dataplane::plugin::{Flow, NoRoom, splice};
use penstock_runtime::{self as runtime, Batch, cpu::prefetch_for_write};

use crate::caches::with_cache_of;

/// An Ethernet frame, without its FCS, in a buffer of a [`Runtime`](crate::Runtime).
///
/// It is the only handle on its buffer, which is freed when it is dropped. So safe code cannot use a
/// packet that it has sent:
///
/// ```compile_fail,E0382
/// # use penstock_kit as penstock;
/// fn forward(port: &mut penstock::Port, packet: penstock::Packet) -> usize {
///     port.send(&mut vec![packet]);
///     packet.len()
/// }
/// ```
///
/// nor keep a view of its bytes meanwhile:
///
/// ```compile_fail,E0502
/// # use penstock_kit as penstock;
/// fn forward(port: &mut penstock::Port, packets: &mut Vec<penstock::Packet>) -> u8 {
///     let bytes = packets[0].bytes();
///     port.send(packets);
///     bytes[0]
/// }
/// ```
///
/// nor free it twice:
///
/// ```compile_fail,E0382
/// # use penstock_kit as penstock;
/// fn free(packet: penstock::Packet) {
///     drop(packet);
///     drop(packet);
/// }
/// ```
///
/// ```compile_fail,E0599
/// # use penstock_kit as penstock;
/// fn second_handle(packet: penstock::Packet) -> [penstock::Packet; 2] {
///     [packet.clone(), packet]
/// }
/// ```
#[repr(transparent)]
pub struct Packet(ManuallyDrop<runtime::Packet>);

// SAFETY: a shared handle only reads its bytes.
unsafe impl Sync for Packet {}

impl Packet {
    #[inline(always)]
    pub(crate) fn own(raw: runtime::Packet) -> Self {
        Self(ManuallyDrop::new(raw))
    }

    #[inline(always)]
    pub(crate) fn raw(&self) -> &runtime::Packet {
        &self.0
    }

    #[inline(always)]
    pub(crate) fn raw_mut(&mut self) -> &mut runtime::Packet {
        &mut self.0
    }

    /// Lends `packets` as the handles that ports take. Those that `work` leaves or adds are owned again.
    #[inline(always)]
    pub(crate) fn as_batch<R>(packets: &mut Vec<Self>, work: impl FnOnce(&mut Batch) -> R) -> R {
        let (start, len, capacity) = std::mem::take(packets).into_raw_parts();
        // SAFETY: the type is a transparent wrapper, and the allocation has one owner throughout.
        let mut batch = unsafe { Batch::from_raw_parts(start.cast(), len, capacity) };
        let outcome = work(&mut batch);
        let (start, len, capacity) = batch.into_raw_parts();
        // SAFETY: as above.
        *packets = unsafe { Vec::from_raw_parts(start.cast(), len, capacity) };
        outcome
    }

    /// The length of the whole frame.
    #[inline(always)]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The frame, or the first 2048 bytes of a longer one.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        self.0.head()
    }

    /// [`bytes`](Self::bytes), to change.
    #[inline(always)]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.0.head_mut()
    }

    /// A copy of the whole frame.
    pub fn to_vec(&self) -> Vec<u8> {
        with_cache_of(self.raw(), |packet, context| context.buffers.pool().to_vec(packet))
    }

    /// Its flow, if it is an IP packet.
    #[inline(always)]
    pub fn flow(&self) -> Option<Flow> {
        Flow::of_frame(self.bytes())
    }

    /// A copy in another buffer, unless none is free.
    pub fn try_clone(&self) -> Option<Self> {
        with_cache_of(self.raw(), |packet, context| context.buffers.duplicate(packet)).map(Self::own)
    }

    /// Puts `inserted` in the place of the bytes in `removed`, which adds or removes a header. A long
    /// frame's payload stays where it is.
    ///
    /// # Panics
    /// If `removed` is not within [`bytes`](Self::bytes).
    #[inline]
    pub fn splice(&mut self, removed: Range<usize>, inserted: &[u8]) -> Result<(), NoRoom> {
        with_cache_of(self.raw_mut(), |packet, context| {
            splice(&mut context.buffers, packet, removed, inserted)
        })
    }

    /// Shortens it to `len`, if it is longer.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        if len < self.len() {
            with_cache_of(self.raw_mut(), |packet, context| context.buffers.truncate(packet, len));
        }
    }

    /// Each of `packets` in order, while later ones are fetched into the cache. Use it for the first pass
    /// over a batch, which otherwise waits for memory at every packet.
    #[inline(always)]
    pub fn prefetched(packets: &mut [Self]) -> impl Iterator<Item = &mut Self> {
        const AHEAD: usize = 16;
        let fetch = |packet: &Self| prefetch_for_write(packet.0.start().as_ptr());
        packets.iter().take(AHEAD).for_each(fetch);
        let mut rest = packets.iter_mut();
        std::iter::from_fn(move || {
            rest.as_slice().get(AHEAD).into_iter().for_each(fetch);
            rest.next()
        })
    }
}

impl Drop for Packet {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        let raw = unsafe { ManuallyDrop::take(&mut self.0) };
        with_cache_of(raw, |packet, context| context.buffers.free(packet));
    }
}

impl fmt::Debug for Packet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Packet").field("len", &self.len()).field("flow", &self.flow()).finish()
    }
}
