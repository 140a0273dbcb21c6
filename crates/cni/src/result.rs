//! The answer to `ADD`.

use serde_json::{Value, json};

use crate::{
    config::Config,
    ipam::{Ip, Lease},
};

/// The items of one of a result's lists.
pub fn items<'a>(result: Option<&'a Value>, key: &str) -> &'a [Value] {
    result.and_then(|result| result[key].as_array()).map_or(&[], Vec::as_slice)
}

fn without(mut object: Value, is_unwanted: impl Fn(&str, &Value) -> bool) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|key, value| !is_unwanted(key, value));
    }
    object
}

/// Any earlier plugins' result, with `interfaces` added. The last of those is the pod's, and has `lease`.
pub fn extended(config: &Config, interfaces: Vec<Value>, lease: &Lease) -> Value {
    let mut result = config.previous().cloned().unwrap_or(json!({}));
    let own = items(config.previous(), "interfaces").len() + interfaces.len() - 1;
    let ip = |ip: &Ip| {
        let family =
            (!config.is_at_least("1.0.0")).then_some(if ip.address.addr().is_ipv4() { "4" } else { "6" });
        json!({"version": family, "address": ip.address.to_string(), "gateway": ip.gateway, "interface": own})
    };
    let lists = [
        ("interfaces", interfaces),
        ("ips", lease.ips.iter().map(ip).collect()),
        ("routes", lease.routes.iter().map(|route| json!(route)).collect()),
    ];
    let is_unwanted = |key: &str, value: &Value| {
        value.is_null() || (!config.is_at_least("1.1.0") && matches!(key, "mtu" | "socketPath"))
    };
    for (key, new) in lists {
        let new = new.into_iter().map(|item| without(item, is_unwanted));
        result[key] = items(config.previous(), key).iter().cloned().chain(new).collect();
    }
    let has_any = |dns: &&Value| dns.as_object().is_some_and(|dns| !dns.is_empty());
    let dns = [&config.tree["dns"], &lease.dns, &result["dns"]].into_iter().find(has_any).cloned();
    (result["cniVersion"], result["dns"]) = (json!(config.version), dns.unwrap_or(json!({})));
    result
}
