//! Your own stage in penstock's data plane.
//!
//! A [`Plugin`] reads its section of the configuration and makes a [`Stage`] for each worker. The stage stands at
//! a [`Point`] of the graph, and is handed each [`Batch`] that passes. The program that results has every
//! command, and `trace`, `show`, `top`, `bench` and the metrics all know of the stage.
//!
//! ```
//! # use penstock_kit as penstock;
//! use penstock::plugin::{Batch, Plugin, Point, Setup, Stage, Worker};
//! use std::error::Error;
//!
//! /// Drops the frames that are longer than its section says.
//! #[derive(Clone, serde::Deserialize)]
//! struct Limit {
//!     bytes: usize,
//! }
//!
//! impl Plugin for Limit {
//!     const NAME: &str = "limit";
//!     type Config = Self;
//!     type Stage = Self;
//!
//!     fn new(config: Self, _: &Setup) -> Result<Self, Box<dyn Error>> {
//!         if config.bytes < 60 { Err("`bytes` must be at least 60".into()) } else { Ok(config) }
//!     }
//!
//!     fn points(&self) -> &[Point] {
//!         &[Point::PortInput]
//!     }
//!
//!     fn stage(&self, _: &mut Worker) -> Result<Self, Box<dyn Error>> {
//!         Ok(self.clone())
//!     }
//! }
//!
//! impl Stage for Limit {
//!     fn process(&mut self, batch: &mut Batch) {
//!         batch.for_each(|frame| {
//!             if frame.len() > self.bytes {
//!                 frame.discard("over-limit");
//!             }
//!         });
//!     }
//! }
//! ```
//!
//! All that `main` has to do is return `penstock::Program::new().plugin::<Limit>().run()`.
//!
//! A stage cannot touch a frame that it has sent or dropped:
//!
//! ```compile_fail,E0382
//! # use penstock_kit as penstock;
//! fn process(batch: &mut penstock::plugin::Batch) {
//!     batch.for_each(|frame| {
//!         frame.send_back();
//!         frame.discard("twice");
//!     });
//! }
//! ```
//!
//! nor keep one for later:
//!
//! ```compile_fail,E0521
//! # use penstock_kit as penstock;
//! fn process(batch: &mut penstock::plugin::Batch) {
//!     let mut kept = Vec::new();
//!     batch.for_each(|frame| kept.push(frame));
//! }
//! ```

pub use penstock_dataplane::plugin::{
    Batch, Counter, Frame, Plugin, Point, PortId, PortInfo, Row, Setup, Stage, Table, View, Worker,
};
