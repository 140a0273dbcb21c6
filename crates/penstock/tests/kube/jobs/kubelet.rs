//! Plays the kubelet of every Node: it runs each pod's command as a local process, reports its status, and
//! serves its log. A Node's label `fate` says what else becomes of its pods.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::{Arc, Mutex},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};
use serde_json::{Value, json};

use super::rig::{Api, PENSTOCK, text};

#[derive(Default)]
pub struct Record {
    /// Every pod that came to a node, in order.
    pub pods: Vec<Value>,
    /// Nodes whose pods seem to run on after their processes have ended.
    pub held: Vec<String>,
    /// Nodes that had pods of two attempts at once.
    pub crowded: Vec<String>,
    pub is_over: bool,
}

/// A pod's process, until its end has been reported.
struct Container {
    process: Child,
    pod: Value,
}

impl Drop for Container {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Serves the logs in `folder` as the API server asks a kubelet for them, and gives the port.
pub fn serve_logs(folder: PathBuf) -> u16 {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "it is the provider that penstock is built with")]
    let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![made.cert.der().clone()], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
            let head = BufReader::new(&mut stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(head.take_while(|line| !line.is_empty())).concat();
            // GET /containerLogs/NAMESPACE/POD/CONTAINER
            let log = head.split('/').nth(3).and_then(|pod| fs::read_to_string(folder.join(pod)).ok());
            let (status, log) = log.map_or(("400 Bad Request", String::new()), |log| ("200 OK", log));
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close", log.len());
            let _ = write!(stream, "{head}\r\n\r\n{log}").and_then(|()| stream.flush());
        }
    });
    port
}

pub struct Kubelet<'a> {
    pub api: &'a Api,
    pub folder: &'a Path,
    pub record: &'a Mutex<Record>,
}

fn path_of(pod: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|key| text(&pod["metadata"][key]));
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

fn container_status(pod: &Value, phase: &str, state: Value) -> Value {
    let container = &pod["spec"]["containers"][0];
    let status = json!({"name": container["name"], "image": container["image"], "state": state});
    json!({"phase": phase, "podIP": "127.0.0.1", "containerStatuses": [status]})
}

impl Kubelet<'_> {
    pub fn run(&self) {
        let mut containers: HashMap<String, Option<Container>> = HashMap::new();
        while !self.record.lock().unwrap().is_over {
            thread::sleep(std::time::Duration::from_millis(100));
            let Some(list) = self.api.send("GET", "/api/v1/pods", None) else { continue };
            for pod in
                list["items"].as_array().unwrap().iter().filter(|pod| pod["spec"]["nodeName"].is_string())
            {
                let (path, is_going) = (path_of(pod), pod["metadata"]["deletionTimestamp"].is_string());
                match containers.get_mut(&path) {
                    Some(Some(container)) => {
                        if self.follow(container, is_going) {
                            containers.insert(path, None);
                        }
                    }
                    _ if is_going => {
                        drop(self.api.send("DELETE", &path, Some(json!({"gracePeriodSeconds": 0}))))
                    }
                    Some(None) => {}
                    None => {
                        let attempt = |pod: &Value| pod["metadata"]["labels"]["penstock/attempt"].clone();
                        let node = &pod["spec"]["nodeName"];
                        let mut here =
                            containers.values().flatten().filter(|it| it.pod["spec"]["nodeName"] == *node);
                        if here.any(|other| attempt(&other.pod) != attempt(pod)) {
                            self.record.lock().unwrap().crowded.push(text(node).into());
                        }
                        containers.insert(path, self.admit(pod));
                    }
                }
            }
        }
    }

    fn report(&self, pod: &Value, status: Value) -> bool {
        self.api.send("PATCH", &format!("{}/status", path_of(pod)), Some(json!({"status": status}))).is_some()
    }

    fn admit(&self, pod: &Value) -> Option<Container> {
        let node = text(&pod["spec"]["nodeName"]);
        let is_first = {
            let pods = &mut self.record.lock().unwrap().pods;
            pods.push(pod.clone());
            pods.iter().filter(|other| other["spec"]["nodeName"] == node).count() == 1
        };
        let labels =
            &self.api.send("GET", &format!("/api/v1/nodes/{node}"), None).unwrap()["metadata"]["labels"];
        let status = match text(&labels["fate"]) {
            "evicts" => {
                json!({"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."})
            }
            "lacks-image" => {
                let waiting = json!({"reason": "ImagePullBackOff", "message": "Back-off pulling image"});
                container_status(pod, "Pending", json!({"waiting": waiting}))
            }
            "drains-once" if is_first => {
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}});
                self.api.send("POST", &format!("{}/eviction", path_of(pod)), Some(eviction)).unwrap();
                return None;
            }
            fate => {
                let mut process = self.start(pod, fate == "has-an-old-image");
                if fate == "crashes-once" && is_first {
                    process.kill().unwrap();
                }
                self.report(pod, container_status(pod, "Running", json!({"running": {}})));
                return Some(Container { process, pod: pod.clone() });
            }
        };
        assert!(self.report(pod, status));
        None
    }

    fn start(&self, pod: &Value, is_old: bool) -> Child {
        let (container, metadata) = (&pod["spec"]["containers"][0], &pod["metadata"]);
        let is_shared = pod["spec"]["volumes"][0]["hostPath"].is_object();
        let volume = self.folder.join(if is_shared { "host" } else { &text(&metadata["uid"])[..8] });
        let mount = text(&container["volumeMounts"][0]["mountPath"]);
        let local = |value: &Value| text(value).replace("$$", "$").replace(mount, volume.to_str().unwrap());
        let mut words = Vec::from_iter(container["command"].as_array().unwrap().iter().map(local));
        assert_eq!(words[0], "/usr/local/bin/penstock");
        if is_old {
            words[3] = "99.0.0".into();
        }
        let mut command = Command::new(PENSTOCK);
        command.args(&words[1..]).current_dir("/").env_clear().env("PATH", std::env::var("PATH").unwrap());
        for variable in container["env"].as_array().unwrap() {
            let (from, name) = (&variable["valueFrom"], text(&variable["name"]));
            match from["secretKeyRef"]["name"].as_str() {
                // Its Base64 is as good a token, as long as all pods get the same.
                Some(secret) => {
                    let path =
                        format!("/api/v1/namespaces/{}/secrets/{secret}", text(&metadata["namespace"]));
                    let data = &self.api.send("GET", &path, None).unwrap()["data"];
                    command.env(name, text(&data[text(&from["secretKeyRef"]["key"])]))
                }
                None if from["fieldRef"]["fieldPath"] == "status.podIP" => command.env(name, "127.0.0.1"),
                None => command.env(name, local(&variable["value"])),
            };
        }
        let log = File::create(self.folder.join(text(&metadata["name"]))).unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
    }

    /// Says whether its end has been reported.
    fn follow(&self, Container { process, pod }: &mut Container, is_going: bool) -> bool {
        let Some(end) = process.try_wait().unwrap() else {
            if is_going {
                kill_process(Pid::from_child(process), Signal::TERM).unwrap();
            }
            return false;
        };
        if !is_going && self.record.lock().unwrap().held.iter().any(|node| pod["spec"]["nodeName"] == **node)
        {
            return false;
        }
        let code = end.code().or(end.signal().map(|signal| 128 + signal));
        let log = fs::read_to_string(self.folder.join(text(&pod["metadata"]["name"]))).unwrap();
        let (phase, state) = match end.success() {
            true => ("Succeeded", json!({"exitCode": 0, "reason": "Completed"})),
            false => ("Failed", json!({"exitCode": code, "reason": "Error", "message": log})),
        };
        self.report(pod, container_status(pod, phase, json!({"running": null, "terminated": state})))
    }
}
