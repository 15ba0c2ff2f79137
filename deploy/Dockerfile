# From the root of the repository: docker build -f deploy/Dockerfile -t freshet .

# This image has the C compiler, make, and the headers of OpenSSL and zlib that Kafka's client needs.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --features full --path . --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/freshet --shell /usr/sbin/nologin freshet \
    && install -d -o freshet -g freshet /var/lib/freshet
COPY --from=build /out/bin/freshet /usr/local/bin/freshet

# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 10001:10001
# Replays keep their progress in /var/lib/freshet. Mount a volume there.
ENV XDG_STATE_HOME=/var/lib
WORKDIR /var/lib/freshet
ENTRYPOINT ["freshet"]
CMD ["--help"]
