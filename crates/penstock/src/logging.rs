//! Logs: a terse line for each event, on standard error.

use std::{
    fmt,
    io::{self, IsTerminal},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    filter::dynamic_filter_fn,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

static PORTS_ARE_MUTED: AtomicBool = AtomicBool::new(false);

/// Sends this process's `tracing` events to standard error.
pub fn start() {
    let is_coloured =
        io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(is_coloured)
        // It would report a closed standard error on standard error, and panic.
        .log_internal_errors(false)
        .event_format(Terse)
        .finish()
        .with(dynamic_filter_fn(|event, _| {
            // Kubernetes's client logs errors that it also returns, and that may yet pass.
            let is_muted = PORTS_ARE_MUTED.load(Relaxed) && event.target().starts_with("penstock_ports");
            !is_muted && !event.target().starts_with("kube_client")
        }))
        .init();
}

/// Leaves out what this process's ports say. They have threads of their own, so no scope can.
pub fn mute_ports() {
    PORTS_ARE_MUTED.store(true, Relaxed);
}

/// The message alone, after `warning:` or `error:` if it is one. A service manager adds the time.
struct Terse;

impl<S, N> FormatEvent<S, N> for Terse
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<S, N>, mut out: Writer, event: &Event) -> fmt::Result {
        let label = match (*event.metadata().level(), out.has_ansi_escapes()) {
            (Level::ERROR, true) => "\x1b[1;31merror:\x1b[0m ",
            (Level::ERROR, false) => "error: ",
            (Level::WARN, true) => "\x1b[1;33mwarning:\x1b[0m ",
            (Level::WARN, false) => "warning: ",
            _ => "",
        };
        out.write_str(label)?;
        context.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}
