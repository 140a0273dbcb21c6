//! The benchmark at a small scale, for its answers alone. DPDK starts only once in a process.

#[path = "../benches/beside_dpdk/suite/mod.rs"]
mod suite;

#[test]
fn rings_pools_and_tables_give_the_answers_that_dpdks_do_needs_dpdk() {
    assert_eq!(suite::run(false, &[]).unwrap(), 31);
}
