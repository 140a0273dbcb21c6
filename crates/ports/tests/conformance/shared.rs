//! A rig whose peer is a secondary.

use penstock_ports::shared::{Attached, attach};
use penstock_runtime::Context;
use tempfile::TempDir;

use crate::rig::{End, Frames, Peer, Rig};

pub fn primary() -> Rig {
    let folder = TempDir::new().unwrap();
    let name = format!("{}/sock", folder.path().display());
    Rig::new(&format!("shared:{name}"), Secondary { _folder: folder, name, end: None })
}

struct Secondary {
    _folder: TempDir,
    name: String,
    end: Option<End>,
}

impl Secondary {
    fn end(&mut self) -> &mut End {
        self.end.as_mut().unwrap()
    }
}

impl Peer for Secondary {
    fn arrive(&mut self) {
        // A child that another test is starting has a copy of the last socket for a moment.
        crate::rig::eventually("a welcome", || {
            let spec = format!("shared:{}", self.name).parse().unwrap();
            let end =
                |Attached { pool, device }| End { device, context: Context::new(pool.buffers(0)), spec };
            self.end = attach(&self.name).ok().map(end);
            self.end.is_some()
        });
    }

    fn leave(&mut self) {
        self.end = None;
    }

    fn is_up(&mut self) -> bool {
        self.end().is_up()
    }

    fn send(&mut self, frames: &[Vec<u8>]) -> usize {
        self.end().send(frames)
    }

    fn receive(&mut self) -> Frames {
        self.end().receive()
    }

    fn lost(&self) -> u64 {
        0
    }
}
