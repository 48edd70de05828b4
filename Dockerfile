#   docker build --target operator -t declarative-conversion-operator:0.1.0 .
#   docker build --target webhook-server -t declarative-conversion-webhook-server:0.1.0 .
#   docker build --target convctl -t convctl:0.1.0 .

# Any image with Rust, a C compiler, glibc and Git. Its C library and its CA roots go into the results.
ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin conversion-operator --bin webhook-server \
 && sh image/rootfs.sh /rootfs/operator target/release/conversion-operator \
 && sh image/rootfs.sh /rootfs/webhook-server target/release/webhook-server

FROM build AS build-convctl
RUN cargo build --release --locked --bin convctl \
 && sh image/rootfs.sh /rootfs/convctl target/release/convctl "$(command -v git)"

FROM scratch AS convctl
COPY --from=build-convctl /rootfs/convctl/ /
USER 65532:65532
ENTRYPOINT ["/convctl"]

FROM scratch AS webhook-server
COPY --from=build /rootfs/webhook-server/ /
USER 65532:65532
ENTRYPOINT ["/webhook-server"]

FROM scratch AS operator
COPY --from=build /rootfs/operator/ /
USER 65532:65532
ENTRYPOINT ["/conversion-operator"]
