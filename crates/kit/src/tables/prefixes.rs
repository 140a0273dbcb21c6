use std::{
    cell::RefCell,
    fmt,
    net::{Ipv4Addr, Ipv6Addr},
};

use penstock_runtime::{
    BATCH,
    cpu::Isa,
    publish::{Domain, Visitor},
};
use penstock_tables::prefix::{self, Direct, MISS, PrefixLookup};

use crate::Error;

/// [`Ipv4Addr`] or [`Ipv6Addr`].
pub trait Address: sealed::Sealed + Copy + fmt::Display + Send + Sync + 'static {}

impl Address for Ipv4Addr {}
impl Address for Ipv6Addr {}

mod sealed {
    pub trait Sealed: Sized {
        #[doc(hidden)]
        type Bytes: super::prefix::Address + Send + Sync;

        #[doc(hidden)]
        fn bytes(self) -> Self::Bytes;

        #[inline(always)]
        #[doc(hidden)]
        fn as_ipv4(_: &[Self]) -> Option<&[super::Ipv4Addr]> {
            None
        }
    }
}

impl sealed::Sealed for Ipv4Addr {
    type Bytes = [u8; 4];

    #[inline(always)]
    fn bytes(self) -> [u8; 4] {
        self.octets()
    }

    #[inline(always)]
    fn as_ipv4(addresses: &[Self]) -> Option<&[Ipv4Addr]> {
        Some(addresses)
    }
}

impl sealed::Sealed for Ipv6Addr {
    type Bytes = [u8; 16];

    #[inline(always)]
    fn bytes(self) -> [u8; 16] {
        self.octets()
    }
}

/// Longest-prefix match. One thread changes it while any number read it, with no lock.
///
/// A prefix is an address and a length, and the bits beyond that length are ignored. Its value is
/// below 536,870,911. Values below 254 take the least room, and are quickest to look up. An IPv4
/// table takes 16 MiB more, to be quicker still, once 65,536 prefixes of up to 24 bits have such values.
///
/// ```
/// # use penstock_kit as penstock;
/// use std::net::Ipv4Addr;
///
/// let mut routes = penstock::tables::PrefixTable::new([(Ipv4Addr::new(10, 0, 0, 0), 8, 0)])?;
/// let (reader, host) = (routes.reader(), Ipv4Addr::new(10, 1, 2, 3));
/// routes.insert(Ipv4Addr::new(10, 1, 0, 0), 16, 7)?;
/// assert_eq!(reader.get(host), Some(7));
/// assert_eq!(routes.remove(Ipv4Addr::new(10, 1, 0, 0), 16)?, Some(7));
/// assert_eq!(reader.get(host), Some(0));
/// # Ok::<(), penstock::Error>(())
/// ```
pub struct PrefixTable<A: Address> {
    table: prefix::PrefixTable<A::Bytes>,
    domain: Domain,
}

impl<A: Address> PrefixTable<A> {
    /// A table of `prefixes`, each an address, a length and a value. Of two equal prefixes the later
    /// counts. This is much quicker than inserting each.
    ///
    /// # Errors
    /// If a length or a value is too large, or memory runs out.
    pub fn new(prefixes: impl IntoIterator<Item = (A, u8, u32)>) -> Result<Self, Error> {
        let (domain, mut refusal) = (Domain::default(), None);
        let checked = prefixes.into_iter().map_while(|(address, len, value)| {
            let entry = stored(address, len, value).map_err(|error| refusal = Some(error)).ok()?;
            Some((address.bytes(), len, entry))
        });
        let table = prefix::PrefixTable::new(&domain, checked)?;
        refusal.map_or(Ok(()), Err)?;
        Ok(Self { table, domain })
    }

    /// Gives a prefix `value`, and returns the one that it had. A look-up meanwhile finds, for each
    /// address, the value from before or from after.
    ///
    /// # Errors
    /// As [`new`](Self::new). If memory ran out, the prefix's addresses may have either value.
    pub fn insert(&mut self, address: A, len: u8, value: u32) -> Result<Option<u32>, Error> {
        Ok(self.table.insert(address.bytes(), len, stored(address, len, value)?)?.and_then(value_of))
    }

    /// Removes a prefix, so that its addresses fall to the next longest, and returns its value.
    ///
    /// # Errors
    /// As [`insert`](Self::insert).
    pub fn remove(&mut self, address: A, len: u8) -> Result<Option<u32>, Error> {
        stored(address, len, 0)?;
        Ok(self.table.remove(address.bytes(), len)?.and_then(value_of))
    }

    /// A reader for one thread. It follows every later change.
    pub fn reader(&self) -> PrefixReader<A> {
        PrefixReader::new(self.table.lookup(), self.domain.clone())
    }
}

/// What the table within holds for a prefix's `value`.
fn stored<A: Address>(address: A, len: u8, value: u32) -> Result<u32, Error> {
    let (bits, most) = (<A::Bytes as prefix::Address>::BITS, prefix::MOST_VALUE - 1);
    if len > bits {
        Err(Error::new(format!("{address}/{len} is not a prefix: its length must be at most {bits}")))
    } else if value > most {
        Err(Error::new(format!("{address}/{len} cannot have the value {value}: the greatest is {most}")))
    } else {
        Ok(value + 1)
    }
}

#[inline(always)]
fn value_of(stored: u32) -> Option<u32> {
    const { assert!(MISS == 0) };
    stored.checked_sub(1)
}

/// One thread's way to read a [`PrefixTable`]. Clone it for another.
///
/// It keeps the contents alive if the table is dropped. Between calls it holds up nothing.
///
/// ```
/// # use penstock_kit as penstock;
/// use std::net::Ipv6Addr;
///
/// let routes = penstock::tables::PrefixTable::new([("2001:db8::".parse()?, 32, 1)])?;
/// let (mut reader, mut found) = (routes.reader(), Vec::new());
/// reader.look_up(&["2001:db8::7".parse()?, Ipv6Addr::LOCALHOST], &mut found);
/// assert_eq!(found, [Some(1), None]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct PrefixReader<A: Address> {
    lookup: PrefixLookup<A::Bytes>,
    domain: Domain,
    visitor: RefCell<Visitor>,
    isa: Isa,
    scratch: Box<([A::Bytes; BATCH], [u32; BATCH])>,
}

impl<A: Address> PrefixReader<A> {
    fn new(lookup: PrefixLookup<A::Bytes>, domain: Domain) -> Self {
        let scratch = Box::new(([Default::default(); BATCH], [MISS; BATCH]));
        Self { lookup, visitor: Visitor::new(&domain).into(), domain, isa: Isa::best(), scratch }
    }

    /// The value of the longest prefix that holds `address`.
    #[inline]
    pub fn get(&self, address: A) -> Option<u32> {
        let from_trie = || self.visitor.borrow_mut().visit(|reader| self.lookup.get(reader, address.bytes()));
        value_of(
            self.lookup.direct().and_then(|direct| direct.get(address.bytes())).unwrap_or_else(from_trie),
        )
    }

    /// Replaces what is in `found` with the answer of [`get`](Self::get) for each of `addresses`.
    #[inline]
    pub fn look_up(&mut self, addresses: &[A], found: &mut Vec<Option<u32>>) {
        found.clear();
        match self.lookup.direct().zip(A::as_ipv4(addresses)) {
            Some((direct, ipv4)) if direct.get_batch(ipv4, found) => self.settle(addresses, found),
            Some(_) => {}
            None => {
                for batch in addresses.chunks(BATCH) {
                    found.extend(self.ask_trie(batch.iter().copied()).iter().map(|&stored| value_of(stored)));
                }
            }
        }
    }

    /// Asks the trie about the addresses of which [`Direct`] was unsure.
    #[inline(never)]
    fn settle(&mut self, addresses: &[A], found: &mut [Option<u32>]) {
        for (batch, found) in addresses.chunks(BATCH).zip(found.chunks_mut(BATCH)) {
            let unsure = batch.iter().zip(&*found).filter(|(_, found)| **found == Direct::UNSURE);
            let values = self.ask_trie(unsure.map(|(address, _)| *address));
            let places = found.iter_mut().filter(|found| **found == Direct::UNSURE);
            places.zip(values).for_each(|(found, &stored)| *found = value_of(stored));
        }
    }

    /// What the trie holds for up to [`BATCH`] addresses.
    #[inline(always)]
    fn ask_trie(&mut self, addresses: impl Iterator<Item = A>) -> &[u32] {
        let Self { lookup, visitor, isa, scratch, .. } = self;
        let ((bytes, values), mut count) = (&mut **scratch, 0);
        for (bytes, address) in bytes.iter_mut().zip(addresses) {
            (*bytes, count) = (address.bytes(), count + 1);
        }
        visitor.get_mut().visit(|reader| {
            isa.run(
                #[inline(always)]
                |isa| lookup.get_batch(reader, isa, &bytes[..count], |bytes| bytes, values),
            );
        });
        &values[..count]
    }
}

impl<A: Address> Clone for PrefixReader<A> {
    fn clone(&self) -> Self {
        Self::new(self.lookup.clone(), self.domain.clone())
    }
}

impl<A: Address> fmt::Debug for PrefixTable<A> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("PrefixTable").finish_non_exhaustive()
    }
}

impl<A: Address> fmt::Debug for PrefixReader<A> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("PrefixReader").finish_non_exhaustive()
    }
}
