# The image that `penstock kube manifests` and `penstock bench --kube` run:
#
#   podman build --tag penstock:0.1.0 .
#
# --build-arg DPDK=no leaves out DPDK's drivers, and halves the time that it takes.

FROM docker.io/library/rust:1.95-bookworm AS build
ARG DPDK=yes
RUN if [ "$DPDK" = yes ]; then \
        apt-get update && apt-get install -y --no-install-recommends libdpdk-dev pkgconf; \
    fi
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
# The CNI plugin runs on the node, whatever libraries that has, so it is linked statically.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --bin penstock --target "$target" \
    && install -Ds "target/$target/release/penstock" /out/libexec/penstock-cni
RUN if [ "$DPDK" = yes ]; then \
        cargo build --release --locked --bin penstock --features penstock/dpdk \
        && install -Ds target/release/penstock /out/bin/penstock; \
    else \
        mkdir /out/bin && ln /out/libexec/penstock-cni /out/bin/penstock; \
    fi

FROM docker.io/library/debian:bookworm-slim
ARG DPDK=yes
RUN if [ "$DPDK" = yes ]; then \
        apt-get update && apt-get install -y --no-install-recommends librte-meta-net librte-meta-mempool \
        && rm -rf /var/lib/apt/lists/*; \
    fi
COPY --from=build /out/ /usr/local/
ENTRYPOINT ["/usr/local/bin/penstock"]
