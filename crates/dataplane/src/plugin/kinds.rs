//! The plugins that this program has, and the reading of their sections.

use std::{
    any::Any,
    error::Error,
    path::Path,
    sync::{Arc, Mutex},
};

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, Visitor},
};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::{
    Plugin, PluginSettings, Point, Setup, Stage, Worker,
    guard::{catching, drop_catching},
};
use crate::{PortSettings, locked};

static KINDS: Mutex<Vec<Kind>> = Mutex::new(Vec::new());

/// A [`Plugin`] without its type.
pub(super) trait Instance: Send + Sync {
    fn points(&self) -> &[Point];
    fn stage(&self, worker: &mut Worker) -> Result<Box<dyn Stage>, Box<dyn Error>>;
}

/// `None` only while it is dropped.
struct Made<P: Plugin>(Option<P>);

impl<P: Plugin> Instance for Made<P> {
    fn points(&self) -> &[Point] {
        self.0.as_ref().map_or(&[], P::points)
    }

    fn stage(&self, worker: &mut Worker) -> Result<Box<dyn Stage>, Box<dyn Error>> {
        Ok(Box::new(self.0.as_ref().expect("it is not being dropped").stage(worker)?))
    }
}

impl<P: Plugin> Drop for Made<P> {
    fn drop(&mut self) {
        drop_catching(P::NAME, self.0.take());
    }
}

type Make = fn(&Map<String, Value>, &Setup) -> Result<Arc<dyn Instance>, Rejection>;

/// The way to make one plugin.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Kind {
    pub name: &'static str,
    /// The keys of its section, if its type lists them.
    pub keys: Option<&'static [&'static str]>,
    make: Make,
    pub(super) take_over: fn(&mut dyn Stage, &mut dyn Stage),
}

/// Why a plugin refused its section.
#[derive(Debug, PartialEq, Eq)]
pub struct Rejection {
    /// The way from the section to the value at fault, with a list's items by number.
    pub keys: Vec<String>,
    /// What is wrong.
    pub message: String,
}

impl Kind {
    /// That of `P`.
    pub fn of<P: Plugin>() -> Self {
        let make: Make = |section, setup| {
            let refused = |error: Box<dyn Error>| Rejection { keys: Vec::new(), message: error.to_string() };
            Ok(Arc::new(Made(Some(P::new(read(section)?, setup).map_err(refused)?))))
        };
        let take_over = |new: &mut dyn Stage, old: &mut dyn Stage| {
            let (new, old): (&mut dyn Any, &mut dyn Any) = (new, old);
            if let (Some(new), Some(old)) = (new.downcast_mut::<P::Stage>(), old.downcast_mut()) {
                new.take_over(old);
            }
        };
        Self { name: P::NAME, keys: keys_of::<P::Config>(), make, take_over }
    }

    /// The plugin that `section` describes, for the ports called `chosen` or else for all of `ports`.
    pub fn settle(
        self,
        section: Map<String, Value>,
        chosen: Vec<String>,
        ports: &[PortSettings],
        folder: &Path,
    ) -> Result<PluginSettings, Rejection> {
        let setup = Setup { ports, folder };
        let make = || (self.make)(&section, &setup).map(|instance| (instance.points().to_vec(), instance));
        let (asked, instance) =
            catching(self.name, make).map_err(|message| Rejection { keys: Vec::new(), message })??;
        let all = [Point::PortInput, Point::IpLookup, Point::PortOutput];
        let points = all.into_iter().filter(|point| asked.contains(point)).collect();
        Ok(PluginSettings { kind: self, points, ports: chosen, section, instance })
    }
}

/// Lets configurations use `kind` from now on.
pub fn register(kind: Kind) -> Result<(), String> {
    let (name, mut kinds) = (kind.name, locked(&KINDS));
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if !is_plain || !(1..=64).contains(&name.len()) {
        Err(format!("`{name}` cannot name a plugin; use 1 to 64 lower-case letters, digits and -"))
    } else if kinds.iter().any(|other| other.name == name) {
        Err(format!("two plugins are called `{name}`"))
    } else if kind.keys.is_some_and(|keys| keys.contains(&"ports")) {
        Err(format!("plugin `{name}` has a key `ports`, which every plugin's section has already; rename it"))
    } else {
        kinds.push(kind);
        Ok(())
    }
}

/// The one that was registered under `name`.
pub fn find(name: &str) -> Option<Kind> {
    locked(&KINDS).iter().find(|kind| kind.name == name).copied()
}

/// The names of all that were registered.
pub fn names() -> Vec<&'static str> {
    locked(&KINDS).iter().map(|kind| kind.name).collect()
}

/// A key that nothing reads is refused at any depth, whether or not the type asks for that.
fn read<T: DeserializeOwned>(section: &Map<String, Value>) -> Result<T, Rejection> {
    if let Some(unit) = section.is_empty().then(|| T::deserialize(Value::Null).ok()).flatten() {
        return Ok(unit);
    }
    let mut stranger = None;
    let mut note = |path: serde_ignored::Path| _ = stranger.get_or_insert_with(|| path.to_string());
    let outcome = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(section, &mut note));
    if let Some(path) = stranger {
        // An optional table is a `?` in the path.
        let keys = Vec::from_iter(path.split('.').filter(|key| *key != "?").map(String::from));
        return Err(Rejection { message: format!("unknown key `{}`", keys.join(".")), keys });
    }
    outcome.map_err(|error| {
        let key = |segment: &Segment| match segment {
            Segment::Map { key } => Some(key.clone()),
            Segment::Seq { index } => Some(index.to_string()),
            _ => None,
        };
        let keys = Vec::from_iter(error.path().iter().map_while(key));
        let place = if keys.is_empty() { String::new() } else { format!("`{}`: ", error.path()) };
        Rejection { message: format!("{place}{}", error.inner()), keys }
    })
}

/// What `T` tells a deserializer of its keys.
fn keys_of<T: DeserializeOwned>() -> Option<&'static [&'static str]> {
    struct Probe<'a>(&'a mut Option<&'static [&'static str]>);

    impl<'de> Deserializer<'de> for Probe<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only a probe"))
        }

        fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
            self.deserialize_struct("", &[], visitor)
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            keys: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = Some(keys);
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut keys = None;
    let _ = T::deserialize(Probe(&mut keys));
    keys
}
