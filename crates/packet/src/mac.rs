use std::{fmt, str::FromStr};

/// An Ethernet address.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mac(pub [u8; 6]);

/// Text that is not an Ethernet address.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a MAC address")]
pub struct BadMac(String);

impl Mac {
    /// The address of every station.
    pub const BROADCAST: Self = Self([0xff; 6]);

    /// The address whose value, read as written, is the low 48 bits of `number`.
    pub const fn from_number(number: u64) -> Self {
        let [_, _, bytes @ ..] = number.to_be_bytes();
        Self(bytes)
    }

    /// Whether this is a multicast or broadcast address.
    pub const fn is_group(self) -> bool {
        self.0[0] & 1 == 1
    }

    /// Whether one station may have this address: it is neither a group nor zero.
    pub fn is_station(self) -> bool {
        !self.is_group() && self.0 != [0; 6]
    }
}

impl FromStr for Mac {
    type Err = BadMac;

    /// Reads `02:00:5e:00:00:01`, `02-00-5E-00-00-01` or `0200.5e00.0001`.
    fn from_str(text: &str) -> Result<Self, BadMac> {
        let read = |separator: char, groups: usize, fewest_digits: usize| {
            let digits = 12 / groups;
            let mut number = 0;
            for group in text.split(separator) {
                let is_hex = group.bytes().all(|byte| byte.is_ascii_hexdigit());
                if !is_hex || !(fewest_digits..=digits).contains(&group.len()) {
                    return None;
                }
                number = number << (4 * digits) | u64::from_str_radix(group, 16).ok()?;
            }
            (text.split(separator).count() == groups).then(|| Self::from_number(number))
        };
        read(':', 6, 1)
            .or_else(|| read('-', 6, 2))
            .or_else(|| read('.', 3, 4))
            .ok_or_else(|| BadMac(text.to_owned()))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

impl fmt::Debug for Mac {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_reads_the_same() {
        for text in ["02:00:5e:00:0a:01", "02-00-5E-00-0A-01", "0200.5e00.0a01", "2:0:5e:0:a:1"] {
            assert_eq!(text.parse::<Mac>().unwrap().to_string(), "02:00:5e:00:0a:01");
        }
    }

    #[test]
    fn near_misses_are_refused() {
        for text in [
            "",
            "02:00:5e:00:0a",
            "02:00:5e:00:0a:01:02",
            "02:00:5e:00:0a:+1",
            "02:00-5e:00:0a:01",
            "002:0:0:0:0:1",
        ] {
            assert_eq!(text.parse::<Mac>(), Err(BadMac(text.into())));
        }
    }
}
