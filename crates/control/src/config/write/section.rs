//! A table of a configuration, and its forms in TOML and JSON.

use std::{
    borrow::Cow,
    fmt::{self, Display, Formatter},
};

use serde_json::{Map, Value};

/// A longer list has a line for each item.
const MOST_INLINE_BYTES: usize = 80;

/// The keys under one heading, in the order that they are written.
pub struct Section {
    /// As in `[KIND]` or `[KIND.NAME]`. The keys before the first heading have none.
    pub kind: Option<&'static str>,
    pub name: Option<String>,
    pub keys: Vec<(Cow<'static, str>, Value)>,
}

impl Section {
    pub fn top() -> Self {
        Self { kind: None, name: None, keys: Vec::new() }
    }

    pub fn single(kind: &'static str) -> Self {
        Self { kind: Some(kind), ..Self::top() }
    }

    pub fn named(kind: &'static str, name: &str) -> Self {
        Self { name: Some(name.into()), ..Self::single(kind) }
    }

    pub fn key(mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Value>) -> Self {
        self.keys.push((key.into(), value.into()));
        self
    }

    pub fn key_if(self, key: &'static str, value: Option<impl Into<Value>>) -> Self {
        value.into_iter().fold(self, |section, value| section.key(key, value))
    }

    /// An empty one is left out.
    pub fn list(self, key: &'static str, items: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        let items: Vec<Value> = items.into_iter().map(Into::into).collect();
        self.key_if(key, Some(items).filter(|items| !items.is_empty()))
    }
}

pub fn to_toml(sections: &[Section]) -> String {
    sections.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

pub fn to_json(sections: Vec<Section>) -> Value {
    let mut tree = Value::Object(Map::new());
    for Section { kind, name, keys } in sections {
        let table = kind.into_iter().chain(name.as_deref()).fold(&mut tree, |table, key| &mut table[key]);
        keys.into_iter().for_each(|(key, value)| table[&*key] = value);
    }
    tree
}

impl Display for Section {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match (self.kind, &self.name) {
            (Some(kind), Some(name)) => writeln!(out, "[{kind}.{}]", Key(name))?,
            (Some(kind), None) => writeln!(out, "[{kind}]")?,
            (None, _) => {}
        }
        for (key, value) in &self.keys {
            let key = Key(key);
            match value.as_array() {
                Some(items)
                    if items.len() > MOST_INLINE_BYTES || value.to_string().len() > MOST_INLINE_BYTES =>
                {
                    writeln!(out, "{key} = [")?;
                    items.iter().try_for_each(|item| writeln!(out, "  {},", Toml(item)))?;
                    writeln!(out, "]")?;
                }
                _ => writeln!(out, "{key} = {}", Toml(value))?,
            }
        }
        Ok(())
    }
}

struct Key<'a>(&'a str);

impl Display for Key<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let is_bare = !self.0.is_empty()
            && self.0.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if is_bare { out.write_str(self.0) } else { Toml(&self.0.into()).fmt(out) }
    }
}

/// A value on one line.
pub struct Toml<'a>(pub &'a Value);

impl Display for Toml<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let joined = |parts: Vec<String>| parts.join(", ");
        match self.0 {
            Value::Array(items) => {
                write!(out, "[{}]", joined(items.iter().map(|it| Toml(it).to_string()).collect()))
            }
            Value::Object(table) => {
                let pairs = table.iter().map(|(key, value)| format!("{} = {}", Key(key), Toml(value)));
                write!(out, "{{ {} }}", joined(pairs.collect()))
            }
            // JSON's escapes are TOML's too, but TOML escapes one more character.
            plain => out.write_str(&plain.to_string().replace('\x7f', "\\u007f")),
        }
    }
}
