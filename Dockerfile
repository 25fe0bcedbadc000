# The Fresnel server. It calls back to the workers in a pipeline's own process, so give it
# the host's network. It runs as a user of its own, so tell it to admit yours:
#
#   docker build --tag fresnel .
#   docker run --rm --network host --volume fresnel:/var/lib/fresnel fresnel --allow_user "$(id -u)"
#
# docs/install.md has more.

ARG NODE_IMAGE=node:24-trixie-slim
ARG RUST_IMAGE=rust:1.95-slim-trixie
ARG RUNTIME_IMAGE=debian:trixie-slim

FROM ${NODE_IMAGE} AS node

# Rust's image has the C compiler for SQLite and mimalloc. Node builds the dashboard.
FROM ${RUST_IMAGE} AS build
COPY --from=node /usr/local /opt/node
ENV PATH=/opt/node/bin:$PATH
WORKDIR /source
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=true cargo build --release --locked && mkdir /state

FROM ${RUNTIME_IMAGE}
COPY --from=build /source/target/release/fresnel /usr/local/bin/fresnel
COPY --from=build /source/LICENSE /usr/share/doc/fresnel/LICENSE
COPY --from=build --chown=10001:10001 /state /var/lib/fresnel
# Makes the volume the default --state_dir, whatever the arguments are.
ENV XDG_DATA_HOME=/var/lib
VOLUME /var/lib/fresnel
USER 10001:10001
EXPOSE 8073 8074
ENTRYPOINT ["/usr/local/bin/fresnel"]
