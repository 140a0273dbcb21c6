//! Bad input, a cluster that fails Jobs, and interruptions. The compute reference is the cheapest cell.

use rustix::process::Signal;
use serde_json::json;

use super::rig::{Rig, expect, rows, text};
use crate::common::eventually;

pub fn bad_input_makes_nothing(rig: &Rig) {
    let desk = rig.desk("input", &["large"]);
    let ports = "ports = ['packet:a', 'packet:b']";
    let topology = format!("generator = {{ {ports} }}\ndevices = [{{ prefix = 'true', {ports} }}]");
    desk.folder
        .write("afar.toml", format!("workloads = 'patch'\ntopologies = 'rack'\n[topology.rack]\n{topology}"));
    for (arguments, words) in [
        ("--kube --nodes desk=none", "no node with the labels `desk=none`"),
        ("--kube --nodes ==", "cannot list the nodes"),
        ("--kube --namespace absent", "namespaces \"absent\" not found"),
        ("--kube --namespace ../x", "the namespace `../x` is not valid"),
        ("--kube --tolerate key:NoSchedule", "only the key"),
        ("--kube --namespace input --memory lots", "quantities must match"),
        ("--kube --generator-nodes desk=input", "needs a test with a topology"),
        ("--kube afar.toml", "its nodes are pods"),
        ("--nodes desk=input", "--kube"),
        ("--resume --kube --spread", "cannot be used with"),
    ] {
        expect(desk.start(&format!("bench {arguments}")), 2, words);
    }
    assert!(!desk.folder.path("results.db").exists());
    desk.assert_clear();
}

pub fn failures_are_retried_or_reported(rig: &Rig) {
    let fates = ["drains-once", "crashes-once", "evicts", "has-an-old-image"];
    let desk = rig.desk("faults", &fates);
    let document = expect(desk.bench("compute"), 1, "EvictionByEvictionAPI");
    let attempts =
        |fate: &str| desk.pods().iter().filter(|pod| text(&pod["spec"]["nodeName"]).ends_with(fate)).count();
    assert_eq!(fates.map(attempts), [2, 2, 3, 1]);
    let [drained, crashed, evicted, old] = fates.map(|fate| rows(&document, fate));
    assert!([drained, crashed].iter().all(|rows| rows.len() == 1 && rows[0]["compute"].is_object()));
    assert!(text(&evicted[0]["error"]).ends_with("Evicted: The node was low on memory."), "{evicted:?}");
    assert!(text(&old[0]["error"]).contains("exit status 2: the image has penstock"), "{old:?}");
    desk.assert_clear();

    let doomed = "patch --size 64 --size 65 --size 66 --size 67 --nodes fate=evicts";
    let document = expect(desk.bench(doomed), 1, "3 cells in a row failed there");
    assert_eq!(rows(&document, "evicts").len(), 3);
}

pub fn pods_that_never_start_are_reported(rig: &Rig) {
    let desk = rig.desk("waiting", &["lacks-image"]);
    let suite = "workloads = 'patch'\ntopologies = ['two-node', 'rack']\n[topology.rack]\n\
        generator.ports = ['packet:a', 'packet:b']\n\
        devices = [{ ports = ['network:fast,index=0', 'network:fast,index=1'] }]";
    desk.folder.write("vf.toml", suite);
    expect(desk.bench("vf.toml"), 2, "cannot find the network waiting/fast");
    let network = json!({
        "apiVersion": "k8s.cni.cncf.io/v1", "kind": "NetworkAttachmentDefinition",
        "metadata": {"name": "fast", "annotations": {"k8s.v1.cni.cncf.io/resourceName": "example.com/vf"}},
    });
    let path = "/apis/k8s.cni.cncf.io/v1/namespaces/waiting/network-attachment-definitions";
    rig.api.send("POST", path, Some(network)).unwrap();
    let bench = desk.bench("vf.toml --patience 5s");
    let is_attached = |pod: &serde_json::Value| {
        pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"] == "fast,fast"
    };
    let pod =
        eventually("a pod on the network", || desk.list("api/v1", "pods").into_iter().find(is_attached));
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"]["example.com/vf"], "2");
    let document = expect(bench, 1, "2 of 2 results failed");
    for (row, words) in
        rows(&document, "image").iter().zip(["ImagePullBackOff", "Insufficient example.com/vf"])
    {
        assert!(text(&row["error"]).contains(words), "{row}");
    }
    desk.assert_clear();
}

pub fn a_pod_that_a_policy_refuses_is_reported(rig: &Rig) {
    let desk = rig.desk("strict", &["large"]);
    let policy = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
    rig.api.send("PATCH", "/api/v1/namespaces/strict", Some(policy)).unwrap();
    expect(desk.bench("chain --patience 5s"), 1, "violates PodSecurity");
    desk.assert_clear();
}

pub fn interruptions_lose_and_repeat_nothing(rig: &Rig) {
    let desk = rig.desk("resumed", &["large"]);
    let hold =
        |nodes: &[&str]| rig.record.lock().unwrap().held = nodes.iter().map(|&node| node.into()).collect();
    let await_result = |number: usize| {
        let log = || {
            std::fs::read_to_string(rig.folder.path(text(&desk.pods().get(number)?["metadata"]["name"]))).ok()
        };
        eventually("a result", || log().filter(|log| log.contains("penstock-result") && log.ends_with('\n')));
    };
    hold(&["resumed-large"]);
    // A pod that has printed its result, though its end is not known yet.
    let bench = desk.bench("patch --size 64 --size 65 --size 66");
    await_result(0);
    bench.signal(Signal::INT);
    assert_eq!(
        rows(&expect(bench, 1, "interrupted; go on with `penstock bench --resume 1 --db"), "large").len(),
        1
    );
    desk.assert_clear();

    let bench = desk.start("bench --resume");
    await_result(1);
    expect(desk.start("bench --resume"), 1, "another process is writing run 1");
    drop(bench);
    assert_eq!(desk.list("apis/batch/v1", "jobs").len(), 1);
    let plan = expect(desk.start("bench --resume --dry-run --json"), 0, "");
    assert_eq!(plan["plan"].as_array().unwrap().len(), 2);

    let bench = desk.start("bench --resume --json");
    eventually("the run to go on", || bench.log().contains("cells: 2").then_some(()));
    let mut cluster = rig.cluster.lock().unwrap();
    cluster.stop_api_server();
    hold(&[]);
    cluster.start_api_server();
    let document = expect(bench, 0, "stored");
    let sizes = Vec::from_iter(rows(&document, "large").iter().map(|row| text(&row["size"])));
    assert_eq!((sizes, desk.pods().len()), (vec!["64", "65", "66"], 3));
    assert!(desk.list("apis/batch/v1", "jobs").is_empty());
    expect(desk.start("bench --resume"), 2, "it is finished on every node");
}
