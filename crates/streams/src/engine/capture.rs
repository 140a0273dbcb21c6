use std::collections::VecDeque;

use penstock_packet::pcap::Record;

/// What a record costs besides its bytes, here and in a file.
const OVERHEAD: usize = 32;

/// The frames that a port has received, as many as fit.
#[derive(Clone, Debug, Default)]
pub struct Capture {
    room: usize,
    snap: usize,
    overwrites: bool,
    /// Each one's time, the length kept, and its whole length.
    records: VecDeque<(u64, u32, u32)>,
    bytes: VecDeque<u8>,
}

impl Capture {
    /// Keeps the first `snap` bytes of frames in about `room` bytes. Once that is full, it either
    /// `overwrites` the oldest or keeps no more.
    pub fn new(room: usize, snap: usize, overwrites: bool) -> Self {
        // Growing would hold up the port.
        let (records, bytes) = (VecDeque::with_capacity(room / OVERHEAD), VecDeque::with_capacity(room));
        Self { room, snap, overwrites, records, bytes }
    }

    pub(super) fn add(&mut self, time: u64, frame: &[u8]) {
        let kept = &frame[..frame.len().min(self.snap)];
        while self.bytes.len() + kept.len() + OVERHEAD * (self.records.len() + 1) > self.room {
            let Some((_, len, _)) = self.records.pop_front_if(|_| self.overwrites) else {
                self.room = 0;
                return;
            };
            self.bytes.drain(..len as usize);
        }
        self.records.push_back((time, kept.len() as u32, frame.len() as u32));
        self.bytes.extend(kept);
    }

    /// Its frames, oldest first.
    pub fn records(&mut self) -> impl Iterator<Item = Record<'_>> {
        let mut bytes = &*self.bytes.make_contiguous();
        self.records.iter().map(move |&(time, kept, len)| {
            let frame;
            (frame, bytes) = bytes.split_at(kept as usize);
            Record { time, frame, original_len: len as usize }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_capture_keeps_the_first_frames_or_the_last() {
        for (overwrites, wanted) in [(false, [0, 1, 2]), (true, [7, 8, 9])] {
            let mut capture = Capture::new(3 * (OVERHEAD + 20), 20, overwrites);
            (0..10).for_each(|number| capture.add(number.into(), &[number; 60]));
            let kept =
                capture.records().map(|record| (record.time, record.frame.to_vec(), record.original_len));
            assert_eq!(Vec::from_iter(kept), wanted.map(|number| (number.into(), vec![number; 20], 60)));
        }
    }
}
