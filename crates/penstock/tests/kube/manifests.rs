//! The manifests and examples in a cluster, and the agent with the rights that they give it.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, tool},
    common::{eventually, process::Process},
    node::{Node, UID, wait_for_metrics},
};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/kubernetes");
const KERNEL: &str = "feature.node.kubernetes.io/kernel-version.full";
const NUMA: &str = "feature.node.kubernetes.io/memory-numa";
const FEATURES: &str = "etc/kubernetes/node-feature-discovery/features.d";
/// As much of Multus's resource as the examples use.
const NETWORKS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: network-attachment-definitions.k8s.cni.cncf.io}
spec:
  group: k8s.cni.cncf.io
  scope: Namespaced
  names: {plural: network-attachment-definitions, kind: NetworkAttachmentDefinition}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {config: {type: string}}}}}
";

fn penstock(arguments: &[&str]) -> Result<String, (Option<i32>, String)> {
    let mut process = Process::spawn(Command::new(env!("CARGO_BIN_EXE_penstock")).args(arguments));
    let status = process.wait();
    if status.success() { Ok(process.stdout()) } else { Err((status.code(), process.log())) }
}

#[test]
fn names_that_would_break_the_yaml_are_refused() {
    for (option, cause) in [
        ("--namespace=Lab", "the namespace `Lab` is not valid"),
        ("--namespace=a.b", "cannot have a dot"),
        ("--namespace=kube-system", "cannot be `kube-system`"),
        ("--image=a\"\nb", "is no image"),
        ("--image=", "is no image"),
        ("--metrics-secret=a b", "the Secret's name `a b` is not valid"),
    ] {
        let (code, log) = penstock(&["kube", "manifests", option]).unwrap_err();
        assert!(code == Some(2) && log.contains(cause), "{option}: {log}");
    }
}

/// One test, as an API server takes seconds to start.
#[test]
fn needs_kube_the_manifests_are_accepted_and_give_the_agent_just_enough() {
    let mut cluster = Cluster::start();
    let other = [
        "kube",
        "manifests",
        "--namespace=123",
        "--image=example.org:5000/p@sha256:0",
        "--metrics-secret=no",
    ];
    cluster.apply(&penstock(&other).unwrap());
    let agents = cluster.get("/apis/apps/v1/namespaces/123/daemonsets/penstock-agent");
    assert_eq!(agents["spec"]["template"]["spec"]["containers"][0]["args"][2], "--listen=0.0.0.0:9301");
    cluster.apply(&penstock(&["kube", "manifests"]).unwrap());
    cluster.apply(NETWORKS);
    cluster.kubectl(&["wait", "--for=condition=Established", "customresourcedefinitions", "--all"]);
    cluster.kubectl(&["apply", "--filename", EXAMPLES]);
    assert_eq!(cluster.get("/api/v1/namespaces/default/pods/pinned")["status"]["qosClass"], "Guaranteed");

    cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: a, labels: {rack: '7'}}}");
    let account = cluster.kubeconfig_on("a", "penstock", "penstock-agent");
    the_agent_rides_out_a_restart(&mut cluster, &account);
    the_agent_can_do_no_more(&cluster, &account);
    the_agent_leaves_the_node_to_nfd(&cluster, &account);
}

fn labels(cluster: &Cluster) -> Value {
    cluster.get("/api/v1/nodes/a")["metadata"]["labels"].take()
}

fn the_agent_rides_out_a_restart(cluster: &mut Cluster, account: &Path) {
    let node = Node::new();
    let agent = node.start_agent(account);
    wait_for_metrics(&agent, &["peer_up{peer=\"api-server\"} 1"]);
    let mut wanted =
        penstock(&["host", "labels", "--json", "--sysroot", node.folder.root().to_str().unwrap()])
            .map(|json| serde_json::from_str::<Value>(&json).unwrap()["labels"].take())
            .unwrap();
    wanted["rack"] = json!("7");
    assert_eq!(labels(cluster), wanted);
    assert_eq!([&wanted[KERNEL], &wanted[NUMA]], ["6.1.7", "true"]);

    cluster.stop_api_server();
    let pod = format!("sys/fs/cgroup/kubepods.slice/kubepods-pod{}.slice", UID.replace('-', "_"));
    node.write(&format!("{pod}/cpu.max"), "100000 100000");
    node.write(&format!("{pod}/cri-containerd-1.scope/cpuset.cpus"), "1");
    node.write("proc/sys/kernel/osrelease", "6.2.0");
    fs::remove_dir_all(node.folder.path("sys/devices/system/node/node1")).unwrap();
    node.grant(&[("pinned", &[1], 0)]);
    wait_for_metrics(&agent, &["peer_up{peer=\"api-server\"} 0", "exclusive_cpus 1"]);
    cluster.start_api_server();
    wait_for_metrics(&agent, &["peer_up{peer=\"api-server\"} 1"]);
    let now = labels(cluster);
    assert_eq!(json!([now[KERNEL], now[NUMA], now["rack"]]), json!(["6.2.0", null, "7"]));

    // Its successor finds the same, and records nothing twice.
    drop(agent);
    let posts =
        || cluster.calls_of("penstock", "penstock-agent").iter().filter(|it| it["verb"] == "create").count();
    let (before, _agent) = (posts(), node.start_agent(account));
    eventually("the events again", || (posts() >= before + 2).then_some(()));
    let events =
        cluster.get(&format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid={UID}"));
    let mut reasons =
        Vec::from_iter(events["items"].as_array().unwrap().iter().map(|it| it["reason"].as_str()));
    reasons.sort_unstable();
    assert_eq!(reasons, [Some("CpuQuota"), Some("SplitSiblings")]);
}

fn the_agent_can_do_no_more(cluster: &Cluster, account: &Path) {
    cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: b}}");
    let refusal_of = |account: &Path, line: &str| {
        let mut kubectl = Command::new(tool("kubectl"));
        kubectl.env("KUBECONFIG", account).env("KUBECACHEDIR", account.with_file_name("cache"));
        let output = kubectl.args(line.split(' ')).output().unwrap();
        (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
    };
    let refusal = |line: &str| refusal_of(account, line);
    // An API server that has just started takes a moment to load its policies.
    eventually("the policy", || refusal("label node a --overwrite --dry-run=server rack=8"));
    assert_eq!(refusal(&format!("label node a --overwrite {KERNEL}=1")), None);
    let unbound = cluster.kubeconfig_of("penstock", "penstock-agent");
    let said = refusal_of(&unbound, &format!("label node a --overwrite {KERNEL}=2")).unwrap_or_default();
    assert!(said.contains("which its token must name"), "{said}");
    for (line, cause) in [
        (&*format!("label node b {KERNEL}=1"), "only its own Node"),
        ("label node a rack-", "only labels under"),
        ("label node a --overwrite rack=8", "only labels under"),
        ("annotate node a note=1", "only labels under"),
        ("taint node a key=value:NoSchedule", "only labels under"),
        ("get pods", "forbidden"),
        ("get secrets --namespace=penstock", "forbidden"),
    ] {
        let said = refusal(line).unwrap_or_default();
        assert!(said.contains(cause), "{line}: {said}");
    }
}

fn the_agent_leaves_the_node_to_nfd(cluster: &Cluster, account: &Path) {
    cluster.kubectl(&["annotate", "node", "a", "nfd.node.kubernetes.io/feature-labels=kernel-version.full"]);
    let (node, before) = (Node::new(), labels(cluster));
    fs::create_dir_all(node.folder.path(FEATURES)).unwrap();
    let agent = node.start_agent(account);
    wait_for_metrics(&agent, &["peer_up{peer=\"api-server\"} 1"]);
    assert!(node.read(&format!("{FEATURES}/penstock")).lines().any(|line| line == format!("{KERNEL}=6.1.7")));
    assert_eq!(labels(cluster), before);
}
