//! Benchmark workloads and the devices under test.
