//! Moving a batch of small values. At a few hundred bytes, `memcpy` spends as long choosing a way.

use std::{ops::RangeInclusive, ptr::copy_nonoverlapping};

/// The quickest way that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Mover {
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    has_avx512: bool,
}

impl Mover {
    pub fn best() -> Self {
        Self { has_avx512: crate::cpu::has_fast_avx512() }
    }

    /// # Safety
    /// As for [`copy_nonoverlapping`].
    #[inline(always)]
    pub unsafe fn copy<T>(self, from: *const T, to: *mut T, count: usize) {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx512 && count * size_of::<T>() >= 32 {
            // SAFETY: the processor has the instructions, and there is a whole vector.
            return unsafe { avx512::copy(from.cast(), to.cast(), count * size_of::<T>()) };
        }
        // Else every caller would save its registers for this call.
        std::hint::cold_path();
        // SAFETY: as the caller says.
        unsafe { copy_nonoverlapping(from, to, count) }
    }

    /// Copies `pointers`, and says whether all are within `addresses`.
    ///
    /// # Safety
    /// `to` has room for them, elsewhere.
    #[inline(always)]
    pub unsafe fn copy_and_check<T>(
        self,
        pointers: &[*mut T],
        to: *mut *mut T,
        addresses: RangeInclusive<usize>,
    ) -> bool {
        let (from, count, (first, last)) = (pointers.as_ptr(), pointers.len(), addresses.into_inner());
        #[cfg(target_arch = "x86_64")]
        if self.has_avx512 && count >= 4 {
            // SAFETY: the processor has the instructions, and there is a whole vector.
            return unsafe { avx512::copy_and_check(from.cast(), to.cast(), 8 * count, first, last) };
        }
        // SAFETY: as the caller says.
        unsafe { copy_nonoverlapping(from, to, count) };
        // With no branch, so that it becomes vector instructions.
        let margins = |address: usize| address.wrapping_sub(first) | last.wrapping_sub(address);
        pointers.iter().fold(0, |all, pointer| all | margins(pointer.addr())) as isize >= 0
    }
}

/// Each function takes at least 32 bytes, and ends with a vector that may overlap the one before.
///
/// They are assembly because intrinsics cannot be inlined into a caller that is compiled without
/// AVX-512, and the call would cost as much as the copy. Registers from 16 up need no `vzeroupper`.
/// The vectors have 32 bytes, as wider ones would straddle cache lines in most `Vec`s.
#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::asm;

    macro_rules! four_vectors {
        ($at:literal) => {
            concat!(
                "vmovdqu64 ymm16, [{from} + 0 + ",
                $at,
                "]\n",
                "vmovdqu64 ymm17, [{from} + 32 + ",
                $at,
                "]\n",
                "vmovdqu64 ymm18, [{from} + 64 + ",
                $at,
                "]\n",
                "vmovdqu64 ymm19, [{from} + 96 + ",
                $at,
                "]\n",
                "vmovdqu64 [{to} + 0 + ",
                $at,
                "], ymm16\n",
                "vmovdqu64 [{to} + 32 + ",
                $at,
                "], ymm17\n",
                "vmovdqu64 [{to} + 64 + ",
                $at,
                "], ymm18\n",
                "vmovdqu64 [{to} + 96 + ",
                $at,
                "], ymm19\n",
            )
        };
    }

    /// Runs `$each` with every vector in the register that it is given.
    macro_rules! copy_with {
        ($from:expr, $to:expr, $bytes:expr, [$($before:literal),*], $each:ident, [$($after:literal),*], $($operands:tt)*) => {
            asm!(
                $($before,)*
                "sub {left}, 256",
                "jb 3f",
                "2:",
                four_vectors!(0),
                $each!("ymm16"), $each!("ymm17"), $each!("ymm18"), $each!("ymm19"),
                four_vectors!(128),
                $each!("ymm16"), $each!("ymm17"), $each!("ymm18"), $each!("ymm19"),
                "add {from}, 256",
                "add {to}, 256",
                "sub {left}, 256",
                "jae 2b",
                "3:",
                "add {left}, 256",
                "jz 5f",
                // The rest, from the end. The last step may reach back over bytes that are done.
                "4:",
                "vmovdqu64 ymm16, [{from} + {left} - 32]",
                "vmovdqu64 [{to} + {left} - 32], ymm16",
                $each!("ymm16"),
                "sub {left}, 32",
                "jle 5f",
                "cmp {left}, 32",
                "jae 4b",
                "mov {left}, 32",
                "jmp 4b",
                "5:",
                $($after,)*
                from = inout(reg) $from => _,
                to = inout(reg) $to => _,
                left = inout(reg) $bytes => _,
                $($operands)*
                out("zmm16") _, out("zmm17") _, out("zmm18") _, out("zmm19") _,
                options(nostack),
            )
        };
    }

    #[inline(always)]
    pub unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
        macro_rules! nothing {
            ($vector:literal) => {
                ""
            };
        }
        // SAFETY: as the caller says.
        unsafe { copy_with!(from, to, bytes, [], nothing, [],) }
    }

    #[inline(always)]
    pub unsafe fn copy_and_check(
        from: *const u8,
        to: *mut u8,
        bytes: usize,
        first: usize,
        last: usize,
    ) -> bool {
        macro_rules! note_distance {
            ($vector:literal) => {
                concat!("vpsubq ", $vector, ", ", $vector, ", ymm20\nvpmaxuq ymm21, ymm21, ", $vector)
            };
        }
        let strays: usize;
        // SAFETY: as the caller says.
        unsafe {
            copy_with!(
                from, to, bytes,
                ["vpbroadcastq ymm20, {first}", "vpxord ymm21, ymm21, ymm21"],
                note_distance,
                ["vpbroadcastq ymm20, {span}", "vpcmpnleuq k1, ymm21, ymm20", "kmovw {span:e}, k1"],
                first = in(reg) first,
                span = inout(reg) last - first => strays,
                out("zmm20") _, out("zmm21") _, out("k1") _,
            );
        }
        strays == 0
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::ptr::{null_mut, without_provenance_mut};

    use super::*;

    #[test]
    fn every_length_is_copied_exactly_and_every_stray_is_noticed() {
        for mover in [Mover { has_avx512: false }, Mover::best()] {
            let bytes = Vec::from_iter((0..600).map(|n| (n % 251 + 1) as u8));
            for count in 0..=bytes.len() {
                let mut copy = vec![0; count + 2];
                // SAFETY: there is room.
                unsafe { mover.copy(bytes.as_ptr(), copy[1..].as_mut_ptr(), count) };
                assert_eq!(copy, [&[0], &bytes[..count], &[0]].concat(), "{mover:?}");
            }
            for (count, stray) in (1..70).flat_map(|count| (0..=count).map(move |stray| (count, stray))) {
                let outside = if stray % 2 == 0 { 99 } else { 100 + count };
                let address = |n| without_provenance_mut::<u8>(if n == stray { outside } else { 100 + n });
                let (pointers, mut copy) = (Vec::from_iter((0..count).map(address)), vec![null_mut(); count]);
                // SAFETY: there is room.
                let are_within =
                    unsafe { mover.copy_and_check(&pointers, copy.as_mut_ptr(), 100..=99 + count) };
                assert_eq!((are_within, copy), (stray == count, pointers), "{mover:?}");
            }
        }
    }
}
