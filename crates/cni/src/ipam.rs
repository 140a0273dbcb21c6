//! Delegating addresses to another plugin.

use std::{
    env,
    io::Write,
    net::IpAddr,
    path::PathBuf,
    process::{Command, Stdio},
};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    call::{Container, variable},
    config::Config,
    error::{Code, Error},
};

/// What an IPAM plugin gives.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub ips: Vec<Ip>,
    pub routes: Vec<Route>,
    pub dns: Value,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ip {
    #[serde(with = "prefix")]
    pub address: IpNet,
    pub gateway: Option<IpAddr>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Route {
    #[serde(with = "prefix")]
    pub dst: IpNet,
    pub gw: Option<IpAddr>,
    pub mtu: Option<u32>,
    pub advmss: Option<u32>,
    pub priority: Option<u32>,
    pub table: Option<u32>,
    pub scope: Option<u8>,
}

mod prefix {
    use ipnet::IpNet;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(prefix: &IpNet, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(prefix)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<IpNet, D::Error> {
        String::deserialize(input)?.parse().map_err(D::Error::custom)
    }
}

impl Lease {
    pub fn gateways(&self) -> Vec<IpAddr> {
        let mut gateways: Vec<_> = self.ips.iter().filter_map(|ip| ip.gateway).collect();
        gateways.sort_unstable();
        gateways.dedup();
        gateways
    }
}

/// The plugin that the configuration names.
pub struct Ipam {
    program: PathBuf,
    input: Value,
    /// Whether it can be asked for `GC` and `STATUS`.
    pub is_current: bool,
}

impl Ipam {
    pub fn of(config: &Config) -> Result<Option<Self>, Error> {
        let Some(name) = &config.ipam else { return Ok(None) };
        let folders = variable("CNI_PATH")?;
        let mut programs = env::split_paths(&folders).filter(|it| it.is_absolute()).map(|it| it.join(name));
        let program = programs.find(|program| program.is_file()).ok_or_else(|| {
            Error::configuration(format!("there is no IPAM plugin `{name}` in CNI_PATH, which is {folders}"))
        })?;
        let mut ipam = Self { program, input: config.tree.clone(), is_current: config.is_at_least("1.1.0") };
        if ipam.is_current {
            let answer: Value = serde_json::from_slice(&ipam.run("VERSION", None)?).unwrap_or_default();
            if !answer["supportedVersions"].as_array().is_some_and(|all| all.contains(&json!(config.version)))
            {
                // The two versions' results differ only in optional fields.
                (ipam.input["cniVersion"], ipam.is_current) = (json!("1.0.0"), false);
                if config.previous().is_some() {
                    ipam.input["prevResult"]["cniVersion"] = json!("1.0.0");
                }
            }
        }
        Ok(Some(ipam))
    }

    pub fn add(&self, container: &Container) -> Result<Lease, Error> {
        let unfit = |why: String| Error::new(Code::Other, format!("{} {why}", self.program.display()));
        let lease: Lease = serde_json::from_slice(&self.run("ADD", Some(container))?)
            .map_err(|error| unfit(format!("gave no CNI result: {error}")))?;
        if lease.ips.is_empty() { Err(unfit("gave no address".into())) } else { Ok(lease) }
    }

    /// Has it keep only the addresses of `valid`, in the form that the runtime lists attachments in.
    pub fn collect(mut self, key: &str, valid: Value) -> Result<(), Error> {
        self.input[key] = valid;
        self.run("GC", None).map(drop)
    }

    /// Gives its standard output.
    pub fn run(&self, command: &str, container: Option<&Container>) -> Result<Vec<u8>, Error> {
        let mut plugin = Command::new(&self.program);
        plugin.env("CNI_COMMAND", command).stdin(Stdio::piped()).stdout(Stdio::piped());
        if let Some(container) = container {
            plugin.env("CNI_CONTAINERID", &container.id).env("CNI_IFNAME", &container.interface);
        }
        let failed = Error::failed_to(format!("run {}", self.program.display()));
        let mut child = plugin.spawn().map_err(&failed)?;
        // One that does not read it all says why itself.
        let _ = child.stdin.take().map(|mut input| input.write_all(self.input.to_string().as_bytes()));
        let output = child.wait_with_output().map_err(&failed)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let mut error = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| Error::new(Code::Other, format!("{command} ended with {}", output.status)));
        error.msg = format!("{}: {}", self.program.display(), error.msg);
        Err(error)
    }
}
