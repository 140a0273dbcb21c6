//! A driver's side of a split ring, written from the specification.

use std::{fs::File, os::unix::fs::FileExt};

use penstock_runtime::Doorbell;

pub const NEXT: u16 = 1;
pub const WRITABLE: u16 = 2;
pub const INDIRECT: u16 = 4;
/// What is added to an offset in the memory's file to make a guest's address.
pub const GUEST: u64 = 0x1_0000_0000;
/// The memory that each ring has for itself and its buffers.
pub const AREA: u64 = 4 << 20;
const AVAILABLE: u64 = 0x8_0000;
const USED: u64 = 0xa_0000;
const BUFFERS: u64 = 0x10_0000;

pub fn descriptor(address: u64, len: usize, flags: u16, next: u16) -> Vec<u8> {
    [&address.to_le_bytes()[..], &(len as u32).to_le_bytes(), &flags.to_le_bytes(), &next.to_le_bytes()]
        .concat()
}

pub struct Virtqueue {
    pub memory: File,
    start: u64,
    pub size: u16,
    pub offered: u16,
    pub seen: u16,
    next_descriptor: u16,
    next_byte: u64,
    /// The address and length of each part of the buffer that each descriptor began.
    buffers: Vec<Vec<(u64, usize)>>,
    pub kick: Doorbell,
    pub call: Doorbell,
}

impl Virtqueue {
    pub fn new(memory: &File, number: usize, size: u16) -> Self {
        let [kick, call] = [(); 2].map(|()| Doorbell::new().unwrap());
        let (memory, start, buffers) =
            (memory.try_clone().unwrap(), number as u64 * AREA, vec![vec![]; size.into()]);
        Self {
            memory,
            start,
            size,
            offered: 0,
            seen: 0,
            next_descriptor: 0,
            next_byte: 0,
            buffers,
            kick,
            call,
        }
    }

    /// The offsets of the descriptors, the used ring and the available ring.
    pub fn parts(&self) -> [u64; 3] {
        [0, USED, AVAILABLE].map(|offset| self.start + offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) {
        self.memory.write_all_at(bytes, self.start + offset).unwrap();
    }

    fn read<const N: usize>(&self, offset: u64) -> [u8; N] {
        let mut bytes = [0; N];
        self.memory.read_exact_at(&mut bytes, self.start + offset).unwrap();
        bytes
    }

    /// Puts `bytes` somewhere, at any alignment, and gives the guest's address of that.
    pub fn store(&mut self, bytes: &[u8]) -> u64 {
        if BUFFERS + self.next_byte + bytes.len() as u64 > AREA {
            self.next_byte = 0;
        }
        let offset = BUFFERS + self.next_byte;
        self.write(offset, bytes);
        self.next_byte += bytes.len() as u64 + 1;
        GUEST + self.start + offset
    }

    pub fn set_descriptor(&self, number: u16, descriptor: &[u8]) {
        self.write(16 * u64::from(number), descriptor);
    }

    pub fn publish(&mut self, head: u16) {
        self.write(AVAILABLE + 4 + 2 * u64::from(self.offered % self.size), &head.to_le_bytes());
        self.set_offered(self.offered.wrapping_add(1));
    }

    pub fn set_offered(&mut self, index: u16) {
        self.offered = index;
        self.write(AVAILABLE + 2, &index.to_le_bytes());
    }

    /// Offers one buffer, with a descriptor for each of `parts`.
    pub fn offer(&mut self, parts: &[&[u8]], access: u16, is_indirect: bool) {
        let (head, size) = (self.next_descriptor, self.size);
        let places: Vec<_> = parts.iter().map(|part| (self.store(part), part.len())).collect();
        let chain = places.iter().zip(1..).map(|(&(address, len), count): (_, u16)| {
            let flags = if usize::from(count) < parts.len() { access | NEXT } else { access };
            descriptor(address, len, flags, if is_indirect { count } else { (head + count) % size })
        });
        let mut chain: Vec<_> = chain.collect();
        if is_indirect {
            chain = vec![descriptor(self.store(&chain.concat()), 16 * parts.len(), INDIRECT, 0)];
        }
        for descriptor in chain {
            self.set_descriptor(self.next_descriptor, &descriptor);
            self.next_descriptor = (self.next_descriptor + 1) % size;
        }
        self.buffers[usize::from(head)] = places;
        self.publish(head);
    }

    /// Offers `frame` in one descriptor, behind a header that asks for nothing.
    pub fn transmit(&mut self, frame: &[u8]) {
        self.offer(&[&[&[0; 12], frame].concat()], 0, false);
    }

    /// Offers `count` buffers of `len` bytes to be filled.
    pub fn stock(&mut self, count: usize, len: usize) {
        (0..count).for_each(|_| self.offer(&[&vec![0xee; len]], WRITABLE, false));
    }

    /// What the device wrote into each buffer that it has used since the last call.
    pub fn used(&mut self) -> Vec<Vec<u8>> {
        let mut all = Vec::new();
        while self.seen != u16::from_le_bytes(self.read(USED + 2)) {
            let entry = USED + 4 + 8 * u64::from(self.seen % self.size);
            let [head, len] = [entry, entry + 4].map(|at| u32::from_le_bytes(self.read(at)) as usize);
            let mut bytes = Vec::new();
            for &(address, len) in &self.buffers[head] {
                let mut part = vec![0; len];
                self.memory.read_exact_at(&mut part, address - GUEST).unwrap();
                bytes.extend(part);
            }
            all.push(bytes[..len].to_vec());
            self.seen = self.seen.wrapping_add(1);
        }
        all
    }

    /// The ten bytes of offloads and the frame, of each that has come in one or more buffers.
    pub fn received_with_headers(&mut self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let (mut buffers, mut frames) = (self.used().into_iter(), Vec::new());
        while let Some(mut bytes) = buffers.next() {
            for _ in 0..u16::from_le_bytes([bytes[10], bytes[11]]) - 1 {
                bytes.extend(buffers.next().unwrap());
            }
            frames.push((bytes[..10].to_vec(), bytes[12..].to_vec()));
        }
        frames
    }

    pub fn received(&mut self) -> Vec<Vec<u8>> {
        let (headers, frames): (Vec<_>, _) = self.received_with_headers().into_iter().unzip();
        assert!(headers.iter().all(|header| header == &[0; 10]));
        frames
    }

    pub fn wants_kicks(&self) -> bool {
        self.read(USED) == [0, 0]
    }

    pub fn decline_interrupts(&self) {
        self.write(AVAILABLE, &[1, 0]);
    }
}
