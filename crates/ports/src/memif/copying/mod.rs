//! Rings whose frames are copied to and from the pool: every server's, and a client's by default.

mod feeding;
mod heads;
mod receiver;
mod sender;
mod skimming;

use penstock_runtime::BUFFER_LEN;
pub use receiver::{Receiver, deliver};
pub use sender::Sender;

use super::ring::{Descriptor, Fault, Ring};
use crate::region::{Span, copy};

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
