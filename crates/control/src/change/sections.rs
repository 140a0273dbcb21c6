//! Compares all but routes, in the form that `show config` prints.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
};

use penstock_dataplane::Settings;
use serde_json::Value;

use super::tally::{Fate, Tally};
use crate::config::{
    key_changes,
    write::{self, Section, Toml},
};

const MOST_SHOWN_CHARS: usize = 160;

type Keys = Vec<(Cow<'static, str>, Value)>;

/// A thing with a name that is unique among its kind.
struct Object {
    kind: &'static str,
    name: String,
    keys: Keys,
}

pub fn compare(old: &Settings, new: &Settings) -> Vec<Tally> {
    let (old_objects, new_objects) = (objects(old), objects(new));
    let mut gone: BTreeMap<_, _> = old_objects.iter().map(|it| ((it.kind, &it.name), &it.keys)).collect();
    let ports: [HashMap<_, _>; 2] =
        [old, new].map(|settings| settings.ports.iter().map(|port| (&port.name, port)).collect());
    let mut tallies = Vec::new();
    for Object { kind, name, keys } in &new_objects {
        let tally = tally_of(&mut tallies, kind);
        let Some(before) = gone.remove(&(*kind, name)) else {
            tally.count(Fate::Added, || describe(name, keys));
            continue;
        };
        let mut differences = differences(before, keys);
        // Any two secrets are written alike.
        if *kind == "ports"
            && ports[0][name].device() != ports[1][name].device()
            && find(before, "device") == find(keys, "device")
        {
            differences.push("a new secret".into());
        }
        if let ("tunnels", [Some(old), Some(new)]) =
            (*kind, ports.each_ref().map(|ports| ports.get(name)?.tunnel()?.esp()))
        {
            differences.extend(key_changes(old, new));
        }
        if !differences.is_empty() {
            tally.count(Fate::Changed, || format!("{name}: {}", differences.join(", ")));
        }
    }
    for ((kind, name), keys) in gone {
        tally_of(&mut tallies, kind).count(Fate::Removed, || describe(name, keys));
    }
    tallies
}

fn tally_of<'a>(tallies: &'a mut Vec<Tally>, kind: &str) -> &'a mut Tally {
    let index = tallies.iter().position(|tally| tally.kind == kind).unwrap_or_else(|| {
        tallies.push(Tally::new(kind));
        tallies.len() - 1
    });
    &mut tallies[index]
}

fn objects(settings: &Settings) -> Vec<Object> {
    let section = |Section { kind, name, mut keys }| {
        keys.retain(|(key, _)| *key != "neighbors" || kind == Some("plugins"));
        match (kind, name) {
            (None, _) => Object { kind: "settings", name: "data plane".into(), keys },
            (Some("routing"), None) => Object { kind: "vrfs", name: settings.vrfs[0].name.clone(), keys },
            (Some("plugins"), Some(name)) => {
                // Their order is that in which packets pass them.
                let names = settings.plugins.iter().map(|plugin| plugin.kind.name);
                let earlier = names.take_while(|other| *other != name).last();
                keys.extend(earlier.map(|earlier| ("(after)".into(), earlier.into())));
                Object { kind: "plugins", name, keys }
            }
            (Some(kind), name) => Object { kind, name: name.unwrap_or(kind.into()), keys },
        }
    };
    let neighbors = settings.vrfs.iter().flat_map(|vrf| &vrf.neighbors).map(|neighbor| Object {
        kind: "neighbors",
        name: format!("{} dev {}", neighbor.address, settings.ports[neighbor.port].name),
        keys: vec![("lladdr".into(), neighbor.mac.to_string().into())],
    });
    write::sections(settings, |_| Vec::new()).into_iter().map(section).chain(neighbors).collect()
}

fn find<'a>(keys: &'a Keys, wanted: &str) -> Option<&'a Value> {
    keys.iter().find(|(key, _)| *key == wanted).map(|(_, value)| value)
}

/// An object's first key is the one that says most.
fn describe(name: &str, keys: &Keys) -> String {
    keys.first().map_or(name.into(), |(key, value)| format!("{name}: {key} = {}", shown(Some(value))))
}

fn differences(old: &Keys, new: &Keys) -> Vec<String> {
    let keys = new.iter().chain(old.iter().filter(|(key, _)| find(new, key).is_none()));
    let difference = |(key, _): &(Cow<str>, Value)| {
        let (before, after) = (find(old, key), find(new, key));
        (before != after).then(|| match (before.and_then(Value::as_array), after.and_then(Value::as_array)) {
            (Some(old), Some(new)) if [before, after].into_iter().flatten().any(is_long) => {
                edits(key, old, new)
            }
            _ => format!("{key} = {} (was {})", shown(after), shown(before)),
        })
    };
    keys.filter_map(difference).collect()
}

fn is_long(value: &Value) -> bool {
    Toml(value).to_string().len() > MOST_SHOWN_CHARS
}

/// The stretch of a long list from its first difference to its last.
fn edits(key: &str, old: &[Value], new: &[Value]) -> String {
    let head = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let tail =
        old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(old, new)| old == new).count();
    let [old, new] = [old, new].map(|list| shown(Some(&list[head..list.len() - tail].into())));
    format!("{key} from item {} = {new} (was {old})", head + 1)
}

fn shown(value: Option<&Value>) -> String {
    let text = value.map_or("none".into(), |value| Toml(value).to_string());
    match value.and_then(Value::as_array) {
        Some(items) if text.len() > MOST_SHOWN_CHARS => format!("a list of {}", items.len()),
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_in_a_long_list_is_shown() {
        let keys = |odd| {
            vec![(
                "rules".into(),
                Value::from_iter((0..300).map(|rule| if rule == 7 { odd } else { "same" })),
            )]
        };
        assert_eq!(
            differences(&keys("deny"), &keys("permit")),
            [r#"rules from item 8 = ["permit"] (was ["deny"])"#]
        );
    }
}
