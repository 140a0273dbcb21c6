//! The Jobs of one attempt at a piece.

use penstock_lab::pods::{Piece, Tenant};
use serde_json::{Map, Value, json};

use super::{Announcement, Plan, networks::named_by, nodes::Node};
use crate::PROGRAM;

/// Holds the measuring pod's suite.
pub const SUITE_VARIABLE: &str = "PENSTOCK_SUITE";
/// Holds the [`Announcement`] of its generator, if that has a pod of its own.
pub const GENERATOR_VARIABLE: &str = "PENSTOCK_GENERATOR";
pub const BATCH_LABEL: &str = "app.kubernetes.io/instance";
pub const ATTEMPT_LABEL: &str = "penstock/attempt";
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
pub const NODE_ANNOTATION: &str = "penstock/node";
pub const PIECE_ANNOTATION: &str = "penstock/piece";
/// The names of containers, and the ends of their Jobs' names.
pub const MEASURE: &str = "measure";
pub const GENERATE: &str = "generate";
/// Not under the node's /run/penstock, which has its data plane's sockets.
const FOLDER: &str = "/run/penstock-bench";
const SMALL_MEMORY: &str = "256Mi";

pub struct Manifests<'a> {
    pub plan: &'a Plan,
    pub attempt: &'a str,
    /// The piece's number.
    pub index: usize,
    pub node: &'a Node,
}

/// What differs among the pods.
struct Part<'a> {
    role: &'a str,
    node: &'a Node,
    arguments: Vec<String>,
    variables: Vec<Value>,
    resources: Value,
    ports: Vec<&'a String>,
}

/// The kubelet would take `$(NAME)` for a variable.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": literal(value)})
}

pub fn secret(batch: &str, token: &str) -> Value {
    let metadata = json!({"name": batch, "labels": {BATCH_LABEL: batch, COMPONENT_LABEL: "bench"}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": token}})
}

impl Manifests<'_> {
    fn piece(&self) -> &Piece {
        &self.plan.pieces[self.index]
    }

    fn token(&self) -> Value {
        json!({"name": "PENSTOCK_TOKEN", "valueFrom": {"secretKeyRef": {"name": self.plan.name, "key": "token"}}})
    }

    /// Limits that equal requests, which makes a pod Guaranteed.
    fn guaranteed(&self, millicpus: u32, memory: &str) -> Value {
        let mut amounts = json!({"cpu": format!("{millicpus}m"), "memory": memory});
        if let Some(size) = &self.plan.settings.huge_pages {
            amounts["hugepages-2Mi"] = json!(size);
        }
        json!({"requests": amounts, "limits": amounts})
    }

    pub fn measurer(&self, cpus: u32, generator: Option<&Announcement>) -> Value {
        let piece = self.piece();
        let (mut variables, mut ports) =
            (vec![variable(SUITE_VARIABLE, &piece.suite)], Vec::from_iter(&piece.ports));
        if let Some(announcement) = generator {
            variables.extend([
                variable(GENERATOR_VARIABLE, &json!(announcement).to_string()),
                variable("SSL_CERT_FILE", &format!("{FOLDER}/{}/generator.pem", self.attempt)),
                self.token(),
            ]);
        } else {
            ports.extend(&piece.generator_ports);
        }
        let arguments = vec![MEASURE.into(), env!("CARGO_PKG_VERSION").into(), cpus.to_string()];
        let resources = self.guaranteed(1000 * cpus, &self.plan.settings.memory);
        self.job(Part { role: MEASURE, node: self.node, arguments, variables, resources, ports })
    }

    pub fn generator(&self, node: &Node) -> Value {
        let ports = Vec::from_iter(&self.piece().generator_ports);
        let address =
            json!({"name": "PENSTOCK_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
        self.job(Part {
            role: GENERATE,
            node,
            arguments: [GENERATE.into()].into_iter().chain(ports.iter().map(|port| literal(port))).collect(),
            variables: vec![address, self.token()],
            resources: self.guaranteed(1000 * node.threads, &self.plan.settings.memory),
            ports,
        })
    }

    /// Each with its role.
    pub fn tenants(&self) -> Vec<(String, Value)> {
        let job = |(seat, &tenant): (usize, &Tenant)| {
            let millicpus = self.node.millicpus_of(tenant);
            // With no limit on CPU it has no quota, and takes what it can of the shared ones.
            let burstable = |mut resources: Value| {
                resources["limits"].as_object_mut().and_then(|limits| limits.remove("cpu"));
                resources
            };
            let (kind, resources) = match tenant {
                Tenant::Isolated(_) | Tenant::Shared(_) => {
                    ("device", self.guaranteed(millicpus, &self.plan.settings.memory))
                }
                Tenant::Function => ("function", self.guaranteed(millicpus, self.function_memory())),
                Tenant::CrowdedFunction => {
                    ("function", burstable(self.guaranteed(millicpus, self.function_memory())))
                }
                Tenant::Neighbour => (
                    "neighbour",
                    json!({"requests": {"cpu": format!("{millicpus}m"), "memory": SMALL_MEMORY}}),
                ),
            };
            let (role, arguments) = (format!("{kind}-{seat}"), vec!["host".into(), seat.to_string()]);
            let (variables, ports) = (Vec::new(), Vec::new());
            let job = self.job(Part { role: &role, node: self.node, arguments, variables, resources, ports });
            (role, job)
        };
        self.piece().tenants.iter().enumerate().map(job).collect()
    }

    /// A guest needs more than a container does.
    fn function_memory(&self) -> &str {
        if self.piece().needs_privilege { &self.plan.settings.memory } else { SMALL_MEMORY }
    }

    fn job(&self, Part { role, node, arguments, mut variables, mut resources, ports }: Part) -> Value {
        let (Self { plan, attempt, .. }, piece) = (self, self.piece());
        let networks = Vec::from_iter(ports.iter().filter_map(|port| named_by(port)));
        for resource in networks.iter().filter_map(|&network| plan.networks.get(network)?.as_ref()) {
            let count = json!(resources["limits"][resource].as_u64().unwrap_or(0) + 1);
            (resources["limits"][resource], resources["requests"][resource]) = (count.clone(), count);
        }
        let mut annotations = Map::new();
        if !networks.is_empty() {
            annotations.insert("k8s.v1.cni.cncf.io/networks".into(), networks.join(",").into());
        }
        let labels = json!({
            "app.kubernetes.io/name": "penstock", COMPONENT_LABEL: "bench",
            BATCH_LABEL: plan.name, ATTEMPT_LABEL: attempt,
        });
        let is_study = !piece.tenants.is_empty();
        let volume = match is_study {
            true => json!({"name": "work", "hostPath": {"path": FOLDER, "type": "DirectoryOrCreate"}}),
            false => json!({"name": "work", "emptyDir": {}}),
        };
        let (mut volumes, mut mounts) = (vec![volume], vec![json!({"name": "work", "mountPath": FOLDER})]);
        if !networks.is_empty() {
            // Multus tells there which device is which network's.
            let file = json!({"path": "annotations", "fieldRef": {"fieldPath": "metadata.annotations"}});
            volumes.push(json!({"name": "podinfo", "downwardAPI": {"items": [file]}}));
            mounts.push(json!({"name": "podinfo", "mountPath": "/etc/podinfo"}));
        }
        variables.push(variable("TMPDIR", &format!("{FOLDER}/{attempt}")));
        let command = Vec::from_iter([PROGRAM.into(), "bench-pod".into()].into_iter().chain(arguments));
        let container = json!({
            "name": role, "image": plan.settings.image, "command": command, "env": variables,
            "resources": resources, "securityContext": self.rights(!ports.is_empty()),
            "volumeMounts": mounts,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        let tolerate = |key| json!({"key": key, "operator": "Exists"});
        let pod = json!({
            "restartPolicy": "Never", "automountServiceAccountToken": false, "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 10, "hostPID": is_study, "affinity": self.affinity(node),
            "tolerations": Vec::from_iter(plan.settings.tolerate.iter().map(tolerate)),
            "containers": [container], "volumes": volumes,
        });
        // It ends a Job that hangs, or whose `bench` was killed.
        let deadline = 600.0 + 10.0 * piece.seconds + 2.0 * plan.settings.patience.as_secs_f64();
        json!({
            "apiVersion": "batch/v1", "kind": "Job",
            "metadata": {
                "name": format!("{attempt}-{role}"), "labels": labels,
                "annotations": {NODE_ANNOTATION: self.node.name, PIECE_ANNOTATION: self.index.to_string()},
            },
            "spec": {
                "backoffLimit": 0, "activeDeadlineSeconds": (deadline as u64).min(i32::MAX as u64),
                "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod},
            },
        })
    }

    /// The scheduler still checks that it fits, and keeps it from the pods of any other attempt or `bench`.
    fn affinity(&self, node: &Node) -> Value {
        let here =
            json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]});
        let others = json!({
            "matchLabels": {"app.kubernetes.io/name": "penstock", COMPONENT_LABEL: "bench"},
            "matchExpressions": [{"key": ATTEMPT_LABEL, "operator": "NotIn", "values": [self.attempt]}],
        });
        let apart = json!({"labelSelector": others, "topologyKey": "kubernetes.io/hostname"});
        json!({
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [here]}},
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]},
        })
    }

    fn rights(&self, has_ports: bool) -> Value {
        if self.piece().needs_privilege {
            return json!({"runAsUser": 0, "privileged": true});
        }
        let added: &[&str] = if has_ports { &["IPC_LOCK", "NET_ADMIN", "NET_RAW"] } else { &[] };
        json!({
            "runAsUser": 0, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"], "add": added},
        })
    }
}
