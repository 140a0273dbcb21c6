//! Puts headers in their places, and fills in the fields that were left out.

use super::{
    Flaw, Header, Kind, Pattern,
    stacking::{Misfit, followers, link},
};

/// A header with all its fields, but for lengths and checksums.
pub(super) struct Placed {
    pub header: Header,
    pub at: usize,
    pub len: usize,
}

pub(super) fn place(headers: &[Header]) -> Result<Vec<Placed>, Flaw> {
    let kinds: Vec<_> = headers.iter().map(|header| header.kind).collect();
    if !matches!(kinds.first(), Some(Kind::Ethernet | Kind::Raw)) {
        return Err(Flaw::in_header(0, "the first header must be ethernet"));
    }
    let (mut placed, mut at) = (Vec::new(), 0);
    for (index, header) in headers.iter().enumerate() {
        let (mut header, kind, after) = (header.clone(), header.kind, &kinds[index + 1..]);
        let named = link(kind, after).map_err(|Misfit| {
            let message = format!("{} cannot follow {kind}, which carries {}", after[0], followers(kind));
            Flaw::in_header(index + 1, message)
        })?;
        let named = named.map(|(name, value)| (name, value.into()));
        named.iter().chain(kind.defaults()).for_each(|&(name, value)| header.default_to(name, value));
        let len = match kind {
            Kind::Raw => header.bytes.len(),
            Kind::Gre => shorten_gre(&mut header).map_err(|message| Flaw::in_header(index, message))?,
            _ => kind.len(),
        };
        placed.push(Placed { header, at, len });
        at += len;
    }
    Ok(placed)
}

/// Leaves out the optional words that are not asked for (RFC 2890), and gives the length.
fn shorten_gre(header: &mut Header) -> Result<usize, &'static str> {
    const KEY_PRESENT: super::Field = super::Field::number("", 2, 1);
    let flag = header.get("checksum_present");
    if flag.is_some_and(Pattern::varies) {
        return Err("`checksum_present` cannot vary, since it moves all that follows");
    }
    let (has_checksum, has_key) = (flag.is_some_and(|flag| flag.first() == 1), header.get("key").is_some());
    if !has_checksum {
        if header.has_bad_checksum || header.get("checksum").is_some() {
            return Err("`checksum` needs `checksum_present` to be 1");
        }
        header.fields.iter_mut().filter(|(field, _)| field.name == "key").for_each(|(key, _)| key.at -= 32);
    }
    if has_key {
        header.fields.push((KEY_PRESENT, Pattern::fixed(1)));
    }
    Ok(4 + 4 * usize::from(has_checksum) + 4 * usize::from(has_key))
}

impl Placed {
    /// Where a field that is to be worked out lies in the frame, in bytes.
    pub fn automatic(&self, name: &str) -> Option<usize> {
        let field = self.header.kind.field(name).filter(|_| self.header.get(name).is_none())?;
        let is_there = self.header.kind != Kind::Gre
            || self.header.get("checksum_present").is_some_and(|flag| flag.first() == 1);
        is_there.then_some(self.at + field.at / 8)
    }

    /// Where the bytes that its length field counts begin.
    pub fn counted_from(&self) -> usize {
        self.at + if matches!(self.header.kind, Kind::Ipv6 | Kind::Gtpu) { self.len } else { 0 }
    }
}
