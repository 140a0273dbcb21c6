//! Searches within one cache line, each with a vector and a scalar form.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;

use penstock_runtime::cpu::Isa;

use crate::Line;

/// The first word of `line` whose upper 48 bits are `key`, or 8. A writer may change the line
/// meanwhile, so the caller checks the word again.
#[inline(always)]
pub(crate) fn find_key(isa: Isa, line: &Line, key: u64) -> usize {
    match isa {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the variant holds the proof of AVX2.
        Isa::Avx2(_) => unsafe { avx2::find_key(line, key) },
        _ => line.0.iter().position(|word| word.load(Relaxed) >> 16 == key).unwrap_or(8),
    }
}

/// How many of the eight signed 32-bit values in the first half of `line` are below `key`.
#[inline(always)]
pub(crate) fn count_below(isa: Isa, line: &Line, key: i32) -> usize {
    match isa {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the variant holds the proof of AVX2.
        Isa::Avx2(_) => unsafe { avx2::count_below(line, key) },
        _ => {
            let below =
                |pair: u64| usize::from((pair as i32) < key) + usize::from(((pair >> 32) as i32) < key);
            line.0[..4].iter().map(|pair| below(pair.load(Relaxed))).sum()
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::{asm, x86_64::*};

    use crate::Line;

    /// Rust has no atomic vector load, and a plain one would be a data race.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn load<const OFFSET: usize>(line: &Line) -> __m256i {
        const { assert!(OFFSET == 0 || OFFSET == 32) };
        let half;
        // SAFETY: the half is aligned and inside the line. It acts as four relaxed loads.
        unsafe {
            asm!("vmovdqa {}, [{} + {}]", out(ymm_reg) half, in(reg) line, const OFFSET, options(pure, readonly, nostack, preserves_flags));
        }
        half
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn find_key(line: &Line, key: u64) -> usize {
        let wanted = _mm256_set1_epi64x(key as i64);
        let matches = |half| {
            _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(_mm256_srli_epi64::<16>(half), wanted)))
        };
        (matches(load::<0>(line)) | matches(load::<32>(line)) << 4 | 1 << 8).trailing_zeros() as usize
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn count_below(line: &Line, key: i32) -> usize {
        let below = _mm256_cmpgt_epi32(_mm256_set1_epi32(key), load::<0>(line));
        _mm256_movemask_ps(_mm256_castsi256_ps(below)).count_ones() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_equals_its_scalar_twin_and_its_definition() {
        let mut random = fastrand::Rng::with_seed(1);
        // Few values, so that matches and near misses are common.
        let mut half =
            || random.choice([0, 1, 0xffff, 0x1_0000, 0x7fff_ffff, 0x8000_0000, u32::MAX]).unwrap();
        for _ in 0..100_000 {
            let halves: [u32; 18] = std::array::from_fn(|_| half());
            let word = |n: usize| u64::from(halves[2 * n]) | u64::from(halves[2 * n + 1]) << 32;
            let (line, key, bound) =
                (Line(std::array::from_fn(|n| word(n).into())), word(8) >> 16, halves[16] as i32);
            let first = (0..8).find(|&n| word(n) >> 16 == key).unwrap_or(8);
            let below = halves[..8].iter().filter(|&&value| (value as i32) < bound).count();
            for isa in [Isa::Baseline, Isa::best()] {
                assert_eq!(
                    (find_key(isa, &line, key), count_below(isa, &line, bound)),
                    (first, below),
                    "{isa:?}"
                );
            }
        }
    }
}
