//! The packet format, under one SA's expanded keys.

use std::ops::Range;

use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, Nonce, Tag, UnboundKey};
use subtle::ConstantTimeEq;

use crate::{
    BadKey, Cipher, HEADER_LEN, Iv, Key, SaKeys, Suite,
    cbc::{BLOCK_LEN, Cbc},
    short_gcm::{self, ShortGcm},
    suite::TRAILER_LEN,
};

const GCM_FRONT_LEN: usize = Cipher::AesGcm.front_len();

/// Why a packet was not opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No packet of this cipher has its length.
    Truncated,
    /// Its number has been seen, or lies behind the window.
    Replayed,
    /// Its ICV is wrong.
    Forged,
    /// It is authentic, but its padding is not 1, 2, 3 and so on.
    BadPadding,
}

/// What a packet carried.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opened {
    /// Where the payload now lies in clear.
    pub payload: Range<usize>,
    /// Its protocol; 59 for a dummy packet, which is to be discarded.
    pub next_header: u8,
}

/// What a packet's tag covers beside its text.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only the VAES kernel reads it"))]
pub struct Header {
    /// The nonce's 12 bytes, as a little-endian number.
    pub nonce: u128,
    /// The associated data, padded with zeroes, as a big-endian number.
    pub data: u128,
    pub data_len: usize,
}

#[allow(clippy::large_enum_variant)]
enum Keys {
    Gcm(LessSafeKey),
    Cbc(Box<Cbc>),
}

/// One direction's keys. It has no state.
#[repr(C)]
pub struct Sa {
    spi: u32,
    salt: [u8; 4],
    suite: Suite,
    short_gcm: Option<ShortGcm>,
    keys: Keys,
}

impl Sa {
    /// The longest payload that needs only the first [`SHORT_LEN`](Self::SHORT_LEN) bytes of an SA for GCM.
    /// A longer one needs the first few and those after.
    pub const SHORT_PAYLOAD: usize = short_gcm::MOST_LEN.saturating_sub(TRAILER_LEN);
    /// See [`SHORT_PAYLOAD`](Self::SHORT_PAYLOAD).
    pub const SHORT_LEN: usize = std::mem::offset_of!(Self, keys);

    /// Expands the keys.
    pub fn new(suite: Suite, SaKeys { spi, key, auth_key }: &SaKeys) -> Result<Self, BadKey> {
        key.check_len(suite.cipher.key_lens())?;
        let mut short_gcm = None;
        let (keys, salt) = match suite.cipher {
            Cipher::AesGcm => {
                let (key, salt) = key.bytes().split_last_chunk().expect("its length was checked");
                short_gcm = ShortGcm::new(key);
                let algorithm = if key.len() == 16 { &AES_128_GCM } else { &AES_256_GCM };
                let key = UnboundKey::new(algorithm, key).expect("its length was checked");
                (Keys::Gcm(LessSafeKey::new(key)), *salt)
            }
            Cipher::AesCbc(integrity) => {
                let auth_key: &Key = auth_key.as_ref().ok_or(BadKey::Length(0))?;
                (Keys::Cbc(Box::new(Cbc::new(key, integrity, auth_key)?)), [0; 4])
            }
        };
        Ok(Self { spi: *spi, salt, suite, short_gcm, keys })
    }

    /// Its SPI.
    #[inline(always)]
    pub fn spi(&self) -> u32 {
        self.spi
    }

    /// Its algorithms.
    #[inline(always)]
    pub fn suite(&self) -> Suite {
        self.suite
    }

    /// Makes ESP of `packet`, which has [`Cipher::sealed_len`] bytes: a payload of `len` at
    /// [`Cipher::front_len`], and anything around it.
    #[inline(always)]
    pub fn seal(&self, packet: &mut [u8], len: usize, next_header: u8, sequence: u64, iv: Iv) {
        let cipher = self.suite.cipher;
        assert_eq!(packet.len(), cipher.sealed_len(len));
        let (covered, icv) = packet.split_at_mut(packet.len() - cipher.icv_len());
        let (padding, trailer) = covered[cipher.front_len() + len..].split_last_chunk_mut().expect("room");
        padding.iter_mut().zip(1..).for_each(|(byte, count)| *byte = count);
        *trailer = [padding.len() as u8, next_header];
        let header = u64::from(self.spi) << 32 | sequence & u64::from(u32::MAX);
        covered[..HEADER_LEN].copy_from_slice(&header.to_be_bytes());
        covered[HEADER_LEN..GCM_FRONT_LEN].copy_from_slice(&iv.0.to_be_bytes());
        if let Some(gcm) = self.short_gcm_for(covered) {
            return gcm.seal(self.header(iv.0.to_be_bytes(), sequence), &mut packet[GCM_FRONT_LEN..]);
        }
        match &self.keys {
            Keys::Gcm(key) => {
                let (nonce, (aad, aad_len)) = (self.nonce(iv.0.to_be_bytes()), self.aad(sequence));
                let data = &mut covered[GCM_FRONT_LEN..];
                let tag = key.seal_in_place_separate_tag(nonce, Aad::from(&aad[..aad_len]), data);
                icv[..16].copy_from_slice(tag.expect("no packet has 64 GiB").as_ref());
            }
            Keys::Cbc(keys) => {
                covered[GCM_FRONT_LEN..HEADER_LEN + BLOCK_LEN].fill(0);
                keys.encrypt(&mut covered[HEADER_LEN..]);
                icv.copy_from_slice(&self.sign(keys, covered, sequence).as_ref()[..icv.len()]);
            }
        }
    }

    /// The sequence number as it is sent, if `packet` has a length that this cipher can give.
    #[inline(always)]
    pub fn sequence_of(&self, packet: &[u8]) -> Result<u32, Refusal> {
        let cipher = self.suite.cipher;
        match packet.len().checked_sub(cipher.front_len() + cipher.icv_len()) {
            Some(len @ 1..) if len & (cipher.alignment() - 1) == 0 => {
                Ok(u32::from_be_bytes([packet[4], packet[5], packet[6], packet[7]]))
            }
            _ => Err(Refusal::Truncated),
        }
    }

    /// Checks and decrypts `packet`, taking it to have all of `sequence`. A refusal spoils it.
    #[inline(always)]
    pub fn open(&self, packet: &mut [u8], sequence: u64) -> Result<Opened, Refusal> {
        self.sequence_of(packet)?;
        let cipher = self.suite.cipher;
        let (covered, icv) = packet.split_at_mut(packet.len() - cipher.icv_len());
        let header = u64::from(self.spi) << 32 | sequence & u64::from(u32::MAX);
        if covered[..HEADER_LEN] != header.to_be_bytes() {
            return Err(Refusal::Forged);
        } else if let Some(gcm) = self.short_gcm_for(covered) {
            let header = self.header(*covered[HEADER_LEN..].first_chunk().expect("8"), sequence);
            gcm.open(header, &mut packet[GCM_FRONT_LEN..]).then_some(()).ok_or(Refusal::Forged)?;
        } else {
            self.decrypt(covered, icv, sequence)?;
        }
        let covered = &packet[..packet.len() - cipher.icv_len()];
        let (padded, &[pad_len, next_header]) =
            covered[cipher.front_len()..].split_last_chunk::<TRAILER_LEN>().ok_or(Refusal::Truncated)?;
        let len = padded.len().checked_sub(pad_len.into()).ok_or(Refusal::BadPadding)?;
        if !padded[len..].iter().zip(1..=u8::MAX).all(|(&byte, count)| byte == count) {
            return Err(Refusal::BadPadding);
        }
        Ok(Opened { payload: cipher.front_len()..cipher.front_len() + len, next_header })
    }

    #[inline(always)]
    fn decrypt(&self, covered: &mut [u8], icv: &[u8], sequence: u64) -> Result<(), Refusal> {
        match &self.keys {
            Keys::Gcm(key) => {
                let (front, data) = covered.split_at_mut(GCM_FRONT_LEN);
                let (nonce, (aad, aad_len)) =
                    (self.nonce(*front.last_chunk().expect("16")), self.aad(sequence));
                let tag = Tag::from(*icv.first_chunk::<16>().expect("16"));
                key.open_in_place_separate_tag(nonce, Aad::from(&aad[..aad_len]), tag, data, 0..)
                    .map_err(|_| Refusal::Forged)?;
            }
            Keys::Cbc(keys) if self.sign(keys, covered, sequence).as_ref()[..icv.len()].ct_eq(icv).into() => {
                keys.decrypt(&mut covered[HEADER_LEN..]);
            }
            Keys::Cbc(_) => return Err(Refusal::Forged),
        }
        Ok(())
    }

    #[inline(always)]
    fn short_gcm_for(&self, covered: &[u8]) -> Option<&ShortGcm> {
        self.short_gcm.as_ref().filter(|_| covered.len() <= GCM_FRONT_LEN + short_gcm::MOST_LEN)
    }

    /// What [`nonce`](Self::nonce) and [`aad`](Self::aad) give, as numbers that stay in registers.
    #[inline(always)]
    fn header(&self, iv: [u8; 8], sequence: u64) -> Header {
        let (number, data_len) = if self.suite.esn { (sequence, 12) } else { (sequence << 32, 8) };
        let nonce = u128::from(u64::from_le_bytes(iv)) << 32 | u128::from(u32::from_le_bytes(self.salt));
        Header { nonce, data: u128::from(self.spi) << 96 | u128::from(number) << 32, data_len }
    }

    #[inline(always)]
    fn nonce(&self, iv: [u8; 8]) -> Nonce {
        let mut nonce = [0; 12];
        nonce[..4].copy_from_slice(&self.salt);
        nonce[4..].copy_from_slice(&iv);
        Nonce::assume_unique_for_key(nonce)
    }

    /// RFC 4106, section 5.
    #[inline(always)]
    fn aad(&self, sequence: u64) -> ([u8; 12], usize) {
        let (number, len) = if self.suite.esn { (sequence, 12) } else { (sequence << 32, 8) };
        let mut aad = [0; 12];
        aad[..4].copy_from_slice(&self.spi.to_be_bytes());
        aad[4..].copy_from_slice(&number.to_be_bytes());
        (aad, len)
    }

    fn sign(&self, keys: &Cbc, covered: &[u8], sequence: u64) -> ring::hmac::Tag {
        keys.sign(covered, &sequence.to_be_bytes()[..if self.suite.esn { 4 } else { 0 }])
    }
}
