//! `[bridges.NAME]`.

use penstock_dataplane::BridgeSettings;

use super::{Mistake, Ports, Value};

pub fn read<'a>(bridge: Value<'a>, ports: &mut Ports<'a>) -> Result<BridgeSettings, Mistake> {
    bridge.allow_keys(&["ports", "max_macs", "ageing"])?;
    let list = bridge.require("ports", "[\"a\", \"b\"]")?;
    let names = list.list()?;
    if names.len() > BridgeSettings::MOST_PORTS {
        let message = format!("bridge `{}` has {} ports", bridge.key, names.len());
        return Err(list.mistake(message, format!("name at most {}", BridgeSettings::MOST_PORTS)));
    }
    let max_macs = bridge.get("max_macs").map(|most| most.number(BridgeSettings::MAX_MACS));
    let ageing = bridge.get("ageing").map(|ageing| ageing.duration(BridgeSettings::AGEING));
    Ok(BridgeSettings {
        name: bridge.key.into(),
        ports: names
            .into_iter()
            .map(|name| ports.claim(name, "bridge", bridge.key))
            .collect::<Result<_, _>>()?,
        max_macs: max_macs.unwrap_or(Ok(BridgeSettings::DEFAULT_MAX_MACS))?,
        ageing: ageing.unwrap_or(Ok(BridgeSettings::DEFAULT_AGEING))?,
    })
}
