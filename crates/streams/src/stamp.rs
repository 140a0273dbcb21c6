//! What follows a frame's last header, so that it is known when it comes back.

/// Opens every stamp. Two bytes of tag follow, which name one queue's part in one run of a stream.
pub(crate) const SIGNATURE: [u8; 2] = [0xd5, 0x7d];
pub(crate) const MARK_LEN: usize = 4;
/// The mark, and then the low 32 bits of the sequence number and of the time due.
pub(crate) const FULL_LEN: usize = 12;

/// How much a stream's frames say about themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracking {
    /// Nothing.
    None,
    /// Their stream, so that they can be counted.
    Count,
    /// Also their place and time, which show duplicates, order and latency.
    Full,
}

impl Tracking {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::None => 0,
            Self::Count => MARK_LEN,
            Self::Full => FULL_LEN,
        }
    }
}

#[inline(always)]
pub(crate) fn mark(tag: u16) -> [u8; MARK_LEN] {
    let [high, low] = tag.to_be_bytes();
    [SIGNATURE[0], SIGNATURE[1], high, low]
}

/// The tag of the stamp at `at`, if one could begin there.
#[inline(always)]
pub(crate) fn tag_at(frame: &[u8], at: usize) -> Option<u16> {
    let [signature @ .., high, low] = *frame.get(at..)?.first_chunk::<MARK_LEN>()?;
    (signature == SIGNATURE).then(|| u16::from_be_bytes([high, low]))
}

/// The greatest number up to `latest` that ends in `low_bits`.
#[inline(always)]
pub(crate) fn restore(low_bits: u32, latest: u64) -> Option<u64> {
    latest.checked_sub((latest as u32).wrapping_sub(low_bits).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_restored_past_32_bits() {
        let latest = (3 << 32) + 1;
        assert_eq!([1, u32::MAX].map(|low| restore(low, latest)), [Some(latest), Some(latest - 2)]);
        assert_eq!(restore(5, 4), None);
    }
}
