//! A control plane of etcd and kube-apiserver on loopback, with no scheduler, controller or kubelet.

// Each test uses its own part of this.
#![allow(dead_code)]

use std::{
    fs,
    io::Write,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::common::process::{Folder, Process};

/// A machine that is compiling starts an API server very slowly.
const LONGEST_START: Duration = Duration::from_secs(180);
const TOKEN: &str = "only-for-tests";
/// Records the requests of service accounts.
const AUDIT_POLICY: &str = "apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, userGroups: ['system:serviceaccounts']}]";

/// A program that scripts/kube-tools has installed.
pub fn tool(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("kube/bin").join(name);
    assert!(path.exists(), "{} is missing; scripts/kube-tools installs it", path.display());
    path
}

pub struct Cluster {
    api_server: Option<Process>,
    _etcd: Process,
    folder: Folder,
    etcd_url: String,
    port: u16,
}

impl Cluster {
    /// Returns once the API server is ready. New Nodes have no taints.
    pub fn start() -> Self {
        let folder = Folder::new();
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [clients, peers, port] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let [etcd_url, peers] = [clients, peers].map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = Command::new(tool("etcd"));
        etcd.current_dir(folder.root()).args(["--data-dir=etcd", "--unsafe-no-fsync"]);
        etcd.args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        etcd.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        let etcd = Process::spawn(etcd.arg(format!("--initial-cluster=default={peers}")));

        let mut key = Command::new("openssl");
        key.args(["ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out"]).arg(folder.path("sa.key"));
        assert!(key.status().unwrap().success());
        folder.write("tokens.csv", format!("{TOKEN},admin,1,system:masters\n"));
        folder.write("audit.yaml", AUDIT_POLICY);
        let mut cluster = Self { api_server: None, _etcd: etcd, folder, etcd_url, port };
        cluster.write_kubeconfig("admin", TOKEN);
        cluster.start_api_server();
        cluster
    }

    /// Kills it, and leaves etcd running.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Starts it with the same port, certificate and keys as before.
    pub fn start_api_server(&mut self) {
        let flags = "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
            --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged \
            --service-account-key-file=sa.key --service-account-signing-key-file=sa.key \
            --service-account-issuer=https://localhost --service-cluster-ip-range=10.96.0.0/24 \
            --disable-admission-plugins=ServiceAccount,TaintNodesByCondition \
            --audit-policy-file=audit.yaml --audit-log-path=audit.log";
        let mut command = Command::new(tool("kube-apiserver"));
        command.current_dir(self.folder.root()).args(flags.split_whitespace());
        command.arg(format!("--etcd-servers={}", self.etcd_url)).arg(format!("--secure-port={}", self.port));
        let mut server = Process::spawn(&mut command);
        let started = Instant::now();
        while !self.try_kubectl(&["get", "--raw", "/readyz"], "").status.success() {
            assert!(server.status().is_none() && started.elapsed() < LONGEST_START, "no API server");
            thread::sleep(Duration::from_millis(500));
        }
        self.api_server = Some(server);
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path("admin.kubeconfig")
    }

    /// A kubeconfig with only the rights of a service account, which must exist.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        let token = self.kubectl(&["create", "token", account, "--namespace", namespace]);
        self.write_kubeconfig(&format!("{namespace}.{account}"), token.trim())
    }

    /// The same with a token that names a Node, as a pod's does.
    pub fn kubeconfig_on(&self, node: &str, namespace: &str, account: &str) -> PathBuf {
        let bound = ["--bound-object-kind=Node", "--bound-object-name", node];
        let token =
            self.kubectl(&[&["create", "token", account, "--namespace", namespace], &bound[..]].concat());
        self.write_kubeconfig(&format!("{namespace}.{account}.{node}"), token.trim())
    }

    fn write_kubeconfig(&self, name: &str, token: &str) -> PathBuf {
        let server = format!("https://127.0.0.1:{}", self.port);
        let authority = self.folder.path("apiserver.crt");
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": authority}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let path = self.folder.path(&format!("{name}.kubeconfig"));
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// Runs kubectl as the administrator, with `input` on its standard input.
    pub fn try_kubectl(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = Command::new(tool("kubectl"));
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.folder.path("cache"));
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut kubectl = command.spawn().unwrap();
        // If it has ended without reading, its output says why.
        let _ = kubectl.stdin.take().unwrap().write_all(input.as_bytes());
        kubectl.wait_with_output().unwrap()
    }

    /// What kubectl prints. It must succeed.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        printed(self.try_kubectl(arguments, ""))
    }

    /// Applies YAML or JSON, which must be accepted.
    #[track_caller]
    pub fn apply(&self, manifests: &str) -> String {
        printed(self.try_kubectl(&["apply", "--filename=-"], manifests))
    }

    /// What the API has at a path such as `/api/v1/nodes/a`.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.kubectl(&["get", "--raw", path])).unwrap()
    }

    /// The audit events of all that a service account has asked for, each with `verb` and `requestURI`.
    pub fn calls_of(&self, namespace: &str, account: &str) -> Vec<Value> {
        let user = format!("system:serviceaccount:{namespace}:{account}");
        let log = fs::read_to_string(self.folder.path("audit.log")).unwrap_or_default();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|event| event["user"]["username"] == user).collect()
    }
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "kubectl failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
