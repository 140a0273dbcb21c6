//! Compiles the shim around DPDK, if that feature is on.

fn main() {
    println!("cargo::rerun-if-changed=src/dpdk/shim");
    #[cfg(feature = "dpdk")]
    compile_shim();
}

#[cfg(feature = "dpdk")]
fn compile_shim() {
    let find =
        |links| pkg_config::Config::new().atleast_version("22.11").cargo_metadata(links).probe("libdpdk");
    let Ok(dpdk) = find(false) else {
        return println!(
            "cargo::error=the dpdk feature needs DPDK 22.11 or later; on Debian, install libdpdk-dev and pkgconf"
        );
    };
    let mut build = cc::Build::new();
    // DPDK's headers use these instructions, as its libraries do.
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64") {
        build.flag("-msse4.2");
    }
    build.includes(dpdk.include_paths).flags(["-include", "rte_config.h"]).define("_GNU_SOURCE", None);
    build.files(["eal", "flow", "mempool", "port"].map(|name| format!("src/dpdk/shim/{name}.c")));
    build.compile("penstock_dpdk");
    // The linker must meet the libraries after the shim.
    find(true).expect("it was found before");
}
