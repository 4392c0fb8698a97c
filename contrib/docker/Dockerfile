# From the repository's root: docker build -f contrib/docker/Dockerfile -t qlens .
# The image has no Slurm commands: it reaches Slurm through slurmrestd or ssh.
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path crates/qlens --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates openssh-client tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/qlens qlens
COPY --from=build /out/bin/qlens /usr/local/bin/qlens
USER 10001
VOLUME /var/lib/qlens
EXPOSE 9466
ENTRYPOINT ["qlens"]
CMD ["serve", "--listen", "0.0.0.0:9466", "--token-file", "/run/secrets/qlens/token", "--history", "/var/lib/qlens/history.db"]
