//! `run --listen`, and who is let in there.

use std::process::Command;

use crate::{
    ROUTER, ask, assert_has, command,
    common::process::{Folder, Process},
    finish,
    http::curl,
    refusal, start, until_ready,
};

const TOKEN: &str = "a-token-of-fit-length";
const SECURE: &str = "--token-file token --tls-cert cert.pem --tls-key key.pem";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("router.toml", ROUTER);
    folder.write("token", format!("{TOKEN}\n"));
    folder.write("wrong", format!("{TOKEN}!"));
    folder
}

fn url_of(run: &Process) -> String {
    run.log().split_once("listening on ").unwrap().1.lines().next().unwrap().into()
}

/// As docs/control.md does.
fn make_certificate(folder: &Folder, address: &str) {
    let line = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=penstock -keyout key.pem \
         -out cert.pem -addext subjectAltName=IP:{address} -addext basicConstraints=CA:FALSE"
    );
    let mut openssl = Command::new("openssl");
    openssl.args(line.split(' ')).current_dir(folder.root());
    finish(openssl, 0);
}

#[test]
fn needs_curl_to_see_that_no_token_gives_only_counters() {
    let folder = folder();
    let run = start(&folder, "run router.toml --listen 0");
    let url = url_of(&run);
    assert!(url.starts_with("http://127.0.0.1:"));
    assert_has(&ask(&folder, &format!("show ports --control {url}")), "down");
    let metrics = format!("{url}/metrics");
    assert_eq!(curl(&folder, &[&metrics]).0, 200);
    for header in ["Host: rebound.example", "Host: localhost.example:80", "Origin: http://localhost"] {
        assert_eq!(curl(&folder, &[&metrics, "-H", header]).0, 403, "{header}");
    }

    let description: serde_json::Value =
        serde_json::from_str(&curl(&folder, &[&format!("{url}/v1/openapi.json")]).1).unwrap();
    for (path, methods) in description["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let is_open = method == "get" && ["/metrics", "/v1/stats", "/v1/openapi.json"].contains(&&**path);
            let (status, _) = curl(&folder, &["-X", &method.to_uppercase(), &format!("{url}{path}")]);
            assert_eq!(status, if is_open { 200 } else { 403 }, "{method} {path}");
        }
    }
    assert_has(&refusal(&folder, &format!("apply router.toml --control {url}"), 1), "serves only counters");
}

#[test]
fn a_token_opens_everything_and_is_needed_for_everything() {
    let folder = folder();
    let run =
        until_ready(command(&folder, "run router.toml --listen 127.0.0.1:0").env("PENSTOCK_TOKEN", TOKEN));
    let url = url_of(&run);
    for options in ["", " --token-file wrong"] {
        let log = refusal(&folder, &format!("show ports --control {url}{options}"), 1);
        assert_has(&log, "the token is missing or wrong");
    }
    assert_eq!(
        ask(&folder, &format!("apply router.toml --control {url} --token-file token")),
        "No change.\n"
    );
    assert!(!run.log().contains(TOKEN));
}

#[test]
fn needs_curl_needs_openssl_to_speak_tls() {
    let folder = folder();
    make_certificate(&folder, "127.0.0.1");
    let run = start(&folder, &format!("run router.toml --listen 0 {SECURE}"));
    let url = url_of(&run);
    let (metrics, bearer) = (format!("{url}/metrics"), format!("Authorization: Bearer {TOKEN}"));
    assert_eq!(curl(&folder, &[&metrics, "--cacert", "cert.pem", "-H", &bearer]).0, 200);
    assert_eq!(curl(&folder, &[&metrics, "--cacert", "cert.pem"]).0, 401);

    let show = |status| {
        let mut show = command(&folder, &format!("show routes --control {url} --token-file token"));
        show.env("SSL_CERT_FILE", "cert.pem");
        finish(show, status)
    };
    assert_has(&show(0).stdout(), "10.1.0.0/16");
    make_certificate(&folder, "127.0.0.1");
    assert_has(&show(1).log(), "invalid peer certificate");
}

#[test]
fn needs_namespaces_needs_openssl_to_listen_beyond_loopback() {
    let folder = folder();
    make_certificate(&folder, "192.0.2.1");
    let isolated = |script: &str| {
        let script = format!("ip link set lo up && ip address add 192.0.2.1/32 dev lo && {script}");
        let mut shell = Command::new("unshare");
        shell.args(["-Urn", "sh", "-c", &script, env!("CARGO_BIN_EXE_penstock")]);
        shell.current_dir(folder.root()).env("SSL_CERT_FILE", "cert.pem").env_remove("PENSTOCK_TOKEN");
        shell
    };
    let run = "exec \"$0\" run router.toml --control c.ctl --listen";
    for unsafe_way in [
        "0.0.0.0:9300",
        "[::]:9300 --token-file token",
        "192.0.2.1:9300 --tls-cert cert.pem --tls-key key.pem",
    ] {
        assert_has(
            &finish(isolated(&format!("set -f; {run} {unsafe_way}")), 2).log(),
            "needs a token and TLS",
        );
    }

    let running = until_ready(&mut isolated(&format!("{run} 192.0.2.1:9300 {SECURE}")));
    let mut show = Command::new("nsenter");
    show.args([
        "--user",
        "--net",
        "--preserve-credentials",
        "-t",
        &running.id().to_string(),
        env!("CARGO_BIN_EXE_penstock"),
    ]);
    show.args("show routes --control https://192.0.2.1:9300 --token-file token".split(' '));
    show.current_dir(folder.root()).env("SSL_CERT_FILE", "cert.pem");
    assert_has(&finish(show, 0).stdout(), "10.1.0.0/16");
}

#[test]
fn a_listener_that_cannot_be_made_is_named_before_a_device_opens() {
    let folder = folder();
    folder.write("short", "secret");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (options, status, wanted) in [
        ("0 --token-file short", 2, "the token in short is not one word of 16"),
        ("0 --token-file none", 2, "cannot read the token in none"),
        ("0 --tls-cert token --tls-key token", 2, "cannot use token as the TLS certificate"),
        ("0 --control http://127.0.0.1:0", 2, "give --control a path"),
        (&taken.local_addr().unwrap().to_string(), 1, "Address already in use"),
    ] {
        let log = refusal(&folder, &format!("run router.toml --listen {options}"), status);
        assert_has(&log, wanted);
        assert!(!log.contains("secret") && !log.contains(TOKEN) && !log.contains("workers on"), "{log}");
    }
}
