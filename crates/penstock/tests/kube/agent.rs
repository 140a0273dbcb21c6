//! The agent on a made-up node, with an API server that never answers.

use std::{
    fs::{self, File},
    net::TcpListener,
    os::unix::fs::{MetadataExt, symlink},
    path::PathBuf,
    process::Command,
};

use penstock_host::{allowed_cpus, cpus_of_task};
use penstock_kube::{
    agent::{
        grpc,
        messages::{ALLOCATE, Allocations, Devices, Mount, OPTIONS, WATCH, Wish, Wishes},
    },
    client::runtime,
};
use rustix::process::Signal;
use serde_json::json;
use tonic_prost::ProstCodec;

use crate::{
    common::{PATIENCE, eventually, mirror, process::Process},
    node::{Node, UID, WORK_QUEUES, wait_for_metrics},
};

/// The flags of a kernel thread that is bound to its CPU.
const BOUND: u32 = 0x0420_0000;

fn silent_cluster(node: &Node) -> (TcpListener, PathBuf) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let config = json!({
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": {"server": server}}],
        "users": [{"name": "a", "user": {}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    });
    node.write("kubeconfig", &config.to_string());
    (listener, node.folder.path("kubeconfig"))
}

#[test]
fn tasks_and_interrupts_follow_the_grants_across_restarts() {
    let mut node = Node::new();
    let (_cluster, kubeconfig) = silent_cluster(&node);
    // A made-up task has the number of a real one, which must not be touched.
    let real = Process::spawn(Command::new("sleep").arg("600"));
    let before = cpus_of_task(real.id()).unwrap();
    let [pinned, bound, in_pod, late] = [5_000_001, 5_000_002, 5_000_003, 5_000_004];
    node.add_task("init.scope/cgroup.threads", 1, 0, "0-7");
    node.add_task("system.slice/a.service/cgroup.threads", real.id(), 0, "0-7");
    node.add_task("system.slice/a.service/cgroup.threads", pinned, 0, "1");
    node.add_task("cgroup.threads", bound, BOUND, "1");
    node.add_task("kubepods.slice/a.slice/cgroup.threads", in_pod, 0, "1,5");
    node.add_interrupt(10, "0-7");
    node.add_interrupt(11, "2,5");
    let state = |node: &Node| {
        let tasks = [1, real.id(), pinned, bound, in_pod].map(|id| node.task(id)).join(" ");
        let masks = ["proc/irq/default_smp_affinity", WORK_QUEUES].map(|name| node.read(name));
        let masks = masks.map(|mask| mask.trim_start_matches('0').to_owned()).join(" ");
        format!("{tasks} | {} {} | {masks}", node.interrupt(10), node.interrupt(11))
    };
    let first = state(&node);

    node.grant(&[("one", &[1, 5], 0), ("shared", &[], 0)]);
    let agent = node.start_agent(&kubeconfig);
    wait_for_metrics(&agent, &["exclusive_cpus 2", "moved{kind=\"task\"} 3", "moved{kind=\"interrupt\"} 2"]);
    let clear_of_one = "0,2-4,6-7 0,2-4,6-7 0,2-4,6-7 1 1,5 | 0,2-4,6-7 2 | dd dd";
    assert_eq!(state(&node), clear_of_one);
    assert_eq!(cpus_of_task(real.id()).unwrap(), before);

    // Both are killed. Until the kubelet is back, nothing is known to be free.
    drop(agent);
    node.stop_kubelet();
    node.add_task("init.scope/cgroup.threads", late, 0, "0,2-4,6-7");
    node.add_interrupt(12, "0,2-4,6-7");
    node.pin(real.id(), "2-3");
    let mut agent = node.start_agent(&kubeconfig);
    eventually("a warning", || {
        agent.log().contains("reading the kubelet's grants: cannot reach").then_some(())
    });
    assert_eq!(node.task(1), "0,2-4,6-7");

    node.grant(&[("two", &[2, 6], 1)]);
    node.start_kubelet();
    wait_for_metrics(&agent, &["exclusive_cpus 2"]);
    assert_eq!(state(&node), "0-1,3-5,7 3 1 1 1,5 | 0-1,3-5,7 5 | bb bb");
    assert_eq!([node.task(late), node.interrupt(12)], ["0-1,3-5,7"; 2]);

    node.grant(&[]);
    wait_for_metrics(&agent, &["exclusive_cpus 0", "moved{kind=\"task\"} 0"]);
    assert_eq!([node.task(late), node.interrupt(12), node.task(real.id())], ["0-7", "0-7", "2-3"]);
    node.pin(real.id(), "0-7");
    assert_eq!(state(&node), first);

    node.grant(&[("one", &[1, 5], 0)]);
    wait_for_metrics(&agent, &["exclusive_cpus 2"]);
    assert_eq!(state(&node), clear_of_one);
    agent.signal(Signal::TERM);
    assert!(agent.wait().success());
    assert_eq!(state(&node), first);
}

#[test]
fn findings_are_metrics_with_cgroup_v1_and_nothing_outside_the_tree_is_written() {
    let (node, outside) = (Node::new(), Node::new());
    let (_cluster, kubeconfig) = silent_cluster(&node);
    node.add_task("cpuset/tasks", 1, 0, "0-7");
    node.add_task("cpuset/kubepods/tasks", 2, 0, "0-7");
    node.write(&format!("sys/fs/cgroup/cpuset/kubepods/pod{UID}/c/cpuset.cpus"), "1,5");
    node.write(&format!("sys/fs/cgroup/cpu/kubepods/pod{UID}/cpu.cfs_quota_us"), "200000");
    node.write(&format!("sys/fs/cgroup/cpu/kubepods/pod{UID}/cpu.cfs_period_us"), "100000");
    outside.add_interrupt(10, "0-7");
    symlink(outside.folder.path("proc/irq/10"), node.folder.path("proc/irq/10")).unwrap();
    node.grant(&[("limited", &[1, 5], 0), ("far", &[2, 6], 0), ("half\"\n", &[3, -1, 1 << 40], 1)]);

    let agent = node.start_agent(&kubeconfig);
    let page = wait_for_metrics(&agent, &["exclusive_cpus 5", "unmoved{kind=\"interrupt\"} 1"]);
    let findings =
        Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix("penstock_agent_finding")));
    let wanted = [("limited", "CpuQuota"), ("far", "NumaMismatch"), (r#"half\"\n"#, "SplitSiblings")].map(
        |(pod, reason)| {
            format!(r#"{{namespace="default",pod="{pod}",container="main",reason="{reason}"}} 1"#)
        },
    );
    assert_eq!(findings, wanted);
    assert_eq!([node.task(1), node.task(2), outside.interrupt(10)], ["0,4,7", "0-7", "0-7"]);
}

#[test]
fn ports_are_offered_near_the_workers_and_again_to_a_new_kubelet() {
    let mut node = Node::new();
    let (_cluster, kubeconfig) = silent_cluster(&node);
    let cpu = allowed_cpus().unwrap().first().unwrap();
    node.write("sys/devices/system/node/node0/cpulist", "");
    node.write("sys/devices/system/node/node1/cpulist", &cpu.to_string());
    node.write("run/penstock/node.toml", &format!("workers = '{cpu}'\n{}", mirror("a", "memif:a.sock")));
    let _agent = node.start_agent(&kubeconfig);
    let registration = |node: &Node, index: usize| {
        let it = eventually("a registration", || node.registrations.lock().unwrap().get(index).cloned());
        assert_eq!([it.version, it.endpoint, it.resource], ["v1beta1", "penstock.sock", "penstock/port"]);
    };
    registration(&node, 0);

    let (runtime, socket) = (runtime().unwrap(), node.plugin());
    runtime.block_on(grpc::call::<(), ()>(&socket, OPTIONS, ())).unwrap();
    let mut stream = runtime.block_on(async {
        let (mut client, codec) =
            (grpc::connect(&socket).await.unwrap(), ProstCodec::<(), Devices>::default());
        client
            .server_streaming(tonic::Request::new(()), WATCH.parse().unwrap(), codec)
            .await
            .unwrap()
            .into_inner()
    });
    let mut next = || {
        let message = runtime.block_on(async { tokio::time::timeout(PATIENCE, stream.message()).await });
        Vec::from_iter(message.unwrap().unwrap().unwrap().devices.into_iter().map(|device| {
            let nodes = device.place.iter().flat_map(|place| &place.nodes).map(|node| node.id);
            format!("{} {} {:?}", device.id, device.health, Vec::from_iter(nodes))
        }))
    };
    assert_eq!(next(), ["port-0 Unhealthy []", "port-1 Unhealthy []", "port-2 Unhealthy []"]);
    let mut run = Command::new(env!("CARGO_BIN_EXE_penstock"));
    run.current_dir(node.folder.path("run/penstock")).args(["run", "node.toml", "--control=control.sock"]);
    let dataplane = Process::spawn(&mut run);
    assert_eq!(next()[2], "port-2 Healthy [1]");
    drop(dataplane);
    assert_eq!(next()[2], "port-2 Unhealthy [1]");

    node.stop_kubelet();
    node.start_kubelet();
    registration(&node, 1);
    let allocate = |ids: &[&str]| {
        let wishes = Wishes { containers: vec![Wish { ids: ids.iter().map(|&id| id.into()).collect() }] };
        runtime.block_on(grpc::call::<_, Allocations>(&socket, ALLOCATE, wishes))
    };
    node.write("run/penstock/pods/port-2/memif.sock", "of the last pod");
    let folder = node.folder.path("run/penstock/pods/port-2");
    for id in ["..", "port-3", ""] {
        assert!(allocate(&["port-2", id]).unwrap_err().ends_with(&format!("there is no port `{id}`")));
    }
    assert!(folder.join("memif.sock").exists());
    let as_last_mounted = File::open(&folder).unwrap();
    let given = allocate(&["port-2", "port-0"]).unwrap().containers.remove(0);
    assert_eq!(given.environment["PENSTOCK_PORT_IDS"], "port-2,port-0");
    let mounts = ["port-2", "port-0"].map(|id| Mount {
        container_path: format!("/run/penstock/ports/{id}"),
        host_path: format!("/run/penstock/pods/{id}"),
        read_only: true,
    });
    assert_eq!(given.mounts, mounts);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    assert_ne!(as_last_mounted.metadata().unwrap().ino(), folder.metadata().unwrap().ino());
}

#[test]
fn a_bad_start_is_refused_with_its_cause() {
    let node = Node::new();
    let (_cluster, kubeconfig) = silent_cluster(&node);
    let refused = |mut command: Command, cause: &str| {
        let mut agent = Process::spawn(&mut command);
        assert_eq!(agent.wait().code(), Some(2));
        assert!(agent.log().contains(cause), "{cause}");
    };
    refused(node.agent_command(&node.folder.path("absent")), "cannot find a cluster");
    let elsewhere = Node::new();
    fs::remove_dir_all(node.folder.path("proc")).unwrap();
    symlink(elsewhere.folder.path("proc"), node.folder.path("proc")).unwrap();
    refused(node.agent_command(&kubeconfig), "proc is a link");
    fs::remove_dir_all(node.folder.path("sys")).unwrap();
    refused(node.agent_command(&kubeconfig), "shows no CPU");
}
