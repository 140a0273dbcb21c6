//! DPDK's log, which is often the only place where it says why something failed.

use std::{cell::RefCell, ffi::c_void};

/// The first lines give the cause, and the rest its consequences.
const MOST_QUOTED: usize = 3;

thread_local! {
    static HEARD: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// # Safety
/// `text` has `len` bytes.
pub unsafe extern "C" fn write(_: *mut c_void, text: *const u8, len: usize) -> isize {
    // SAFETY: the caller says so.
    let text = String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(text, len) });
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    // A thread that is ending has nowhere to log.
    let _ = HEARD.try_with(|heard| match &mut *heard.borrow_mut() {
        Some(heard) => heard.extend(lines.map(Into::into)),
        None => lines.for_each(|line| tracing::warn!("DPDK: {line}")),
    });
    len as isize
}

/// Runs `work`, and adds what DPDK logs meanwhile to its error. Drivers that succeed complain of
/// much that does not matter, so then it is left out.
pub fn quoting<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    let outer = HEARD.replace(Some(Vec::new()));
    let outcome = work();
    let heard = HEARD.replace(outer).unwrap_or_default();
    outcome.map_err(|error| {
        heard.iter().take(MOST_QUOTED).fold(error, |all, line| format!("{all}\n  DPDK: {line}"))
    })
}

pub fn quietly(work: impl FnOnce()) {
    let _ = quoting(|| {
        work();
        Ok(())
    });
}
