//! The `penstock` program.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    penstock::Program::new().run()
}
