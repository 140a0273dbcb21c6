//! A rig whose peer is a mock virtio-net driver.

use tempfile::TempDir;

use crate::{
    front_end::{FrontEnd, MERGEABLE, MODERN, RX, TX},
    rig::{Frames, Peer, Rig},
    virtqueue::Virtqueue,
};

const SLOTS: u16 = 256;

pub fn server() -> Rig {
    back_end(|socket| format!("vhost:{socket},role=server"))
}

/// `device` names one that listens on the socket that it is given.
pub fn back_end(device: impl FnOnce(&str) -> String) -> Rig {
    let folder = TempDir::new().unwrap();
    Rig::new(&device(folder.path().join("sock").to_str().unwrap()), Driver { folder, front_end: None })
}

struct Driver {
    folder: TempDir,
    front_end: Option<FrontEnd>,
}

impl Driver {
    fn ring(&mut self, number: usize) -> &mut Virtqueue {
        &mut self.front_end.as_mut().unwrap().rings[number]
    }
}

fn free_slots(ring: &Virtqueue) -> usize {
    (SLOTS - ring.offered.wrapping_sub(ring.seen)).into()
}

impl Peer for Driver {
    fn arrive(&mut self) {
        self.front_end = Some(FrontEnd::new(&self.folder.path().join("sock"), MODERN | MERGEABLE, 1, SLOTS));
    }

    fn leave(&mut self) {
        self.front_end = None;
    }

    fn is_up(&mut self) -> bool {
        self.front_end.is_some()
    }

    fn send(&mut self, frames: &[Vec<u8>]) -> usize {
        let ring = self.ring(TX);
        ring.used();
        let count = frames.len().min(free_slots(ring));
        frames[..count].iter().for_each(|frame| ring.transmit(frame));
        if ring.wants_kicks() {
            ring.kick.ring();
        }
        count
    }

    fn receive(&mut self) -> Frames {
        let ring = self.ring(RX);
        let frames = ring.received();
        ring.stock(free_slots(ring), 1536);
        frames
    }

    fn lost(&self) -> u64 {
        0
    }
}
