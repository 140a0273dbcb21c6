//! A part of a request that knows its path, so that whatever is wrong or unsupported is named.

use std::{fmt::Display, ops::RangeInclusive};

use serde_json::Value;

use crate::Refusal;

const LONGEST_LABEL: usize = 128;
const MOST_ITEMS: usize = 1 << 20;

/// One that was left out is null, and has no members.
#[derive(Clone)]
pub struct Node<'a> {
    value: &'a Value,
    path: String,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, path: String::new() }
    }

    pub fn get(&self, key: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { value: &self.value[key], path: format!("{}{dot}{key}", self.path) }
    }

    /// Whether it says anything.
    pub fn is_given(&self) -> bool {
        match self.value {
            Value::Null => false,
            Value::Array(items) => !items.is_empty(),
            Value::Object(members) => !members.is_empty(),
            _ => true,
        }
    }

    pub fn invalid(&self, why: impl Display) -> Refusal {
        Refusal::Invalid(format!("{}: {why}", if self.path.is_empty() { "the request" } else { &self.path }))
    }

    pub fn unsupported(&self) -> Refusal {
        Refusal::Invalid(format!("{} is not supported", self.path))
    }

    /// The members that say anything.
    pub fn members(&self) -> Result<Vec<(&'a str, Self)>, Refusal> {
        if !self.value.is_null() && !self.value.is_object() {
            return Err(self.invalid("it must be an object"));
        }
        let keys = self.value.as_object().into_iter().flat_map(|members| members.keys());
        Ok(keys.map(|key| (key.as_str(), self.get(key))).filter(|(_, member)| member.is_given()).collect())
    }

    /// Refuses every member but the `known`.
    pub fn only(&self, known: &[&str]) -> Result<&Self, Refusal> {
        let stranger = self.members()?.into_iter().find(|(key, _)| !known.contains(key));
        stranger.map_or(Ok(self), |(_, member)| Err(member.unsupported()))
    }

    /// The member of a union that `choice` names, or else the only one, or else the `usual`.
    pub fn choice(&self, usual: &'a str) -> Result<(&'a str, Self), Refusal> {
        self.members()?;
        let keys = Vec::from_iter(self.value.as_object().into_iter().flat_map(|members| members.keys()));
        let name = match keys[..] {
            _ if self.get("choice").is_given() => self.get("choice").text()?,
            [] => usual,
            [only] => only,
            _ => return Err(self.invalid("it needs a `choice`")),
        };
        self.only(&["choice", name])?;
        Ok((name, self.get(name)))
    }

    /// Each is known by its `name`, or else by its place.
    pub fn items(&self) -> Result<Vec<Self>, Refusal> {
        let item = |(index, value): (usize, &'a Value)| {
            // Everything below it has a copy of its path.
            let name = value["name"].as_str().filter(|name| name.len() <= LONGEST_LABEL);
            let label = name.map_or(index.to_string(), |name| format!("{name:?}"));
            Self { value, path: format!("{}[{label}]", self.path) }
        };
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) if items.len() > MOST_ITEMS => {
                Err(self.invalid(format!("it can have at most {MOST_ITEMS} items")))
            }
            Value::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            _ => Err(self.invalid("it must be a list")),
        }
    }

    pub fn text(&self) -> Result<&'a str, Refusal> {
        self.value.as_str().ok_or_else(|| {
            self.invalid(if self.is_given() { "it must be a string" } else { "it is missing" })
        })
    }

    /// Which of `choices` it is, where the first is the usual one.
    pub fn one_of(&self, choices: &[&'a str]) -> Result<&'a str, Refusal> {
        let text = if self.is_given() { self.text()? } else { choices[0] };
        let refusal = || self.invalid(format!("it must be {}", choices.join(" or ")));
        choices.contains(&text).then_some(text).ok_or_else(refusal)
    }

    /// A number or a string, as text. 64-bit integers come as strings.
    pub fn scalar(&self) -> Result<String, Refusal> {
        self.value.as_number().map_or_else(|| self.text().map(String::from), |number| Ok(number.to_string()))
    }

    pub fn flag(&self, usual: bool) -> Result<bool, Refusal> {
        let flag = if self.is_given() { self.value.as_bool() } else { Some(usual) };
        flag.ok_or_else(|| self.invalid("it must be true or false"))
    }

    pub fn number<T>(&self, usual: T, range: RangeInclusive<T>) -> Result<T, Refusal>
    where
        T: std::str::FromStr + PartialOrd + Display,
    {
        let number =
            if self.is_given() { self.scalar().ok().and_then(|text| text.parse().ok()) } else { Some(usual) };
        let outside =
            || self.invalid(format!("it must be a number from {} to {}", range.start(), range.end()));
        number.filter(|number| range.contains(number)).ok_or_else(outside)
    }

    /// The place among `names` of the one that this is.
    pub fn place_in(&self, names: &[String]) -> Result<usize, Refusal> {
        let name = self.text()?;
        let unknown = || self.invalid(format!("the configuration has no {name:?}"));
        names.iter().position(|known| known == name).ok_or_else(unknown)
    }

    /// The places among `names` of those in this list; all of them, if it is empty.
    pub fn places_in(&self, names: &[String]) -> Result<Vec<usize>, Refusal> {
        let mut places = if self.is_given() { Vec::new() } else { Vec::from_iter(0..names.len()) };
        for item in self.items()? {
            let place = item.place_in(names)?;
            places.extend(Some(place).filter(|place| !places.contains(place)));
        }
        Ok(places)
    }
}
