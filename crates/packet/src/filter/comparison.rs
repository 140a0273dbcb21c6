//! Tests such as `len > 100` and `tcp[tcpflags] & tcp-syn != 0`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::{
    Test,
    primitive::Layer,
    tokens::{Tokens, named, number},
};
use crate::{
    Layers,
    ethernet::ether_type::{IPV4, IPV6},
};

/// The outcomes of comparing that pass.
type Relation = &'static [Ordering];

const AT_MOST: Relation = &[Less, Equal];
const AT_LEAST: Relation = &[Greater, Equal];
const RELATIONS: [(&str, Relation); 7] = [
    ("=", &[Equal]),
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<", &[Less]),
    (">", &[Greater]),
    ("<=", AT_MOST),
    (">=", AT_LEAST),
];

const CONSTANTS: [(&str, u32); 17] = [
    ("tcpflags", 13),
    ("tcp-fin", 0x01),
    ("tcp-syn", 0x02),
    ("tcp-rst", 0x04),
    ("tcp-push", 0x08),
    ("tcp-ack", 0x10),
    ("tcp-urg", 0x20),
    ("tcp-ece", 0x40),
    ("tcp-cwr", 0x80),
    ("icmptype", 0),
    ("icmpcode", 1),
    ("icmp6type", 0),
    ("icmp6code", 1),
    ("icmp-echoreply", 0),
    ("icmp-unreach", 3),
    ("icmp-echo", 8),
    ("icmp-timxceed", 11),
];

#[derive(Clone, Debug)]
pub struct Comparison {
    quantity: Quantity,
    mask: u32,
    relation: Relation,
    value: u32,
}

#[derive(Clone, Copy, Debug)]
enum Quantity {
    Length,
    Bytes { layer: Layer, at: u16, size: usize },
}

impl Comparison {
    pub fn holds(&self, frame: &Layers) -> bool {
        self.quantity
            .of(frame)
            .is_some_and(|found| self.relation.contains(&(found & self.mask).cmp(&self.value)))
    }
}

impl Quantity {
    fn of(self, frame: &Layers) -> Option<u32> {
        let Self::Bytes { layer, at, size } = self else { return frame.len.try_into().ok() };
        let bytes = match layer {
            Layer::Ether => frame.head,
            Layer::Network(_) => frame.network,
            Layer::Transport(protocol) => (frame.protocol == Some(protocol)).then_some(frame.transport)?,
        };
        Some(bytes.get(at.into()..)?.get(..size)?.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte)))
    }

    fn test(self, mask: u32, relation: Relation, value: u32) -> Test {
        let test = Test::Compare(Comparison { quantity: self, mask, relation, value });
        match self {
            Self::Length => test,
            Self::Bytes { layer, .. } => layer.with(test),
        }
    }
}

/// The test for a group's address as the destination, if `layer` has such.
pub fn multicast(layer: Layer) -> Option<Test> {
    let (at, bits) = match layer {
        Layer::Ether => (0, 0x01),
        Layer::Network(IPV4) => (16, 0xe0),
        Layer::Network(IPV6) => (24, 0xff),
        _ => return None,
    };
    Some(Quantity::Bytes { layer, at, size: 1 }.test(bits, &[Equal], bits))
}

/// Reads a comparison, if one begins here.
pub fn read(tokens: &mut Tokens) -> Result<Option<Test>, String> {
    if let Some(relation) = tokens.take(|word| named(&[("less", AT_MOST), ("greater", AT_LEAST)], word)) {
        return Ok(Some(Quantity::Length.test(u32::MAX, relation, tokens.need("a length", number)?)));
    }
    let quantity = if tokens.skip(&["len"]) {
        Quantity::Length
    } else if tokens.peek(1) == Some("[") {
        let layer = tokens.need("a protocol", Layer::named)?;
        tokens.skip(&["["]);
        let at = tokens.need("an offset", |word| constant(word)?.try_into().ok())?;
        let read_size = |word| number(word).filter(|size| matches!(size, 1 | 2 | 4));
        let size = if tokens.skip(&[":"]) { tokens.need("1, 2 or 4", read_size)? } else { 1 };
        tokens.close("]")?;
        Quantity::Bytes { layer, at, size }
    } else {
        return Ok(None);
    };
    let mask = if tokens.skip(&["&"]) { value(tokens)? } else { u32::MAX };
    let relation = tokens.need("a comparison such as `=` or `>`", |sign| named(&RELATIONS, sign))?;
    Ok(Some(quantity.test(mask, relation, value(tokens)?)))
}

fn constant(word: &str) -> Option<u32> {
    number(word).or(named(&CONSTANTS, word))
}

/// A constant, or several as in `(tcp-syn|tcp-ack)`.
fn value(tokens: &mut Tokens) -> Result<u32, String> {
    let is_list = tokens.skip(&["("]);
    let mut value = tokens.need("a number", constant)?;
    if is_list {
        while tokens.skip(&["|"]) {
            value |= tokens.need("a number", constant)?;
        }
        tokens.close(")")?;
    }
    Ok(value)
}
