//! The CNI plugin, which joins pods to the data plane of their node.

#![forbid(unsafe_code)]

mod add;
mod call;
mod check;
mod config;
mod error;
mod folder;
mod ipam;
mod kubelet;
mod node;
mod release;
mod result;
mod veth;

use std::{
    io::{self, Read, Write},
    process::ExitCode,
};

use call::{Container, variable};
use config::{Config, VERSIONS};
use error::{Code, Error};
use serde_json::{Value, json};

/// A list of valid attachments makes the longest input, with about 100 bytes for each.
const MOST_INPUT_BYTES: u64 = 16 << 20;

/// Does what the environment and standard input ask, and answers on standard output.
pub fn run() -> ExitCode {
    let mut version = json!(VERSIONS.last());
    let (answer, status) = match answer(&mut version) {
        Ok(answer) => (answer, 0),
        Err(error) => (Some(error.to_json(&version)), error.status()),
    };
    let written = answer.map_or(Ok(()), |answer| writeln!(io::stdout(), "{answer:#}"));
    ExitCode::from(if written.is_err() { status.max(1) } else { status })
}

/// Sets `version` to the caller's as soon as that is known.
fn answer(version: &mut Value) -> Result<Option<Value>, Error> {
    let command = variable("CNI_COMMAND")?;
    let since = match &*command {
        "ADD" | "DEL" | "VERSION" => VERSIONS[0],
        "CHECK" => "0.4.0",
        "GC" | "STATUS" => "1.1.0",
        other => {
            let message = format!("CNI_COMMAND is {other:?}, not ADD, DEL, CHECK, GC, STATUS or VERSION");
            return Err(Error::new(Code::Environment, message));
        }
    };
    let input = read_input();
    if let Some(given) = input.as_ref().ok().and_then(|input| input["cniVersion"].as_str()) {
        *version = given.into();
    }
    if command == "VERSION" {
        return Ok(Some(json!({"cniVersion": version, "supportedVersions": VERSIONS})));
    }
    if command == "DEL" {
        return release::delete(input?).map(|()| None);
    }
    let config = Config::new(input?)?;
    if !config.is_at_least(since) {
        let message = format!("{command} needs a cniVersion of {since} or later, not {}", config.version);
        return Err(Error::new(Code::Version, message));
    }
    match &*command {
        "ADD" => return add::add(&config, &Container::called(&config)?).map(Some),
        "CHECK" => check::check(&config, &Container::called(&config)?),
        "GC" => release::collect(&config),
        _ => check::status(&config),
    }
    .map(|()| None)
}

fn read_input() -> Result<Value, Error> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(MOST_INPUT_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(Error::failed_to("read standard input"))? as u64 > MOST_INPUT_BYTES {
        return Err(Error::new(Code::Decoding, "the network configuration is over 16 MiB"));
    }
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).map_err(|error| {
        Error::new(Code::Decoding, format!("the network configuration is not JSON: {error}"))
    })
}
