# The image that `penstock kube manifests` and `penstock bench --kube` run:
#
#   podman build --tag penstock:0.1.0 .
#
# --build-arg DPDK=no leaves out DPDK's drivers, and so the second of its two builds.

FROM docker.io/library/rust:1.95-bookworm AS build
ARG DPDK=yes
RUN if [ "$DPDK" = yes ]; then \
        apt-get update && apt-get install -y --no-install-recommends libdpdk-dev pkgconf; \
    fi
WORKDIR /source
COPY . .
# The CNI plugin runs on the node, whatever libraries that has, so it is linked statically.
RUN static=$(scripts/package static) \
    && install -D "$static" /out/libexec/penstock-cni \
    && install -Dm644 "$static.third-party.txt" /out/share/doc/penstock/third-party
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
