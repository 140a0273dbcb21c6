//! Work that a packet's sender left to its device, as a virtio-net header tells it (virtio 1.2 §5.1.6).

use crate::{BUFFER_LEN, DropReason};

const NEEDS_CHECKSUM: u8 = 1;
const ECN: u8 = 0x80;
/// No checksum covers the Ethernet header or the least IP header.
const LEAST_START: usize = 14 + 20;
/// Bounds the work that one frame can ask for.
const MOST_SEGMENTS: usize = 8192;

/// A checksum that is still to be completed, in a frame that may also be still to be cut up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offload {
    /// The checksum covers the frame from here to its end.
    pub checksum_start: u16,
    /// Where its field is, from `checksum_start`. That holds the sum of the pseudo-header so far.
    pub checksum_offset: u16,
    /// How to cut the frame up, if it stands for several.
    pub segment: Option<Segment>,
}

/// How a large segment becomes frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its protocols.
    pub kind: SegmentKind,
    /// The payload bytes in each frame but the last.
    pub size: u16,
    /// Whether TCP's CWR flag is set, which only the first frame keeps.
    pub has_ecn: bool,
}

/// The protocols of a large segment, numbered as virtio does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum SegmentKind {
    Tcp4 = 1,
    Tcp6 = 4,
    /// Whole datagrams in either family, not fragments of one.
    Udp = 5,
}

impl SegmentKind {
    /// The length of the least transport header, and the place of the checksum in it.
    fn layout(self) -> (u16, u16) {
        if self == Self::Udp { (8, 6) } else { (20, 16) }
    }
}

impl Offload {
    /// The bytes of a virtio-net header, without the count of buffers that may follow it.
    pub const VIRTIO_LEN: usize = 10;
    /// What was asked for is unknown, or does not fit the frame.
    pub const BAD: DropReason = DropReason("bad-offload");

    /// What the little-endian `header` of a frame of `frame_len` bytes asks for, if anything.
    #[inline]
    pub fn from_virtio(
        header: &[u8; Self::VIRTIO_LEN],
        frame_len: usize,
    ) -> Result<Option<Self>, DropReason> {
        if header[0] & NEEDS_CHECKSUM == 0 {
            return if header[1] == 0 { Ok(None) } else { Err(Self::BAD) };
        }
        let word = |at: usize| u16::from_le_bytes([header[at], header[at + 1]]);
        let offload = Self::from_fields([header[1].into(), word(4), word(6), word(8)]);
        let is_known = offload.segment.is_some() || header[1] == 0;
        if is_known && offload.suits(frame_len) { Ok(Some(offload)) } else { Err(Self::BAD) }
    }

    /// The header that asks for it. That of a frame which needs nothing is all zeroes.
    #[inline]
    pub fn to_virtio(self) -> [u8; Self::VIRTIO_LEN] {
        let [kind, size, start, offset] = self.fields();
        // Only a hint, so TCP's options need not be counted.
        let headers = self.segment.map_or(0, |segment| start.saturating_add(segment.kind.layout().0));
        bytemuck::cast([u16::from(NEEDS_CHECKSUM) | kind << 8, headers, size, start, offset].map(u16::to_le))
    }

    /// The same work, once the bytes from `from` on have moved to `to`, if it can still be done.
    pub(crate) fn moved(self, from: usize, to: usize) -> Option<Self> {
        let start = usize::from(self.checksum_start).checked_sub(from)? + to;
        let is_in_head = start + usize::from(self.checksum_offset) + 2 <= BUFFER_LEN;
        is_in_head.then_some(Self { checksum_start: start as u16, ..self })
    }

    fn suits(self, frame_len: usize) -> bool {
        let (start, offset) = (usize::from(self.checksum_start), usize::from(self.checksum_offset));
        let can_be_cut = |Segment { kind, size, .. }| {
            let (header_len, checksum_at) = kind.layout();
            self.checksum_offset == checksum_at
                && start + usize::from(header_len) <= frame_len
                && frame_len <= usize::from(size) * MOST_SEGMENTS
        };
        start >= LEAST_START
            && offset % 2 == 0
            && start + offset + 2 <= frame_len.min(BUFFER_LEN)
            && self.segment.is_none_or(can_be_cut)
    }

    #[inline]
    pub(crate) fn fields(self) -> [u16; 4] {
        let kind = |segment: Segment| u16::from(segment.kind as u8 | if segment.has_ecn { ECN } else { 0 });
        let (kind, size) = self.segment.map_or((0, 0), |segment| (kind(segment), segment.size));
        [kind, size, self.checksum_start, self.checksum_offset]
    }

    #[inline]
    pub(crate) fn from_fields([code, size, checksum_start, checksum_offset]: [u16; 4]) -> Self {
        let kinds = [SegmentKind::Tcp4, SegmentKind::Tcp6, SegmentKind::Udp];
        let kind = kinds.into_iter().find(|&kind| kind as u8 == code as u8 & !ECN);
        let segment = kind.map(|kind| Segment { kind, size, has_ecn: code as u8 & ECN != 0 });
        Self { checksum_start, checksum_offset, segment }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::{Pool, PoolPart};

    /// TCP over IPv6 with CWR, in pieces of 1428 bytes.
    const LARGE: [u8; 10] = [1, 0x84, 74, 0, 0x94, 5, 54, 0, 16, 0];

    #[test]
    fn a_header_is_read_kept_with_its_packet_and_written_again() {
        let offload = Offload::from_virtio(&LARGE, 9000).unwrap().unwrap();
        let segment = Some(Segment { kind: SegmentKind::Tcp6, size: 1428, has_ecn: true });
        assert_eq!(offload, Offload { checksum_start: 54, checksum_offset: 16, segment });

        let pool = Pool::new(&[PoolPart { node: None, buffers: 20 }]).unwrap();
        let mut buffers = pool.buffers(0);
        let mut packet = buffers.packet_from(&[&[0; 9000]]).unwrap();
        assert_eq!(pool.offload(&packet), None);
        pool.set_offload(&mut packet, offload);
        let copy = buffers.duplicate(&packet).unwrap();
        assert_eq!(pool.offload(&copy).map(Offload::to_virtio), Some(LARGE));
        buffers.free_all([packet, copy]);
        assert_eq!(pool.offload(&buffers.packet_from(&[&[0; 9000]]).unwrap()), None);
    }

    #[test]
    fn a_header_that_does_not_suit_its_frame_is_refused() {
        assert_eq!(Offload::from_virtio(&[2, 0, 9, 9, 9, 9, 9, 9, 9, 9], 60), Ok(None));
        assert_eq!(Offload::from_virtio(&LARGE, 73), Err(Offload::BAD));
        for (at, bytes) in [
            (0, &[0][..]),
            (1, &[3]),
            (1, &[0x80]),
            (4, &[0, 0]),
            (4, &[1, 0]),
            (6, &[33]),
            (7, &[8]),
            (8, &[6]),
        ] {
            let mut header = LARGE;
            header[at..at + bytes.len()].copy_from_slice(bytes);
            assert_eq!(Offload::from_virtio(&header, 9000), Err(Offload::BAD), "{header:?}");
        }
    }
}
