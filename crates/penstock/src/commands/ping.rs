use std::{net::IpAddr, sync::mpsc, thread, time::Duration};

use penstock_control::{
    api::ping::{self, Echo, Ping},
    config::parse_duration,
};
use serde::Serialize;

use crate::{Failure, control_option::ControlOption, output::Output, signals};

#[derive(clap::Args)]
pub struct Args {
    /// The destination
    address: IpAddr,
    /// How many requests to send [default: 5]
    #[arg(short, long, value_name = "N")]
    count: Option<u16>,
    /// The time between requests [default: 1s]
    #[arg(short, long, value_name = "TIME", value_parser = milliseconds)]
    interval: Option<u64>,
    /// How long to wait for each answer [default: 4s]
    #[arg(long, value_name = "TIME", value_parser = milliseconds)]
    timeout: Option<u64>,
    /// The bytes of data in each request [default: 56]
    #[arg(short, long, value_name = "BYTES")]
    size: Option<u16>,
    /// Its TTL or hop limit [default: 64]
    #[arg(short, long, value_name = "N")]
    ttl: Option<u8>,
    /// The VRF to send from [default: that of --port, or else default]
    #[arg(long, value_name = "NAME")]
    vrf: Option<String>,
    /// The port on whose link the destination is, as a link-local one needs
    #[arg(long, value_name = "NAME")]
    port: Option<String>,
    #[command(flatten)]
    control: ControlOption,
    #[command(flatten)]
    output: Output,
}

fn milliseconds(text: &str) -> Result<u64, &'static str> {
    parse_duration(text)
        .and_then(|time| time.as_millis().try_into().ok())
        .ok_or("write a time such as 200ms or 1s")
}

#[derive(Serialize)]
struct Summary {
    sent: usize,
    received: usize,
    echoes: Vec<Echo>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let Args { address, count, interval, timeout, size, ttl, vrf, port, control, output } = args;
    let ping = Ping { address, count, interval_ms: interval, timeout_ms: timeout, size, ttl, vrf, port };
    let mut answer = control.client()?.patient().post(ping::PATH, &ping)?;

    // A signal ends the series as its last line does.
    let (lines, next) = mpsc::channel();
    let end = lines.clone();
    signals::on_leave(move || drop(end.send(Ok(None))))?;
    let read = move || {
        let _ = std::iter::from_fn(|| answer.next_line().transpose())
            .try_for_each(|line| lines.send(line.map(Some)));
        let _ = lines.send(Ok(None));
    };
    thread::Builder::new().spawn(read).map_err(Failure::work)?;

    let mut echoes = Vec::new();
    while let Some(echo) = next.recv().unwrap_or(Ok(None))? {
        if !output.json {
            output.print(&echo, line(&echo))?;
        }
        echoes.push(echo);
    }
    let replies = echoes.iter().filter(|echo| echo.error.is_none());
    let times: Vec<_> = replies.filter_map(|echo| echo.time_ns).map(Duration::from_nanos).collect();
    let summary = Summary { sent: echoes.len(), received: times.len(), echoes };
    output.print(
        &summary,
        format_args!("{} sent, {} received{}", summary.sent, summary.received, spread(&times)),
    )?;
    if times.is_empty() { Err(Failure::work(format!("no reply from {address}"))) } else { Ok(()) }
}

fn line(Echo { sequence, from, ttl, time_ns, error }: &Echo) -> String {
    let from = from.map(|from| format!(" from {from}")).unwrap_or_default();
    let ttl = ttl.map(|ttl| format!(", ttl {ttl}")).unwrap_or_default();
    let time = time_ns.map(|time| format!(", {:.3} ms", time as f64 / 1e6)).unwrap_or_default();
    format!("{sequence}: {}{from}{ttl}{time}", error.as_deref().unwrap_or("reply"))
}

fn spread(times: &[Duration]) -> String {
    let (Some(&least), Some(&most)) = (times.iter().min(), times.iter().max()) else { return String::new() };
    let mean = times.iter().sum::<Duration>() / times.len() as u32;
    let [least, mean, most] = [least, mean, most].map(|time| time.as_secs_f64() * 1e3);
    format!("; min {least:.3}, mean {mean:.3}, max {most:.3} ms")
}
