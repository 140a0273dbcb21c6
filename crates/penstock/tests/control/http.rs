//! The API as other clients see it, and its limits.

use std::{
    fs,
    io::{Read, Write},
    os::unix::{fs::DirBuilderExt, net::UnixStream},
    process::Command,
};

use penstock_control::{config, server::Server, socket::Socket};
use penstock_dataplane::Dataplane;
use serde_json::{Value, json};

use crate::{
    ROUTER, ask, assert_has, command,
    common::{
        PATIENCE, eventually, port,
        process::{Folder, Process},
    },
    finish, refusal, running,
    socket::DEFAULT_SOCKET,
};

/// The status and the body.
#[track_caller]
pub fn curl(folder: &Folder, arguments: &[&str]) -> (u16, String) {
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*", "--write-out", "\n%{http_code}"]);
    curl.args(arguments).current_dir(folder.root());
    let printed = finish(curl, 0).stdout();
    let (body, status) = printed.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), body.into())
}

#[track_caller]
fn curl_socket(folder: &Folder, method: &str, path: &str, more: &[&str]) -> (u16, String) {
    let url = format!("http://localhost{path}");
    curl(folder, &[&["--unix-socket", DEFAULT_SOCKET, "--request", method, &url], more].concat())
}

/// All that comes back, up to a hang-up.
pub fn exchange(folder: &Folder, request: &str) -> String {
    let (mut stream, mut answer) = (UnixStream::connect(folder.path(DEFAULT_SOCKET)).unwrap(), Vec::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // A server that has had enough resets the connection.
    let _ = stream.write_all(request.as_bytes());
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&answer).into()
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn needs_curl_to_change_and_read_the_data_plane() {
    let (folder, _run) = running(ROUTER);
    folder.write("new.toml", ROUTER.replace("10.1.0.0", "10.2.0.0"));
    let (status, report) = curl_socket(&folder, "PUT", "/v1/config", &["--data-binary", "@new.toml"]);
    assert_eq!((status, &parse(&report)["changes"][0]["removed"]), (200, &json!(1)));

    let change = |changes: &[&str]| {
        curl_socket(&folder, "POST", "/v1/routes", &["--data", &json!({"changes": changes}).to_string()])
    };
    assert_eq!(change(&["add 10.3.0.0/16 dev b"]), (204, String::new()));
    let (status, refusal) = change(&["add 10.4.0.0/16 dev b", "del 10.5.0.0/16"]);
    assert_eq!((status, &parse(&refusal)["line"]), (409, &json!(2)));
    let (_, routes) = curl_socket(&folder, "GET", "/v1/routes?to=10.2.0.0/15", &[]);
    let prefixes: Vec<_> = routes.lines().map(|line| parse(line)["prefix"].take()).collect();
    assert_eq!(prefixes, ["10.2.0.0/16", "10.3.0.0/16"]);
    assert!(!ask(&folder, "show routes").contains("10.4.0.0"));
}

#[test]
fn needs_curl_to_get_each_refusal_in_json() {
    let (folder, _run) = running(ROUTER);
    folder.write("large", vec![b' '; 65 << 10]);
    let typed = "Content-Type: application/json";
    for (method, path, more, wanted) in [
        ("GET", "/v2/stats", &[][..], 404),
        ("POST", "/v1/stats", &[], 405),
        ("PUT", "/v1/config?dryrun=true", &["--data-binary", "@router.toml"], 400),
        ("POST", "/v1/routes", &["--data", "{"], 400),
        ("POST", "/v1/ping", &["--data", "{}"], 415),
        ("POST", "/v1/ping", &["--data", "{}", "-H", typed], 422),
        ("POST", "/v1/ping", &["--data-binary", "@large"], 413),
        ("POST", "/v1/ping", &["--data-binary", "@large", "-H", "Transfer-Encoding: chunked"], 413),
    ] {
        let (status, body) = curl_socket(&folder, method, path, more);
        assert!(status == wanted && parse(&body)["error"].is_string(), "{method} {path}: {status} {body}");
    }
}

#[test]
fn the_manual_lists_what_the_description_does() {
    let (folder, _run) = running(ROUTER);
    let answer = exchange(&folder, "GET /v1/openapi.json HTTP/1.0\r\n\r\n");
    let text = answer.split_once("\r\n\r\n").unwrap().1;
    let description = parse(text);
    for reference in text.split("\"$ref\":\"#").skip(1) {
        assert!(description.pointer(reference.split('"').next().unwrap()).is_some(), "{reference}");
    }
    let manual = include_str!("../../../../docs/control.md");
    let paths = description["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/routes"));
    for (path, methods) in paths {
        for method in methods.as_object().unwrap().keys() {
            let request = format!("`{} {path}`", method.to_uppercase());
            assert!(manual.contains(&request), "docs/control.md lacks {request}");
        }
    }
}

#[test]
fn a_request_is_limited_in_size_and_time() {
    let (folder, _run) = running(ROUTER);
    let huge = "PUT /v1/config HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n";
    assert_has(&exchange(&folder, huge), "413 Payload Too Large");
    let endless = format!("GET /v1/stats HTTP/1.1\r\nCookie: {}", "x".repeat(100_000));
    assert_has(&exchange(&folder, &endless), "431");
    assert_has(&exchange(&folder, "\x16\x03\x01"), "400");
    assert_eq!(exchange(&folder, "GET /v1/stats HTTP/1.1\r\n"), "");
}

#[test]
fn clients_are_limited_in_number_and_do_not_hold_up_the_end() {
    let (folder, mut run) = running(ROUTER);
    let seat = |_| {
        let mut stream = UnixStream::connect(folder.path(DEFAULT_SOCKET)).unwrap();
        stream.write_all(b"POST /v1/routes HTTP/1.1\r\nContent-Length: 1\r\n\r\n").unwrap();
        stream
    };
    let mut seated: Vec<_> = (0..64).map(seat).collect();
    assert_has(&refusal(&folder, "show ports", 1), "64 clients already");
    seated.pop();
    eventually("a free seat", || {
        command(&folder, "show ports").output().unwrap().status.success().then_some(())
    });
    run.signal(rustix::process::Signal::TERM);
    assert!(run.wait().success());
}

#[test]
fn counters_answer_while_an_apply_is_under_way() {
    let folder = Folder::new();
    folder.write("router.toml", ROUTER);
    folder.write("new.toml", ROUTER.to_owned() + &port("slow", "memif:slow.sock"));
    // In this process, so that the test can be the change that takes long.
    let dataplane = Dataplane::start(config::load(&folder.path("router.toml")).unwrap().settings).unwrap();
    fs::DirBuilder::new().mode(0o700).create(folder.path(DEFAULT_SOCKET).parent().unwrap()).unwrap();
    let (handle, socket) = (dataplane.handle(), Socket::bind(&folder.path(DEFAULT_SOCKET)).unwrap());
    let _server = Server::start(Some(socket), None, &handle).unwrap();
    let control = handle.control();
    let mut apply = Process::spawn(&mut command(&folder, "apply new.toml"));

    assert!(!ask(&folder, "show ports").contains("slow"));
    assert_has(&exchange(&folder, "GET /metrics HTTP/1.0\r\n\r\n"), "penstock_port_up{port=\"a\"} 0\n");
    assert_eq!(apply.status(), None);
    drop(control);
    assert!(apply.wait().success());
}
