//! A control plane with its real scheduler, Job controller and garbage collector, and `bench` as its user.

use std::{path::PathBuf, process::Command, sync::Mutex, thread, time::Duration};

use penstock_control::client::{Client, Place};
use serde_json::{Value, json};

use super::kubelet::{Record, serve_logs};
use crate::{
    cluster::{Cluster, tool},
    common::{
        eventually,
        process::{Folder, Process},
    },
};

pub const PENSTOCK: &str = env!("CARGO_BIN_EXE_penstock");
/// The rights that docs/cluster.md lists, and the kind of Multus's networks.
const SET_UP: &str = include_str!("set_up.yaml");

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The administrator's way in, which is quicker than a kubectl for each request.
pub struct Api {
    client: Client,
    _proxy: Process,
}

impl Api {
    pub fn send(&self, method: &str, path: &str, body: Option<Value>) -> Option<Value> {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = body.map(|body| body.to_string());
        let body = body.as_ref().map(|body| (kind, body.as_bytes()));
        self.client.send(method.parse().unwrap(), path, &(), body).ok()?.json().ok()
    }
}

pub struct Rig {
    pub cluster: Mutex<Cluster>,
    pub api: Api,
    pub record: Mutex<Record>,
    /// The kubelets' logs and volumes.
    pub folder: Folder,
    kubeconfig: PathBuf,
    log_port: u16,
    _controllers: [Process; 2],
}

impl Rig {
    pub fn start() -> Self {
        let (cluster, folder) = (Cluster::start(), Folder::new());
        let start = |program: &str, flags: &str| {
            let mut command = Command::new(tool(program));
            Process::spawn(command.arg("--kubeconfig").arg(cluster.kubeconfig()).args(flags.split(' ')))
        };
        let flags = "--leader-elect=false --secure-port=0 --kube-api-qps=500";
        let controllers = [
            start("kube-scheduler", flags),
            start("kube-controller-manager", &format!("{flags} --controllers=job,garbagecollector")),
        ];
        let proxy = start("kubectl", "proxy --address=127.0.0.1 --port=0");
        let address = eventually("the proxy", || {
            Some(proxy.stdout().split_once(" on ")?.1.strip_suffix('\n')?.to_owned())
        });
        let client = Client::new(Place::parse(format!("http://{address}").as_ref()).unwrap(), None);
        cluster.apply(SET_UP);
        Self {
            kubeconfig: cluster.kubeconfig_of("default", "bench"),
            cluster: Mutex::new(cluster),
            api: Api { client, _proxy: proxy },
            record: Mutex::default(),
            log_port: serve_logs(folder.root().into()),
            folder,
            _controllers: controllers,
        }
    }

    /// A namespace, with Nodes `NAME-FATE` that have the labels `desk=NAME` and `fate`.
    pub fn desk<'a>(&'a self, name: &'a str, fates: &[&str]) -> Desk<'a> {
        self.api.send("POST", "/api/v1/namespaces", Some(json!({"metadata": {"name": name}}))).unwrap();
        for &fate in fates {
            let node = format!("{name}-{fate}");
            let room =
                json!({"cpu": if fate == "small" { "1500m" } else { "8" }, "memory": "16Gi", "pods": "110"});
            let node = json!({
                "metadata": {"name": node, "labels": {"kubernetes.io/hostname": node, "desk": name, "fate": fate}},
                "spec": {"unschedulable": fate == "cordoned"},
                "status": {
                    "capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}],
                    "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                    "daemonEndpoints": {"kubeletEndpoint": {"Port": self.log_port}},
                },
            });
            self.api.send("POST", "/api/v1/nodes", Some(node)).unwrap();
        }
        Desk { rig: self, name, folder: Folder::new() }
    }
}

/// One user's namespace and store.
pub struct Desk<'a> {
    pub rig: &'a Rig,
    pub name: &'a str,
    pub folder: Folder,
}

impl Desk<'_> {
    pub fn start(&self, arguments: &str) -> Process {
        let mut command = Command::new(PENSTOCK);
        command.args(arguments.split_whitespace()).current_dir(self.folder.root());
        Process::spawn(command.env("KUBECONFIG", &self.rig.kubeconfig).env("PENSTOCK_DB", "results.db"))
    }

    /// `bench` of a few brief trials, on this desk's nodes unless `arguments` name others.
    pub fn bench(&self, arguments: &str) -> Process {
        let nodes =
            if arguments.contains("--nodes") { String::new() } else { format!("--nodes desk={}", self.name) };
        let briefly = "--method mrr --trials 2 --duration 20ms";
        self.start(&format!("bench {arguments} --kube --json {briefly} --namespace {} {nodes}", self.name))
    }

    /// Those that have come to its nodes.
    pub fn pods(&self) -> Vec<Value> {
        let pods = self.rig.record.lock().unwrap().pods.clone();
        pods.into_iter().filter(|pod| pod["metadata"]["namespace"] == self.name).collect()
    }

    pub fn list(&self, group: &str, kind: &str) -> Vec<Value> {
        let list = eventually("a list", || {
            self.rig.api.send("GET", &format!("/{group}/namespaces/{}/{kind}", self.name), None)
        });
        list["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn assert_clear(&self) {
        assert!(self.list("apis/batch/v1", "jobs").is_empty() && self.list("api/v1", "secrets").is_empty());
        eventually("the pods to go", || self.list("api/v1", "pods").is_empty().then_some(()));
    }
}

/// Waits for it to end so, and gives what it printed as JSON, if anything.
#[track_caller]
pub fn expect(mut process: Process, status: i32, in_log: &str) -> Value {
    // Several cells, on a busy machine, may take more than the usual patience.
    for _ in 0..3000 {
        if process.status().is_none() {
            thread::sleep(Duration::from_millis(100));
        }
    }
    assert!(
        process.wait().code() == Some(status) && process.log().contains(in_log),
        "wanted {status}, {in_log}"
    );
    serde_json::from_str(&process.stdout()).unwrap_or(json!({"text": process.stdout()}))
}

/// Those of the node with that fate.
#[track_caller]
pub fn rows<'a>(document: &'a Value, fate: &str) -> &'a [Value] {
    let run = document["runs"].as_array().unwrap().iter().find(|run| text(&run["node"]).ends_with(fate));
    run.unwrap()["results"].as_array().unwrap()
}
