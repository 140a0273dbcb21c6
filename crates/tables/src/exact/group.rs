//! What is known of fifteen slots without reading them.

pub const SLOTS: usize = 15;
const EMPTY: u8 = 0;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(16))]
pub struct Group {
    /// A byte of the hash of each slot's key.
    tags: [u8; SLOTS],
    /// How many keys found this group full and lie beyond it. At its greatest it stays there.
    passed: u8,
}

#[inline(always)]
pub fn tag(hash: u64) -> u8 {
    (hash as u8).max(EMPTY + 1)
}

/// Some slots of a group.
#[derive(Clone, Copy)]
pub struct Slots(u32);

impl Slots {
    const ALL: u32 = (1 << SLOTS) - 1;

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl Iterator for Slots {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let slot = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(slot as usize)
    }
}

impl Group {
    #[inline(always)]
    pub fn tagged(&self, tag: u8) -> Slots {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE2.
        let bits = unsafe {
            use std::arch::x86_64::*;
            _mm_movemask_epi8(_mm_cmpeq_epi8(bytemuck::cast(*self), _mm_set1_epi8(tag as i8))) as u32
        };
        #[cfg(not(target_arch = "x86_64"))]
        let bits = (0..SLOTS).fold(0, |bits, slot| bits | u32::from(self.tags[slot] == tag) << slot);
        Slots(bits & Slots::ALL)
    }

    #[inline(always)]
    pub fn vacant(&self) -> Slots {
        self.tagged(EMPTY)
    }

    #[inline(always)]
    pub fn filled(&self) -> Slots {
        Slots(self.vacant().0 ^ Slots::ALL)
    }

    #[inline(always)]
    pub fn fill(&mut self, slot: usize, tag: u8) {
        self.tags[slot] = tag;
    }

    #[inline(always)]
    pub fn vacate(&mut self, slot: usize) {
        self.tags[slot] = EMPTY;
    }

    #[inline(always)]
    pub fn was_passed(&self) -> bool {
        self.passed != 0
    }

    #[inline(always)]
    pub fn count_passing(&mut self, change: i8) {
        if self.passed != u8::MAX {
            self.passed = self.passed.saturating_add_signed(change);
        }
    }
}
