//! MLRsearch against the published library, on simulated devices and on hostile ones.

mod classification;
mod devices;
mod edges;
mod quality;
