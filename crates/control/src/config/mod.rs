//! Reads a configuration file into checked [`Settings`], without opening a device.
//!
//! Each section has a module, which takes its part of the document and refuses whatever the data
//! plane could not run.

mod addresses;
mod bridges;
mod devices;
mod document;
mod mistake;
mod patches;
mod ports;
mod routing;
#[cfg(test)]
mod tests;
mod value;
mod workers;

use std::path::Path;

pub use document::{Document, Format};
pub use mistake::Mistake;
use mistake::{Fault, Warnings};
use penstock_dataplane::Settings;
use ports::Ports;
pub use value::{Value, parse_duration};

const PLAIN_KEYS: &[&str] = &["version", "workers", "idle"];
const SECTIONS: &[&str] = &["ports", "patches", "bridges", "routing"];
const FORMAT: Format = Format {
    if_unreadable: "name a TOML configuration file",
    if_too_large: "name a TOML configuration file, and put a large table of routes in `route_files`",
    if_misplaced: |key| match key {
        _ if PLAIN_KEYS.contains(&key) => Some("move it above the first heading"),
        _ if routing::KEYS.contains(&key) => Some("move it under [routing]"),
        _ => None,
    },
};

/// A file that can be run.
#[derive(Debug)]
pub struct Config {
    /// What it says.
    pub settings: Settings,
    /// The first few things in it that work, but are unlikely to be what was meant.
    pub warnings: Vec<Mistake>,
}

/// Reads the file at `path`, and the route files that it names, up to the first mistake.
pub fn load(path: &Path) -> Result<Config, Mistake> {
    let document = Document::read(path, &FORMAT)?;
    let tree = document.parse()?;
    let root = document.root(&tree);
    // A later version's keys would only be reported as unknown.
    root.get("version").map(check_version).transpose()?;
    root.allow_keys(&[PLAIN_KEYS, SECTIONS].concat())?;

    let mut warnings = Warnings::default();
    let workers = root.get("workers").map(workers::read_cpus).transpose()?;
    let idle = root.get("idle").map(workers::read_idle).transpose()?.unwrap_or_default();
    let mut ports = Ports::read(root)?;
    let patches = root.entries_of("patches")?.map(|patch| patches::read(patch, &mut ports));
    let patches = patches.collect::<Result<_, _>>()?;
    let bridges = root.entries_of("bridges")?.map(|bridge| bridges::read(bridge, &mut ports));
    let bridges = bridges.collect::<Result<_, _>>()?;
    let (routing, route_files) = routing::read(root.get("routing"), &ports, &mut warnings)?;
    devices::check(&ports, route_files.iter().map(AsRef::as_ref).chain([path]))?;
    if routing.routes.is_empty() {
        ports.warn_of_unused(&mut warnings);
    }

    let settings = Settings { workers, idle, ports: ports.into_settings(), patches, bridges, routing };
    Ok(Config { settings, warnings: warnings.into() })
}

/// Refuses a `version` other than 1.
pub fn check_version(version: Value) -> Result<(), Mistake> {
    match version.number(1..=u32::MAX)? {
        1 => Ok(()),
        _ => Err(version.mistake("this penstock reads only version 1", "upgrade penstock")),
    }
}
