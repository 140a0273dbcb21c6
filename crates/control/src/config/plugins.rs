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

pub fn read(table: Value, settings: &Settings, ports: &Ports) -> Result<PluginSettings, Mistake> {
    let (kind, names) = (kind_of(table)?, table.list_of("ports")?);
    if let Some(list) = table.get("ports").filter(|_| names.is_empty()) {
        return Err(list.mistake("`ports` is empty", "name some, or leave it out for all"));
    }
    let choose = |name: Value| {
        let (index, point) = (ports.find(name)?, kind.point.name());
        let port = &settings.ports[index];
        let lack = match kind.point {
            Point::IpLookup => settings.vrf_of(index).is_none().then_some("is not routed"),
            _ => (!port.carries_ethernet()).then_some("carries no Ethernet frames"),
        };
        lack.map_or(Ok(port.name.clone()), |lack| {
            let message = format!("port `{}` {lack}, so nothing of it passes {point}", port.name);
            Err(name.mistake(message, "take it out of `ports`"))
        })
    };
    let chosen = names.into_iter().map(choose).collect::<Result<_, _>>()?;
    let own = table.members().filter(|member| member.key != "ports");
    let section = own.map(|member| Ok((member.key.into(), member.to_json()?))).collect::<Result<_, _>>()?;
    kind.settle(section, chosen, &settings.ports, table.folder()).map_err(|Rejection { keys, message }| {
        let place = keys.iter().fold(table, |table, key| table.get(key).unwrap_or(table));
        place.mistake(message, format!("see what the plugin `{}` takes", kind.name))
    })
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
