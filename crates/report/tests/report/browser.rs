//! Headless Chromium, driven through its DevTools protocol on a pair of pipes.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Only a test that is going to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(180);
/// Chromium takes commands on descriptor 3, and answers on 4.
const START: &str = "exec chromium --headless --disable-gpu --disable-quic --no-first-run \
                     --disable-background-networking --disable-component-update --disable-sync \
                     --disable-dev-shm-usage --remote-debugging-pipe \"$@\" 3<&0 4>&1 >&2 </dev/null";

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    folder: TempDir,
    pages: u32,
    /// Since the last page began to load.
    events: Vec<Value>,
}

impl Browser {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut child = Command::new("sh")
            .args(["-c", START, "sh", &format!("--user-data-dir={}", folder.path().display())])
            // It refuses to start as root otherwise.
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let (sender, messages) = channel();
        let answers = BufReader::new(child.stdout.take().unwrap()).split(0).map_while(Result::ok);
        thread::spawn(move || {
            answers
                .map_while(|text| serde_json::from_slice(&text).ok())
                .all(|message| sender.send(message).is_ok())
        });
        let mut browser = Self { child, messages, session: None, folder, pages: 0, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached =
            browser.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Network", "Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn receive(&self) -> Value {
        self.messages.recv_timeout(PATIENCE).unwrap_or_else(|error| {
            panic!("chromium: {error}\n{}", fs::read_to_string(self.folder.path().join("log")).unwrap())
        })
    }

    /// If Chromium has gone, `receive` says why.
    fn send(&mut self, command: &Value) {
        let _ = self.child.stdin.as_ref().unwrap().write_all(format!("{command}\0").as_bytes());
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut command = json!({"id": 1, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.send(&command);
        loop {
            let message = self.receive();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    /// Loads a page from a file, and unfolds all of it.
    pub fn open(&mut self, html: &str) {
        self.pages += 1;
        let path = self.folder.path().join(format!("{}.html", self.pages));
        fs::write(&path, html).unwrap();
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}", path.display())}));
        while self.count("Page.loadEventFired") == 0 {
            self.events.push(self.receive());
        }
        self.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)");
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let answer = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].clone()
    }

    pub fn count(&self, event: &str) -> usize {
        self.events.iter().filter(|message| message["method"] == event).count()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.send(&json!({"id": 1, "method": "Browser.close"}));
        // Its answers end when it has closed.
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
