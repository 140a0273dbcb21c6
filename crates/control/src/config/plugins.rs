//! `[plugins.NAME]`, whose keys but for `ports` are the plugin's own to read.

use penstock_dataplane::{
    Settings,
    plugin::{self, Kind, PluginSettings, Point, Rejection},
};

use super::{Fault, Mistake, Ports, Value, write::Section};

fn kind_of(table: Value) -> Result<Kind, Mistake> {
    let kind = plugin::find(table.key).ok_or_else(|| {
        table.place(match plugin::names() {
            names if names.is_empty() => Fault::new(
                format!("this program has no plugin `{}`, nor any other", table.key),
                "use the program that was built with it",
            ),
            names => Fault::unknown("plugin", table.key, names),
        })
    })?;
    kind.keys.map(|keys| table.allow_keys(&[keys, &["ports"]].concat())).transpose()?;
    Ok(kind)
}

/// `settings` has the plugins of the earlier sections.
pub fn read(table: Value, settings: &Settings, ports: &Ports) -> Result<PluginSettings, Mistake> {
    let (kind, names) = (kind_of(table)?, table.list_of("ports")?);
    if let Some(list) = table.get("ports").filter(|_| names.is_empty()) {
        return Err(list.mistake("`ports` is empty", "name some, or leave it out for all"));
    }
    let indexes = names.iter().map(|&name| ports.find(name)).collect::<Result<Vec<_>, _>>()?;
    let chosen = indexes.iter().map(|&port| settings.ports[port].name.clone()).collect();
    let own = table.members().filter(|member| member.key != "ports");
    let section = own.map(|member| Ok((member.key.into(), member.to_json()?))).collect::<Result<_, _>>()?;
    let plugin = kind.settle(section, chosen, &settings.ports, table.folder()).map_err(
        |Rejection { keys, message }| {
            let place = keys.iter().fold(table, |within, key| part_of(within, key).unwrap_or(within));
            place.mistake(
                message,
                format!("the plugin `{}` reads this section, so its own manual applies", kind.name),
            )
        },
    )?;

    for (name, port) in names.into_iter().zip(indexes) {
        let passes = |point: &Point| match point {
            Point::IpLookup => settings.vrf_of(port).is_some(),
            _ => settings.ports[port].carries_ethernet(),
        };
        if let Some(point) = plugin.points.first().filter(|_| !plugin.points.iter().any(passes)) {
            let lack = if *point == Point::IpLookup { "is not routed" } else { "carries no Ethernet frames" };
            let message = format!(
                "port `{}` {lack}, so nothing of it passes {}",
                settings.ports[port].name,
                point.name()
            );
            return Err(name.mistake(message, "take it out of `ports`"));
        }
    }
    let all = [&settings.plugins[..], std::slice::from_ref(&plugin)].concat();
    plugin::check_together(&all).map(|()| plugin).map_err(|why| table.mistake(why, "join some into one"))
}

fn part_of<'a>(within: Value<'a>, key: &str) -> Option<Value<'a>> {
    within.get(key).or_else(|| within.list().ok()?.get(key.parse::<usize>().ok()?).copied())
}

/// What can be told of a file of these sections without the rest of a configuration.
pub fn check_alone(root: Value) -> Result<(), Mistake> {
    let hint = "write only sections such as [plugins.NAME] here";
    if let Some(other) = root.members().find(|member| member.key != "plugins") {
        return Err(other.mistake(format!("`{}` is not a plugin's section", other.key), hint));
    }
    match root.entries_of("plugins")?.map(kind_of).collect::<Result<Vec<_>, _>>()?[..] {
        [] => Err(root.mistake("it names no plugin", hint)),
        _ => Ok(()),
    }
}

pub fn write(plugin: &PluginSettings) -> Section {
    let section = Section::named("plugins", plugin.kind.name).list("ports", plugin.ports.iter().cloned());
    plugin.section.iter().fold(section, |section, (key, value)| section.key(key.clone(), value.clone()))
}
