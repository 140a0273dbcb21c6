//! Encryption of batches, as ESP with AES-GCM (RFC 4303, RFC 4106).
//!
//! The first bytes of each packet, such as its Ethernet and IP headers, are kept in clear, and it is for the
//! caller to mend their lengths and protocol. The rest is replaced in place. Each call returns the
//! positions that the packets it refused had in the batch, and why.
//!
//! ```
//! # use penstock_kit as penstock;
//! use penstock::esp::{Decryptor, Encryptor, Refusal};
//!
//! # let runtime = penstock::Runtime::builder().start()?.0;
//! let (spi, key) = (1000, [7; 20]);
//! let mut packets = Vec::from_iter(runtime.packet(b"header, and a secret"));
//! assert_eq!(Encryptor::new(spi, &key)?.encrypt(&mut packets, 6, 17), []);
//! packets.extend(packets[0].try_clone());
//!
//! let refused = Decryptor::new(spi, &key)?.decrypt(&mut packets, 6, |packet, protocol| {
//!     assert_eq!((packet.bytes(), protocol), (&b"header, and a secret"[..], 17));
//! });
//! assert_eq!((packets.len(), refused), (1, vec![(1, Refusal::Replayed)]));
//! # Ok::<(), penstock::Error>(())
//! ```

use std::fmt;

use penstock_esp::{self as esp, Cipher, Inbound, IvSpace, Ivs, Sa, SaKeys, Suite};
use penstock_runtime::{self as runtime, Buffers, Context};

use crate::{Error, Packet, caches::with_cache_of};

const CIPHER: Cipher = Cipher::AesGcm;
const FRONT: usize = CIPHER.front_len();
const WINDOW: u32 = 1024;

/// Why a packet was taken out of a batch and freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// It is too short, or its padding is wrong.
    Malformed,
    /// It has been seen before, or lies over 1024 behind the newest.
    Replayed,
    /// It is not authentic, or has another SPI.
    Forged,
    /// There was no buffer for the result.
    NoRoom,
    /// The key has encrypted 2³² − 1 packets, which is all that it may.
    Exhausted,
}

fn sa(spi: u32, key: &[u8]) -> Result<Sa, Error> {
    let wrong =
        |_| Error::new(format!("a key has 16 or 32 bytes and then 4 of salt, not {} in all", key.len()));
    Sa::new(Suite { cipher: CIPHER, esn: false }, &SaKeys { spi, key: key.into(), auth_key: None })
        .map_err(wrong)
}

fn with_buffers<T>(
    packet: &mut Packet,
    work: impl FnOnce(&mut runtime::Packet, &mut Buffers) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let work = |packet, context: &mut Context| work(packet, &mut context.buffers);
    with_cache_of(packet.raw_mut(), work)
}

fn keep_if(
    packets: &mut Vec<Packet>,
    mut work: impl FnMut(&mut Packet) -> Result<(), Refusal>,
) -> Vec<(usize, Refusal)> {
    let (mut refusals, mut positions) = (Vec::new(), 0..);
    packets.retain_mut(|packet| {
        let position = positions.next().unwrap_or_default();
        work(packet).map_err(|refusal| refusals.push((position, refusal))).is_ok()
    });
    refusals
}

/// The sending end of a security association.
///
/// Its sequence numbers start from 1, so a peer that has seen the key's earlier packets takes the new ones
/// for replays. Its IVs start at random, and do not repeat.
pub struct Encryptor {
    sa: Sa,
    ivs: Ivs,
    sequence: u32,
}

impl Encryptor {
    /// `key` has 16 or 32 bytes, and then 4 of salt.
    pub fn new(spi: u32, key: &[u8]) -> Result<Self, Error> {
        Ok(Self { sa: sa(spi, key)?, ivs: IvSpace::new()?.ivs(), sequence: 0 })
    }

    /// Makes ESP of all but the first `kept` bytes of each packet, which are of `protocol`. Any that it
    /// cannot encrypt are taken out, so that none goes on in clear.
    pub fn encrypt(&mut self, packets: &mut Vec<Packet>, kept: usize, protocol: u8) -> Vec<(usize, Refusal)> {
        keep_if(packets, |packet| {
            with_buffers(packet, |packet, buffers| self.seal(packet, buffers, kept, protocol))
        })
    }

    #[inline]
    fn seal(
        &mut self,
        packet: &mut runtime::Packet,
        buffers: &mut Buffers,
        kept: usize,
        protocol: u8,
    ) -> Result<(), Refusal> {
        let len = packet.len().checked_sub(kept).ok_or(Refusal::Malformed)?;
        self.sequence = self.sequence.checked_add(1).ok_or(Refusal::Exhausted)?;
        let mut seal =
            |esp: &mut [u8]| self.sa.seal(esp, len, protocol, self.sequence.into(), self.ivs.take());
        if buffers.pool().grow(packet, FRONT, CIPHER.back_len(len)) {
            let frame = packet.head_mut();
            frame.copy_within(FRONT..FRONT + kept, 0);
            seal(&mut frame[kept..]);
            return Ok(());
        }
        let mut frame = buffers.pool().to_vec(packet);
        frame.splice(kept..kept, [0; FRONT]);
        frame.resize(kept + CIPHER.sealed_len(len), 0);
        seal(&mut frame[kept..]);
        buffers.replace(packet, &[&frame]).map_err(|_| Refusal::NoRoom)
    }
}

/// The receiving end of a security association, with its replay window.
pub struct Decryptor(Box<Inbound>);

impl Decryptor {
    /// `key` has 16 or 32 bytes, and then 4 of salt.
    pub fn new(spi: u32, key: &[u8]) -> Result<Self, Error> {
        Ok(Self(Box::new(Inbound::new(sa(spi, key)?))))
    }

    /// Opens the ESP that runs from behind the first `kept` bytes to the end of each packet. Those that are
    /// authentic and new stay, and `opened` sees each with its payload's protocol.
    pub fn decrypt(
        &mut self,
        packets: &mut Vec<Packet>,
        kept: usize,
        mut opened: impl FnMut(&mut Packet, u8),
    ) -> Vec<(usize, Refusal)> {
        keep_if(packets, |packet| {
            with_buffers(packet, |packet, buffers| self.open(packet, buffers, kept))
                .map(|protocol| opened(packet, protocol))
        })
    }

    #[inline]
    fn open(&self, packet: &mut runtime::Packet, buffers: &mut Buffers, kept: usize) -> Result<u8, Refusal> {
        let open = |frame: &mut [u8]| {
            self.0.open(frame.get_mut(kept..).ok_or(Refusal::Malformed)?, WINDOW).map_err(|refusal| {
                match refusal {
                    esp::Refusal::Truncated | esp::Refusal::BadPadding => Refusal::Malformed,
                    esp::Refusal::Replayed => Refusal::Replayed,
                    esp::Refusal::Forged => Refusal::Forged,
                }
            })
        };
        let (opened, moved) = if packet.is_chained() {
            let mut frame = buffers.pool().to_vec(packet);
            let opened = open(&mut frame)?;
            let moved = buffers.replace(packet, &[&frame[..kept], &frame[kept..][opened.payload.clone()]]);
            (opened, moved)
        } else {
            let opened = open(packet.head_mut())?;
            buffers.truncate(packet, kept + opened.payload.end);
            (opened, buffers.splice(packet, kept..kept + FRONT, &[]))
        };
        moved.map(|()| opened.next_header).map_err(|_| Refusal::NoRoom)
    }
}

impl fmt::Debug for Encryptor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Encryptor").field("spi", &self.sa.spi()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Decryptor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Decryptor").field("spi", &self.0.sa().spi()).finish_non_exhaustive()
    }
}
