//! Configuration files and the control socket.

#![forbid(unsafe_code)]

pub mod client;
pub mod config;
mod http;
pub mod server;
pub mod socket;
