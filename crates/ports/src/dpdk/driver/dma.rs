//! The pool's memory, at the addresses by which devices reach it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use penstock_runtime::{
    Pool,
    memory::{HUGE_PAGE, Pages},
};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use super::ffi;

pub struct Memory {
    pool: Arc<Pool>,
    /// The address of each huge page.
    pages: Vec<u64>,
    /// The devices behind the IOMMU, which share one mapping. It changes under the EAL's lock.
    mapped_for: AtomicUsize,
    _window: Option<Window>,
}

/// Addresses for an IOMMU to show the pool at. Its own are too high for many, which have only 39 or
/// 46 bits. DPDK shows its memory at its virtual addresses, so these are kept from being any of those.
struct Window {
    start: usize,
    len: usize,
}

impl Window {
    fn reserve(len: usize) -> Result<Self, String> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
        // SAFETY: it replaces nothing, and nothing can be read or written there.
        let take =
            |&start: &usize| unsafe { mmap_anonymous(start as _, len, ProtFlags::empty(), flags).is_ok() };
        // Below 4 GiB lie the addresses of interrupts.
        let start = (4..1 << 16).map(|gibibytes| gibibytes << 30).find(take);
        Ok(Self { start: start.ok_or("no addresses are free for the buffers; raise `ulimit -v`")?, len })
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and holds nothing.
        let _ = unsafe { munmap(self.start as _, self.len) };
    }
}

fn follows(page: &u64, next: &u64) -> bool {
    page + HUGE_PAGE as u64 == *next
}

impl Memory {
    /// DPDK must have started.
    pub fn register(pool: &Arc<Pool>, is_physical: bool) -> Result<Self, String> {
        let (base, size) = (pool.base().as_ptr(), pool.memory().mapping().size());
        let window = (!is_physical).then(|| Window::reserve(size)).transpose()?;
        let address = |offset| match &window {
            Some(window) => (window.start + offset) as u64,
            // SAFETY: it only looks the address up.
            None => unsafe { ffi::rte_mem_virt2phy(base.wrapping_add(offset)) },
        };
        let pages: Vec<_> = (0..size).step_by(HUGE_PAGE).map(address).collect();
        if is_physical && (pool.memory().pages() != Pages::Reserved || pages.contains(&ffi::NO_ADDRESS)) {
            return Err(
                "the buffers have no fixed physical addresses; reserve huge pages, and run as root".into()
            );
        }
        // SAFETY: `pages` covers the memory, which stays mapped until it is unregistered.
        if unsafe { ffi::rte_extmem_register(base, size, pages.as_ptr(), pages.len() as u32, HUGE_PAGE) } != 0
        {
            return Err("DPDK cannot register the buffers".into());
        }
        Ok(Self { pool: Arc::clone(pool), pages, mapped_for: AtomicUsize::new(0), _window: window })
    }

    /// That of the `len` bytes at `offset`, unless a device would find them in two pieces.
    pub fn address_of(&self, offset: usize, len: usize) -> Option<u64> {
        let pages = &self.pages[offset / HUGE_PAGE..=(offset + len - 1) / HUGE_PAGE];
        pages.is_sorted_by(follows).then(|| pages[0] + (offset % HUGE_PAGE) as u64)
    }

    /// The start, the device's address and the length of each stretch that is in one piece.
    fn stretches(&self) -> impl Iterator<Item = [u64; 3]> {
        self.pages.chunk_by(follows).scan(self.pool.base().as_ptr() as u64, |start, pages| {
            let len = (pages.len() * HUGE_PAGE) as u64;
            Some([std::mem::replace(start, *start + len), pages[0], len])
        })
    }

    /// Opens it to one more device, which VFIO must have. Even a failure is to be undone.
    pub fn map(&self) -> Result<(), String> {
        // SAFETY: devices touch only the buffers that their drivers are lent.
        let map = |[start, address, len]: [u64; 3]| unsafe {
            ffi::rte_vfio_container_dma_map(ffi::DEFAULT_CONTAINER, start, address, len) == 0
        };
        if self.mapped_for.fetch_add(1, Relaxed) == 0 && !self.stretches().all(map) {
            return Err("the IOMMU cannot map the buffers; grant CAP_IPC_LOCK, or raise `ulimit -l`".into());
        }
        Ok(())
    }

    /// Undoes [`map`](Self::map), for a device that has stopped and is not yet removed.
    pub fn unmap(&self) {
        if self.mapped_for.fetch_sub(1, Relaxed) == 1 {
            for [start, address, len] in self.stretches() {
                // SAFETY: it only takes access away.
                unsafe { ffi::rte_vfio_container_dma_unmap(ffi::DEFAULT_CONTAINER, start, address, len) };
            }
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it was registered, and no device has it any more.
        unsafe { ffi::rte_extmem_unregister(self.pool.base().as_ptr(), self.pool.memory().mapping().size()) };
    }
}
