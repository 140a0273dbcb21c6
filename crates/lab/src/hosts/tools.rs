//! iperf3, and wrk with nginx: how each is started, and what it says.

use std::{
    fs,
    process::Command,
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use penstock_results::Unit;
use serde_json::Value;

use super::{Hosts, ticks};
use crate::{
    Bench,
    devices::{Helper, need, shell},
    site::Site,
    workloads::conversations::side,
};

/// Ethernet, its FCS, IPv4 and UDP.
const UDP_OVERHEAD: usize = 46;
/// The same with TCP, before its options.
const TCP_OVERHEAD: usize = 58;
/// Linux takes no smaller.
const LEAST_MSS: usize = 88;
/// Hosts whose CPU was idle for less of the time may have been the limit themselves.
const LEAST_IDLE: f64 = 0.1;
/// Has wrk end with its counts as JSON.
const WRK_SCRIPT: &str = r#"done = function(it)
  local e = it.errors
  io.write(string.format('{"done":%d,"microseconds":%d,"failed":%d,"refused":%d}\n',
    it.requests, it.duration, e.connect + e.read + e.write + e.timeout, e.status))
end"#;

/// What the hosts do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Tool {
    TcpGoodput,
    UdpGoodput,
    Connections,
    Requests,
}

/// One trial's settings.
#[derive(Clone, Copy)]
pub(crate) struct Task {
    pub tool: Tool,
    /// Streams, or connections at once.
    pub parallel: u32,
    /// Of a frame, or for HTTP of a response's body.
    pub size: usize,
    pub seconds: u64,
    /// The client's, and the server's.
    pub cpus: [usize; 2],
}

/// What came of it, in bytes or requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Score {
    pub asked: u64,
    pub done: u64,
    pub seconds: f64,
    /// Whether a host was so busy that it may have been the limit.
    pub were_hosts_busy: bool,
}

impl Tool {
    pub(crate) fn is_http(self) -> bool {
        matches!(self, Self::Connections | Self::Requests)
    }

    /// Why its frames cannot be of `size`.
    pub(crate) fn refusal(self, size: usize) -> Option<String> {
        let least = TCP_OVERHEAD + LEAST_MSS;
        (self == Self::TcpGoodput && size < least)
            .then(|| format!("Linux's TCP fills frames of {least} B or more"))
    }

    /// The unit of its rates, and what one byte or request counts in that.
    pub(crate) fn unit(self) -> (Unit, f64) {
        match self {
            Self::TcpGoodput | Self::UdpGoodput => (Unit::Gbps, 8e-9),
            Self::Connections => (Unit::Connections, 1.0),
            Self::Requests => (Unit::Requests, 1.0),
        }
    }

    /// The program that it needs and this machine lacks.
    pub(crate) fn obstacle(self) -> Option<String> {
        let needs = if self.is_http() {
            &[("nginx", "nginx-light"), ("wrk", "wrk")][..]
        } else {
            &[("iperf3", "iperf3")]
        };
        needs.iter().find_map(|(program, package)| need(program, package).err())
    }

    /// From the last JSON document in what the client `printed`.
    fn read(self, printed: &str) -> Option<(u64, u64, f64)> {
        let said: Value = printed.get(printed.find('{')?..=printed.rfind('}')?)?.parse().ok()?;
        if self.is_http() {
            let [answered, failed, refused] = ["done", "failed", "refused"].map(|key| said[key].as_u64());
            let seconds = said["microseconds"].as_f64()? / 1e6;
            return Some((answered? + failed?, answered?.checked_sub(refused?)?, seconds));
        }
        let (sent, received) = (&said["end"]["sum_sent"], &said["end"]["sum_received"]);
        let done = received["bytes"].as_u64()?;
        // What TCP had sent and not yet delivered is no loss.
        let asked = if self == Self::UdpGoodput { sent["bytes"].as_u64()?.max(done) } else { done };
        Some((asked, done, received["seconds"].as_f64()?))
    }
}

impl Task {
    /// The client's command line, and the server's. Both run in their sites.
    pub fn commands(&self) -> [String; 2] {
        let (Self { tool, parallel, seconds, .. }, server) = (self, side(1).ip);
        let iperf3 =
            format!("iperf3 --client {server} --json --interval 0 --time {seconds} --parallel {parallel}");
        let wrk = format!("wrk --threads 1 --connections {parallel} --duration {seconds}s --script done.lua");
        let client = match tool {
            Tool::TcpGoodput => format!("{iperf3} --congestion cubic --set-mss {}", self.size - TCP_OVERHEAD),
            Tool::UdpGoodput => format!("{iperf3} --udp --bitrate 0 --length {}", self.size - UDP_OVERHEAD),
            Tool::Connections => format!("{wrk} --header 'Connection: close' http://{server}/body"),
            Tool::Requests => format!("{wrk} http://{server}/body"),
        };
        let nginx = "nginx -e stderr -p . -c nginx.conf";
        [
            client,
            if tool.is_http() {
                nginx.into()
            } else {
                format!("iperf3 --server --bind {server} --forceflush")
            },
        ]
    }

    fn nginx_settings(&self) -> String {
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|use_| format!("{use_}_temp_path tmp; "));
        format!(
            "daemon off; master_process off; pid pid; error_log stderr;\nevents {{ worker_connections {}; }}\n\
             http {{ access_log off; keepalive_requests 1000000000; open_file_cache max=1; {}\n\
             server {{ listen 80 backlog=65535; root .; }} }}",
            2 * self.parallel + 64,
            folders.concat()
        )
    }

    fn command(&self, end: usize, site: &Site) -> Command {
        // A file that is missing makes the program fail, and say so.
        let _ = fs::write(site.path("body"), vec![b'.'; self.size]);
        let _ = site.write("nginx.conf", [self.nginx_settings()]).and(site.write("done.lua", [WRK_SCRIPT]));
        let (cpu, line) = (self.cpus[end], &self.commands()[end]);
        let mut command =
            shell(&format!("ulimit -n $(ulimit -Hn) || :\nexec taskset --cpu-list {cpu} {line}"));
        command.current_dir(site.root());
        command
    }

    /// Runs it between `hosts`, with a server of its own.
    pub fn run(&self, Hosts(hosts): &Hosts, bench: &Bench) -> Result<Score, String> {
        let names = if self.tool.is_http() { ["wrk", "nginx"] } else { ["iperf3"; 2] };
        let start = |end: usize| {
            let started = hosts[end].enter(|| Helper::start(names[end], |site| self.command(end, site)));
            started.map_err(|error| format!("cannot enter a host's namespace: {error}"))?
        };
        let server = start(1)?;
        let is_listening = || {
            let sockets = hosts[1].enter(|| fs::read_to_string("/proc/thread-self/net/tcp"));
            sockets.and_then(|it| it).is_ok_and(|all| all.lines().any(|line| line.contains(" 0A ")))
        };
        server.wait_to("listen", bench, is_listening)?;
        let (client, begun, before) = (start(0)?, Instant::now(), self.cpus.map(ticks));
        while client.end().is_none() {
            if bench.stop.load(Relaxed) {
                return Err("interrupted".into());
            } else if begun.elapsed() > Duration::from_secs(self.seconds) + 3 * bench.patience {
                return Err(format!(
                    "{} did not end in time, so the data plane may not be forwarding",
                    names[0]
                ));
            }
            thread::sleep(Duration::from_millis(10));
        }
        let idle = |(before, &cpu): (Option<[u64; 2]>, &usize)| {
            let ([idle, all], [idle_now, all_now]) = (before?, ticks(cpu)?);
            Some(idle_now.saturating_sub(idle) as f64 / all_now.saturating_sub(all).max(1) as f64)
        };
        let were_hosts_busy =
            before.into_iter().zip(&self.cpus).any(|end| idle(end).is_none_or(|it| it < LEAST_IDLE));
        server.check()?;
        let printed = client.all_printed();
        let (asked, done, seconds) =
            self.tool.read(&printed).filter(|&(_, done, seconds)| done > 0 && seconds > 0.0).ok_or_else(
                || {
                    let complaint =
                        printed.lines().rfind(|line| line.contains("error") || line.contains("unable"));
                    format!(
                        "{} got nothing through: {}",
                        names[0],
                        complaint.unwrap_or("it gave no reason").trim()
                    )
                },
            )?;
        Ok(Score { asked, done, seconds, were_hosts_busy })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_arrived_counts() {
        let iperf3 = r#"{"end": {"sum_sent": {"bytes": 900}, "sum_received": {"bytes": 600, "seconds": 2}}}"#;
        assert_eq!(Tool::UdpGoodput.read(iperf3), Some((900, 600, 2.0)));
        assert_eq!(Tool::TcpGoodput.read(iperf3), Some((600, 600, 2.0)));
        let wrk = "Running\n{\"done\":10,\"microseconds\":500000,\"failed\":2,\"refused\":3}\n";
        assert_eq!(Tool::Requests.read(wrk), Some((12, 7, 0.5)));
        assert_eq!(Tool::TcpGoodput.read(r#"{"end": {}, "error": "unable to connect"}"#), None);
    }
}
