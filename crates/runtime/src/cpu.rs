//! Prefetching, and the choice of instruction set at start-up.

use std::{mem::MaybeUninit, sync::LazyLock};

/// Starts fetching the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes nothing that the program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address as usize, options(nomem, nostack, preserves_flags));
    }
}

/// Like [`prefetch`], but takes the line from other cores so that writing it will not stall.
#[inline(always)]
pub fn prefetch_for_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`. The few x86-64 processors without PREFETCHW treat it as a NOP.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address as usize, options(nomem, nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as in `prefetch`.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address as usize, options(nomem, nostack, preserves_flags));
    }
}

/// Runs `start` on each index below `count`, and gives what it returns to `finish` `AHEAD` indexes
/// later, by when what `start` prefetched has come.
///
/// Prefetching a whole batch first does not work: a processor discards the prefetches that it has
/// no room to track, which is beyond two or three dozen.
#[inline(always)]
pub fn overlapped<const AHEAD: usize, T: Copy>(
    count: usize,
    mut start: impl FnMut(usize) -> T,
    mut finish: impl FnMut(usize, T),
) {
    let mut started = [MaybeUninit::<T>::uninit(); AHEAD];
    let lead = count.min(AHEAD);
    for (index, slot) in started.iter_mut().enumerate().take(lead) {
        slot.write(start(index));
    }
    // Two loops, so that neither has to ask whether there is more to start.
    for index in 0..count - lead {
        let slot = &mut started[index % AHEAD];
        // SAFETY: the first loop, or the turn `AHEAD` before this one, wrote it.
        finish(index, unsafe { slot.assume_init() });
        slot.write(start(index + AHEAD));
    }
    for index in count - lead..count {
        // SAFETY: as above.
        finish(index, unsafe { started[index % AHEAD].assume_init() });
    }
}

/// Whether AVX-512 F, BW and VL may be used. VBMI2 marks the processors that keep their clock under them.
pub fn has_fast_avx512() -> bool {
    #[cfg(target_arch = "x86_64")]
    if Isa::best() != Isa::Baseline {
        use std::arch::is_x86_feature_detected as has;
        return has!("avx512f") && has!("avx512bw") && has!("avx512vl") && has!("avx512vbmi2");
    }
    false
}

/// Proof that the processor has AVX2 and the bit instructions that came with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx2(());

/// The instruction set that hot loops are run with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// What every processor of the architecture has.
    Baseline,
    /// AVX2, BMI, LZCNT, MOVBE and POPCNT.
    Avx2(Avx2),
}

impl Isa {
    /// The best that this processor has, unless `PENSTOCK_ISA=baseline` is set.
    pub fn best() -> Self {
        static BEST: LazyLock<Isa> = LazyLock::new(|| match std::env::var("PENSTOCK_ISA") {
            Ok(name) if name == Isa::Baseline.name() => Isa::Baseline,
            _ => Isa::detect(),
        });
        *BEST
    }

    fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2")
                && has!("bmi1")
                && has!("bmi2")
                && has!("lzcnt")
                && has!("movbe")
                && has!("popcnt")
            {
                return Self::Avx2(Avx2(()));
            }
        }
        Self::Baseline
    }

    /// Its name in logs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Avx2(_) => "avx2",
        }
    }

    /// Runs the copy of `work` that was compiled for this instruction set. Mark `work`, and what
    /// it calls, `#[inline(always)]`; matches on the `Isa` that it is given then cost nothing.
    #[inline(always)]
    pub fn run<R>(self, work: impl FnOnce(Self) -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx2(proof) = self {
            #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe,popcnt")]
            fn with_avx2<R>(proof: Avx2, work: impl FnOnce(Isa) -> R) -> R {
                work(Isa::Avx2(proof))
            }
            // SAFETY: only `detect` makes the proof, after finding each of these features.
            return unsafe { with_avx2(proof, work) };
        }
        work(Self::Baseline)
    }
}
