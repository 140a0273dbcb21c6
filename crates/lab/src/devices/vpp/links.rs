//! VPP's memif interfaces.

use penstock_ports::{
    DeviceSpec,
    memif::{Role, Socket},
};

use super::interface;
use crate::{
    devices::{Order, order::link},
    site::Site,
};

/// Its interfaces are named after their sockets, and none may get a name that [`interface`] gives.
const FIRST_SOCKET: usize = 2;

/// Makes an interface for each port, under the name that the other commands know.
pub fn commands(order: &Order, site: &Site) -> Result<Vec<String>, String> {
    let (mut lines, mut sockets) = (Vec::new(), Vec::new());
    for port in 0..order.ports {
        let plug = order.wiring.map_or_else(|| link(site, port, order.queues()), |it| it.plugs[port].clone());
        let Ok(DeviceSpec::Memif(spec)) = plug.parse() else {
            return Err(format!("the lab gives VPP only memif ports, not {plug}"));
        };
        let file = match &spec.socket {
            Socket::Path(path) => path.display().to_string(),
            Socket::Abstract(name) => format!("@{name}"),
        };
        let socket = FIRST_SOCKET + sockets.iter().position(|known| *known == file).unwrap_or(sockets.len());
        if !sockets.contains(&file) {
            lines.push(format!("create memif socket id {socket} filename {}", sockets.push_mut(file)));
        }
        let role = match spec.role {
            Role::Server => "master".into(),
            Role::Client => format!("slave ring-size {} rx-queues {1} tx-queues {1}", spec.ring, spec.queues),
        };
        let mac = order.link(port).map(|link| format!(" hw-addr {}", link.mac)).unwrap_or_default();
        lines.push(format!("create interface memif id {} socket-id {socket} {role}{mac}", spec.id));
        lines.push(format!("set interface name memif{socket}/{} {}", spec.id, interface(port)));
    }
    Ok(lines)
}
