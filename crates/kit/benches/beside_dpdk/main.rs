//! Times the library's rings, pools and tables beside DPDK's. docs/primitives.md has the method.

mod suite;

use std::process::ExitCode;

fn main() -> ExitCode {
    let (flags, words): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // Only `cargo bench` passes this flag, and only it builds code that is worth timing.
    match suite::run(flags.iter().any(|flag| flag == "--bench"), &words) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
