//! A short cut for the lines that make up a large table: `ADDRESS/LENGTH ATTRIBUTE...`.
//!
//! It reads bytes in one pass, and declines whatever is unusual or wrong. [`syntax`](super::syntax)
//! then reads that line, and explains any mistake.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

/// A line's prefix, and the text after it.
#[inline]
pub fn split(line: &[u8]) -> Option<(IpNet, &[u8])> {
    let (address, rest) = ipv4(line).or_else(|| ipv6(line))?;
    let (prefix, rest) = match rest {
        [b'/', rest @ ..] => {
            decimal(rest).and_then(|(len, rest)| Some((IpNet::new(address, len).ok()?, rest)))?
        }
        _ => (address.into(), rest),
    };
    (rest.first()?.is_ascii_whitespace() && prefix.network() == address).then(|| (prefix, rest.trim_ascii()))
}

/// Up to three digits, with no leading zero.
#[inline(always)]
fn decimal(text: &[u8]) -> Option<(u8, &[u8])> {
    let digit = |byte: u8| u16::from(byte - b'0');
    let (number, rest) = match *text {
        [a @ b'1'..=b'2', b @ b'0'..=b'9', c @ b'0'..=b'9', ref rest @ ..] => {
            (digit(a) * 100 + digit(b) * 10 + digit(c), rest)
        }
        [a @ b'1'..=b'9', b @ b'0'..=b'9', ref rest @ ..] => (digit(a) * 10 + digit(b), rest),
        [a @ b'0'..=b'9', ref rest @ ..] => (digit(a), rest),
        _ => return None,
    };
    Some((number.try_into().ok()?, rest))
}

#[inline(always)]
fn ipv4(text: &[u8]) -> Option<(IpAddr, &[u8])> {
    let (first, mut rest) = decimal(text)?;
    let mut bits = u32::from(first);
    for _ in 1..4 {
        let octet;
        (octet, rest) = decimal(rest.strip_prefix(b".")?)?;
        bits = bits << 8 | u32::from(octet);
    }
    Some((Ipv4Addr::from_bits(bits).into(), rest))
}

/// One to four hex digits.
#[inline(always)]
fn group(text: &[u8]) -> Option<(u16, &[u8])> {
    // A table, since whether the next digit is a letter cannot be predicted.
    static VALUES: [u8; 256] = {
        let (mut values, mut value) = ([u8::MAX; 256], 0);
        while value < 16 {
            values[b"0123456789abcdef"[value] as usize] = value as u8;
            values[b"0123456789ABCDEF"[value] as usize] = value as u8;
            value += 1;
        }
        values
    };
    let digits = text.iter().take(4).map(|&byte| VALUES[usize::from(byte)]).take_while(|&value| value < 16);
    let (number, len) = digits.fold((0, 0), |(number, len), digit| (number << 4 | u16::from(digit), len + 1));
    (len > 0).then(|| (number, &text[len..]))
}

/// Groups joined by single colons: their bits, and how many there are.
#[inline(always)]
fn groups(text: &[u8]) -> (u128, u32, &[u8]) {
    let (mut bits, mut count, mut rest) = (0, 0, text);
    let mut next = group(text);
    while let Some((number, after)) = next {
        (bits, count, rest) = (bits << 16 | u128::from(number), count + 1, after);
        next = after.strip_prefix(b":").and_then(group);
    }
    (bits, count, rest)
}

#[inline(always)]
fn ipv6(text: &[u8]) -> Option<(IpAddr, &[u8])> {
    let (bits, rest) = match groups(text) {
        (bits, 8, rest) => (bits, rest),
        (head, before @ 1..8, [b':', b':', rest @ ..]) => {
            let (tail, after, rest) = groups(rest);
            (before + after < 8).then_some((head << (128 - 16 * before) | tail, rest))?
        }
        _ => return None,
    };
    Some((Ipv6Addr::from_bits(bits).into(), rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::routing::syntax::{self, Kind};

    fn random_prefix(random: &mut fastrand::Rng) -> IpNet {
        let address: IpAddr = match random.bool() {
            true => Ipv4Addr::from_bits(random.u32(..)).into(),
            false => std::array::from_fn::<u16, 8, _>(|_| (random.u32(..1 << 16) >> random.u32(..24)) as u16)
                .into(),
        };
        let host = IpNet::from(address);
        IpNet::new(address, random.u8(..=host.max_prefix_len())).unwrap().trunc()
    }

    #[test]
    fn it_takes_every_usual_prefix() {
        let mut random = fastrand::Rng::with_seed(1);
        let prefixes = (0..20_000).map(|_| random_prefix(&mut random));
        for prefix in prefixes.filter(|prefix| !prefix.to_string().starts_with("::")) {
            assert_eq!(split(format!("{prefix}\tdev a\r\n").as_bytes()), Some((prefix, &b"dev a"[..])));
        }
    }

    #[test]
    fn what_it_takes_the_full_parser_reads_the_same() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut taken = 0;
        for _ in 0..200_000 {
            let mut line = format!("{} dev a", random_prefix(&mut random));
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..line.len() - " dev a".len() + 1);
                let typo = random
                    .choice(["", "0", "2", "9", "F", "g", ".", ":", "::", ":1", "/", "+", " "])
                    .unwrap();
                line.replace_range(at..at + random.usize(..2), typo);
                line.push_str("  ");
            }
            if let Some((prefix, rest)) = split(line.as_bytes()) {
                let rest = str::from_utf8(rest).unwrap();
                assert_eq!(syntax::split(line.trim_end()), Ok((Kind::Unicast, Some(prefix), rest)), "{line}");
                taken += 1;
            }
        }
        assert!(taken > 10_000, "{taken}");
    }
}
