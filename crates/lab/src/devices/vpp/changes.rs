//! Changes to a running VPP, through its command line.

use std::process::Command;

use super::{functions, installation::program, route, tunnels};
use crate::{
    devices::{Chore, installed::find, shell},
    job::{Function, Job},
};

/// vppctl succeeds whatever becomes of its command.
const SCRIPT: &str = r#"said=$("$1" -s cli.sock exec "$2")
case $said in *'CLI line error'* | *'unknown input'*) echo "$said" && exit 1 ;; esac"#;

pub fn command(&Chore { order, first_new, site }: &Chore) -> Result<Command, String> {
    let lines = match (first_new, order.job) {
        (None, _) => vec!["clear nat44 ed sessions".into()],
        (Some(first), Job::Router(routing)) => {
            routing.routes[first..].iter().map(|it| route(routing, it)).collect()
        }
        (Some(_), Job::Function(_, Function::Acl(rules))) => vec![functions::acl(Some(0), rules)],
        (Some(first), job) => {
            let new = job.tunnels().iter().enumerate().skip(first);
            new.flat_map(|(number, it)| tunnels::tunnel(number, it, first)).collect()
        }
    };
    site.write("changes", lines)?;
    let vppctl = program()?.canonicalize().ok().and_then(|vpp| find(vpp.with_file_name("vppctl")));
    let vppctl = vppctl.or_else(|| find("vppctl"));
    let mut command = shell(SCRIPT);
    command.arg("vpp").arg(vppctl.ok_or("vppctl is not beside vpp")?).arg(site.path("changes"));
    command.current_dir(site.root());
    Ok(command)
}
