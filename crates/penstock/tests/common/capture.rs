//! Capture files made and read byte by byte, with none of penstock's code.

pub const SECOND: u64 = 1_000_000_000;
pub const HEADER_LEN: usize = 24;

/// A time in nanoseconds, and a frame.
pub type Timed = (u64, Vec<u8>);

/// A way of writing a capture.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub pcapng: bool,
    pub big_endian: bool,
    pub nanoseconds: bool,
    pub link_type: u16,
}

pub const PCAP: Format = Format { pcapng: false, big_endian: false, nanoseconds: false, link_type: 1 };
pub const PCAPNG: Format = Format { pcapng: true, ..PCAP };

impl Format {
    pub fn file(self, frames: &[Timed]) -> Vec<u8> {
        let records = frames.iter().flat_map(|(time, frame)| self.record(*time, frame, frame.len()));
        self.header().into_iter().chain(records).collect()
    }

    pub fn header(self) -> Vec<u8> {
        if self.pcapng {
            let section = [self.words(&[0x1a2b_3c4d, self.halves(1, 0)]), vec![0xff; 8]].concat();
            let mut interface = self.words(&[self.halves(self.link_type, 0), 0]);
            if self.nanoseconds {
                interface.extend([self.words(&[self.halves(9, 1)]), vec![9, 0, 0, 0, 0, 0, 0, 0]].concat());
            }
            return [self.block(0x0a0d_0d0a, section), self.block(1, interface)].concat();
        }
        let magic = if self.nanoseconds { 0xa1b2_3c4d } else { 0xa1b2_c3d4 };
        self.words(&[magic, self.halves(2, 4), 0, 0, 65_535, self.link_type.into()])
    }

    pub fn record(self, time: u64, captured: &[u8], original_len: usize) -> Vec<u8> {
        let tick = if self.nanoseconds { 1 } else { 1000 };
        let lengths = self.words(&[captured.len() as u32, original_len as u32]);
        if self.pcapng {
            let start = self.words(&[0, ((time / tick) >> 32) as u32, (time / tick) as u32]);
            return self.block(6, [&start, &lengths, captured].concat());
        }
        [&self.words(&[(time / SECOND) as u32, (time % SECOND / tick) as u32]), &lengths, captured].concat()
    }

    fn block(self, kind: u32, mut body: Vec<u8>) -> Vec<u8> {
        body.resize(body.len().next_multiple_of(4), 0);
        let len = body.len() as u32 + 12;
        [self.words(&[kind, len]), body, self.words(&[len])].concat()
    }

    fn words(self, words: &[u32]) -> Vec<u8> {
        let bytes = if self.big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        words.iter().copied().flat_map(bytes).collect()
    }

    /// The word that is written as these two 16-bit fields.
    fn halves(self, first: u16, second: u16) -> u32 {
        let (high, low) = if self.big_endian { (first, second) } else { (second, first) };
        u32::from(high) << 16 | u32::from(low)
    }
}

/// `frames`, a microsecond apart.
pub fn timed(frames: &[Vec<u8>]) -> Vec<Timed> {
    (1_700_000_000 * SECOND..).step_by(1000).zip(frames.iter().cloned()).collect()
}

pub fn has_nanoseconds(file: &[u8]) -> bool {
    match file[..4] {
        [0x4d, 0x3c, 0xb2, 0xa1] => true,
        [0xd4, 0xc3, 0xb2, 0xa1] => false,
        _ => panic!("this is no little-endian pcap file"),
    }
}

/// The records of a sound pcap file of whole Ethernet frames.
pub fn records(file: &[u8]) -> Vec<Timed> {
    let word = |at: usize| u32::from_le_bytes(file[at..at + 4].try_into().unwrap());
    let tick = if has_nanoseconds(file) { 1 } else { 1000 };
    assert_eq!((word(4), word(20)), (0x0004_0002, 1), "the version and link type");
    let (mut records, mut at) = (Vec::new(), HEADER_LEN);
    while at < file.len() {
        let (fraction, len) = (u64::from(word(at + 4)) * tick, word(at + 8));
        assert!(fraction < SECOND && len == word(at + 12) && len <= word(16), "the record at {at}");
        records.push((u64::from(word(at)) * SECOND + fraction, file[at + 16..][..len as usize].to_vec()));
        at += 16 + len as usize;
    }
    records
}

pub fn frames_of(file: &[u8]) -> Vec<Vec<u8>> {
    records(file).into_iter().map(|(_, frame)| frame).collect()
}
