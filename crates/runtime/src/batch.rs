//! Working on many packets at once: fetching them ahead, reading them side by side, sorting them.

use crate::{
    Packet, WINDOW,
    cpu::{Isa, prefetch_for_write},
};

/// The most packets that a port receives, or a stage handles, in one call.
pub const BATCH: usize = 256;
/// The packets whose fields fill one vector.
pub const LANES: usize = 8;

/// Packets on their way together.
pub type Batch = Vec<Packet>;

/// Keeps the first bytes of packets coming, for the stage that first touches a batch.
#[derive(Clone, Copy)]
pub struct Lookahead(());

impl Lookahead {
    const PACKETS: usize = 16;

    /// Starts on the first of `packets`.
    #[inline(always)]
    pub fn start(packets: &[Packet]) -> Self {
        packets.iter().take(Self::PACKETS).for_each(Self::fetch);
        Self(())
    }

    /// Call it on reaching the `COUNT` packets from `position` on.
    #[inline(always)]
    pub fn reach<const COUNT: usize>(self, packets: &[Packet], position: usize) {
        let later = packets.get(position + Self::PACKETS..).unwrap_or_default();
        match later.first_chunk::<COUNT>() {
            Some(all) => all.iter().for_each(Self::fetch),
            None => later.iter().for_each(Self::fetch),
        }
    }

    /// Like [`reach`](Self::reach) for one packet, with the line ahead of it that new headers will go in.
    #[inline(always)]
    pub fn reach_with_headroom(self, packets: &[Packet], position: usize) {
        if let Some(later) = packets.get(position + Self::PACKETS) {
            Self::fetch(later);
            prefetch_for_write(later.start().as_ptr().wrapping_sub(64));
        }
    }

    #[inline(always)]
    fn fetch(packet: &Packet) {
        prefetch_for_write(packet.start().as_ptr());
    }
}

/// The four little-endian words from byte `AT` of each packet's window, a row for each word. Code
/// that treats the lanes of the rows alike, with no branch, compiles to vector instructions.
#[inline(always)]
pub fn side_by_side<const AT: usize>(isa: Isa, packets: [&Packet; LANES]) -> [[u32; LANES]; 4] {
    const { assert!(AT + 16 <= WINDOW) };
    let mut sources = [&[0; 16]; LANES];
    for lane in 0..LANES {
        sources[lane] = packets[lane].window()[AT..].first_chunk().expect("within the window");
    }
    transpose(isa, sources)
}

/// Each packet's length, and its port and marks as one word with the port in the low half.
#[inline(always)]
pub fn lengths_and_ports(isa: Isa, packets: [&Packet; LANES]) -> [[u32; LANES]; 2] {
    let mut sources = [&[0; 16]; LANES];
    for lane in 0..LANES {
        // SAFETY: a handle is 16 bytes with no padding. Its address is only read as a number.
        sources[lane] = unsafe { &*std::ptr::from_ref(packets[lane]).cast::<[u8; size_of::<Packet>()]>() };
    }
    let [_, _, lengths, ports] = transpose(isa, sources);
    [lengths, ports]
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn transpose(isa: Isa, sources: [&[u8; 16]; LANES]) -> [[u32; LANES]; 4] {
    #[cfg(target_arch = "x86_64")]
    if let Isa::Avx2(_) = isa {
        // SAFETY: the variant holds the proof of AVX2.
        return unsafe { transpose_avx2(sources) };
    }
    let mut rows = [[0; LANES]; 4];
    for (lane, source) in sources.into_iter().enumerate() {
        for (row, word) in rows.iter_mut().zip(source.as_chunks().0) {
            row[lane] = u32::from_le_bytes(*word);
        }
    }
    rows
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
fn transpose_avx2(sources: [&[u8; 16]; LANES]) -> [[u32; LANES]; 4] {
    use std::arch::x86_64::*;
    let pair = |n: usize| _mm256_set_m128i(bytemuck::cast(*sources[n + 4]), bytemuck::cast(*sources[n]));
    let (a, b, c, d) = (pair(0), pair(1), pair(2), pair(3));
    let (ab_low, cd_low) = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
    let (ab_high, cd_high) = (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
    bytemuck::cast([
        _mm256_unpacklo_epi64(ab_low, cd_low),
        _mm256_unpackhi_epi64(ab_low, cd_low),
        _mm256_unpacklo_epi64(ab_high, cd_high),
        _mm256_unpackhi_epi64(ab_high, cd_high),
    ])
}

/// Moves the packets whose tag is `wanted` from `batch` to the end of `into`. The others stay, with
/// their tags at the front of `tags`. Order is kept, and no branch depends on one tag alone.
#[inline(always)]
pub fn take_tagged<T: Copy + Eq>(batch: &mut Batch, tags: &mut [T], wanted: T, into: &mut Batch) {
    let count = batch.len();
    let tags = tags[..count].as_mut_ptr();
    into.reserve(count);
    // SAFETY: `kept` is at most `n`, and `n - kept` is within the room reserved, also for a whole group.
    // A packet may be copied both ways, but only one copy ends up below its vector's length, and none
    // on a panic.
    unsafe {
        batch.set_len(0);
        let (packets, taken, mut kept) = (batch.as_mut_ptr(), into.as_mut_ptr().add(into.len()), 0);
        for first in (0..count).step_by(LANES) {
            let end = count.min(first + LANES);
            // Exceptions are usually few, so most groups go whole.
            if end - first == LANES && (first..end).fold(true, |all, n| all & (tags.add(n).read() == wanted))
            {
                taken.add(first - kept).copy_from_nonoverlapping(packets.add(first), LANES);
                continue;
            }
            for n in first..end {
                let (tag, packet) =
                    (tags.add(n).read(), packets.add(n).cast::<std::mem::MaybeUninit<Packet>>().read());
                taken.add(n - kept).copy_from_nonoverlapping(packet.as_ptr(), 1);
                packets.add(kept).copy_from_nonoverlapping(packet.as_ptr(), 1);
                tags.add(kept).write(tag);
                kept += usize::from(tag != wanted);
            }
        }
        batch.set_len(kept);
        into.set_len(into.len() + count - kept);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::{Pool, PoolPart};

    fn random_batch(random: &mut fastrand::Rng, buffers: &mut crate::Buffers, count: usize) -> Batch {
        let packet = |_| {
            let frame: Vec<u8> = (0..random.usize(40..100)).map(|_| random.u8(..)).collect();
            let mut packet = buffers.packet_from(&[&frame]).unwrap();
            (packet.port, packet.marks) = (random.u16(..), random.u16(..));
            packet
        };
        (0..count).map(packet).collect()
    }

    #[test]
    fn fields_read_side_by_side_equal_those_read_singly_needs_avx2() {
        assert_ne!(Isa::best(), Isa::Baseline);
        let mut buffers = Pool::new(&[PoolPart { node: None, buffers: 900 }]).unwrap().buffers(0);
        let batch = random_batch(&mut fastrand::Rng::with_seed(1), &mut buffers, 800);
        for (group, isa) in batch
            .as_chunks::<LANES>()
            .0
            .iter()
            .flat_map(|group| [(group, Isa::Baseline), (group, Isa::best())])
        {
            let word = |at: usize| {
                group.each_ref().map(|packet| u32::from_le_bytes(*packet.head()[at..].first_chunk().unwrap()))
            };
            assert_eq!(side_by_side::<18>(isa, group.each_ref()), [18, 22, 26, 30].map(word));
            let lengths = group.each_ref().map(|packet| packet.len() as u32);
            let ports = group.each_ref().map(|packet| u32::from(packet.marks) << 16 | u32::from(packet.port));
            assert_eq!(lengths_and_ports(isa, group.each_ref()), [lengths, ports]);
        }
    }

    #[test]
    fn a_panic_while_taking_by_tag_leaves_no_packet_twice() {
        #[derive(Clone, Copy)]
        struct Tag(u8);
        impl Eq for Tag {}
        impl PartialEq for Tag {
            fn eq(&self, other: &Self) -> bool {
                assert_ne!(self.0, 2);
                self.0 == other.0
            }
        }
        let mut buffers = Pool::new(&[PoolPart { node: None, buffers: 99 }]).unwrap().buffers(0);
        let mut batch = random_batch(&mut fastrand::Rng::with_seed(1), &mut buffers, 11);
        let take = || {
            take_tagged(
                &mut batch,
                &mut [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2].map(Tag),
                Tag(0),
                &mut Batch::new(),
            )
        };
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(take)).is_err());
        let starts = std::collections::HashSet::<_>::from_iter(batch.iter().map(Packet::start));
        assert_eq!(starts.len(), batch.len());
    }

    #[test]
    fn taking_by_tag_is_a_stable_partition() {
        let mut buffers = Pool::new(&[PoolPart { node: None, buffers: 900 }]).unwrap().buffers(0);
        let mut random = fastrand::Rng::with_seed(1);
        let starts = |batch: &Batch| batch.iter().map(Packet::start).collect::<Vec<_>>();
        for count in 0..300 {
            let (mut batch, mut into) =
                (random_batch(&mut random, &mut buffers, count), random_batch(&mut random, &mut buffers, 1));
            let tag = |_| if random.usize(..=count % 20) == 0 { random.u8(..3) } else { 1 };
            let mut tags: Vec<u8> = (0..count).map(tag).collect();
            let (taken, kept): (Vec<_>, Vec<_>) =
                starts(&batch).into_iter().zip(tags.clone()).partition(|(_, tag)| *tag == 1);
            take_tagged(&mut batch, &mut tags, 1, &mut into);
            assert_eq!(starts(&batch).into_iter().zip(tags).collect::<Vec<_>>(), kept);
            assert_eq!(starts(&into)[1..], taken.into_iter().map(|(start, _)| start).collect::<Vec<_>>());
            buffers.free_all(batch.into_iter().chain(into));
        }
    }
}
