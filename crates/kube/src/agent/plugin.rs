//! The device plugin, whose devices are folders for the sockets of the data plane's ports.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use futures_util::stream;
use penstock_control::pod::{NODE_CONTROL, PORT_IDS, PORT_RESOURCE, PORTS_FOLDER, folders_beside};
use penstock_host::{CpuList, Topology};
use tokio::{
    net::UnixListener,
    sync::watch,
    task::{JoinSet, spawn_blocking},
    time::sleep,
};
use tonic::Status;

use super::{
    PATIENCE, Shared, TICK, Trouble,
    grpc::{self, Answer, Call},
    messages::{
        self, Allocation, Allocations, Device, Devices, MemoryNode, Mount, Place, Registration, Wishes,
    },
};

const PLUGINS: &str = "var/lib/kubelet/device-plugins";
const ENDPOINT: &str = "penstock.sock";

struct Plugin {
    root: PathBuf,
    ids: Vec<String>,
    devices: watch::Sender<Devices>,
}

/// A registration, with the server that the kubelet calls.
struct Session {
    _server: JoinSet<()>,
    /// What tells this kubelet's socket from the next one's.
    kubelet: (u64, i64, i64),
    last_watched: Instant,
}

/// Never ends.
pub async fn offer(root: &Path, count: u16, status: &Shared) {
    let ids = Vec::from_iter((0..count).map(|number| format!("port-{number}")));
    let plugin = Arc::new(Plugin { root: root.into(), ids, devices: watch::Sender::default() });
    let mut troubles = ["asking the data plane", "offering ports to the kubelet"].map(Trouble::with);
    let (mut nodes, mut session) = (CpuList::default(), None::<Session>);
    loop {
        let found = troubles[0].note(nodes_of_workers(root).await);
        let is_healthy = found.is_some();
        nodes = found.unwrap_or(nodes);
        let devices = plugin.describe(is_healthy, &nodes);
        plugin.devices.send_if_modified(|old| std::mem::replace(old, devices) != *old);
        if !session.as_mut().is_some_and(|session| plugin.is_in_force(session)) {
            drop(session);
            session = troubles[1].note(plugin.register().await);
        }
        status.get().reaches_dataplane = is_healthy;
        status.get().is_registered = session.is_some();
        sleep(TICK).await;
    }
}

fn control_under(root: &Path) -> PathBuf {
    root.join(NODE_CONTROL.trim_start_matches('/'))
}

async fn nodes_of_workers(root: &Path) -> Result<CpuList, String> {
    let socket = control_under(root);
    let asked = spawn_blocking(move || penstock_control::client::stats(&socket)).await;
    let stats = asked.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?;
    let topology = Topology::under(root);
    Ok(stats.workers.iter().filter_map(|worker| topology.node(worker.cpu)).collect())
}

impl Plugin {
    fn describe(&self, is_healthy: bool, nodes: &CpuList) -> Devices {
        let nodes = Vec::from_iter(nodes.iter().map(|node| MemoryNode { id: node as i64 }));
        let place = (!nodes.is_empty()).then_some(Place { nodes });
        let health = if is_healthy { "Healthy" } else { "Unhealthy" };
        let device = |id: &String| Device { id: id.clone(), health: health.into(), place: place.clone() };
        Devices { devices: self.ids.iter().map(device).collect() }
    }

    fn socket(&self, name: &str) -> PathBuf {
        self.root.join(PLUGINS).join(name)
    }

    fn kubelet(&self) -> io::Result<(u64, i64, i64)> {
        fs::metadata(self.socket("kubelet.sock"))
            .map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
    }

    /// A kubelet that starts removes the plugins' sockets, and makes its own anew. One that loses a
    /// plugin's stream does not call again.
    fn is_in_force(&self, session: &mut Session) -> bool {
        if self.devices.receiver_count() > 0 {
            session.last_watched = Instant::now();
        }
        self.socket(ENDPOINT).exists()
            && self.kubelet().is_ok_and(|kubelet| kubelet == session.kubelet)
            && session.last_watched.elapsed() < PATIENCE
    }

    async fn register(self: &Arc<Self>) -> Result<Session, String> {
        let (theirs, ours) = (self.socket("kubelet.sock"), self.socket(ENDPOINT));
        let kubelet = self.kubelet().map_err(|error| format!("cannot find {}: {error}", theirs.display()))?;
        // If it is there and stays, binding says so.
        let _ = fs::remove_file(&ours);
        let listener = UnixListener::bind(&ours)
            .map_err(|error| format!("cannot listen on {}: {error}", ours.display()))?;
        let (mut server, plugin) = (JoinSet::new(), Arc::clone(self));
        server.spawn(grpc::serve(listener, move |call| Arc::clone(&plugin).answer(call)));
        let registration = Registration {
            version: "v1beta1".into(),
            endpoint: ENDPOINT.into(),
            resource: PORT_RESOURCE.into(),
        };
        grpc::call::<_, ()>(&theirs, messages::REGISTER, registration).await?;
        tracing::info!("offering {} of {PORT_RESOURCE}", self.ids.len());
        Ok(Session { _server: server, kubelet, last_watched: Instant::now() })
    }

    async fn answer(self: Arc<Self>, call: Call) -> Answer {
        let method = call.uri().path().to_owned();
        let changes = || {
            let mut watched = self.devices.subscribe();
            watched.mark_changed();
            stream::unfold(watched, |mut watched| async move {
                watched.changed().await.ok()?;
                let devices = watched.borrow_and_update().clone();
                Some((Ok::<_, Status>(devices), watched))
            })
        };
        match method.as_str() {
            messages::OPTIONS => grpc::unary(call, |(): ()| Ok(())).await,
            messages::WATCH => grpc::streaming(call, changes).await,
            messages::ALLOCATE => grpc::unary(call, |wishes: Wishes| self.allocate(&wishes)).await,
            _ => Status::unimplemented(method).into_http(),
        }
    }

    fn allocate(&self, wishes: &Wishes) -> Result<Allocations, Status> {
        let wanted = || wishes.containers.iter().flat_map(|wish| &wish.ids);
        if let Some(id) = wanted().find(|id| !self.ids.contains(id)) {
            return Err(Status::invalid_argument(format!("there is no port `{}`", id.escape_debug())));
        }
        let on_node = |id: &String| folders_beside(NODE_CONTROL.as_ref()).join(id).display().to_string();
        for id in wanted() {
            let made = renew(&folders_beside(&control_under(&self.root)), id);
            made.map_err(|error| Status::internal(format!("cannot empty {}: {error}", on_node(id))))?;
        }
        // A pod that could write there could put a link where the data plane will make a socket.
        let mount = |id: &String| Mount {
            container_path: format!("{PORTS_FOLDER}/{id}"),
            host_path: on_node(id),
            read_only: true,
        };
        let containers = wishes.containers.iter().map(|wish| Allocation {
            environment: [(PORT_IDS.into(), wish.ids.join(","))].into(),
            mounts: wish.ids.iter().map(mount).collect(),
        });
        Ok(Allocations { containers: containers.collect() })
    }
}

/// Makes another folder, so that a pod which still has the last one mounted sees nothing of the next.
fn renew(parent: &Path, id: &str) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
    let folder = parent.join(id);
    match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => fs::create_dir(&folder)?,
    }
    fs::set_permissions(&folder, Permissions::from_mode(0o755))
}
