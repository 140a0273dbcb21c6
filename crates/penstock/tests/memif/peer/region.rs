//! Shared memory, with every access checked so that a wrong descriptor fails the test cleanly.

#![allow(unsafe_code)]

use std::{
    fs::File,
    os::{fd::AsFd, unix::fs::FileExt},
    sync::atomic::AtomicU16,
};

use penstock_runtime::memory::Mapping;
use rustix::fs::{MemfdFlags, memfd_create};

pub struct Region {
    pub file: File,
    mapping: Mapping,
}

impl Region {
    /// Not sealed, like those of VPP and DPDK.
    pub fn new(len: usize) -> Self {
        let file = File::from(memfd_create("mock-peer", MemfdFlags::CLOEXEC).unwrap());
        file.set_len(len as u64).unwrap();
        Self::map(file)
    }

    pub fn map(file: File) -> Self {
        let mapping = Mapping::of_file(file.as_fd(), file.metadata().unwrap().len() as usize).unwrap();
        Self { file, mapping }
    }

    pub fn size(&self) -> usize {
        self.mapping.size()
    }

    pub fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, offset as u64).unwrap();
        bytes
    }

    /// A file of reserved huge pages can be written only through a mapping.
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.size());
        // SAFETY: the range is mapped, and the only references into the mapping are to atomics.
        unsafe { self.mapping.start().add(offset).as_ptr().copy_from(bytes.as_ptr(), bytes.len()) };
    }

    pub fn atomic(&self, offset: usize) -> &AtomicU16 {
        assert!(offset.is_multiple_of(2) && offset + 2 <= self.size());
        // SAFETY: the field is aligned, and inside a mapping that lives as long as `self`.
        unsafe { self.mapping.start().add(offset).cast().as_ref() }
    }
}
