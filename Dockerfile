# The two images are arguments, so that a mirror or a local image can stand in for them.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM ${BASE_IMAGE}
COPY --from=build /source/target/release/skystream /usr/local/bin/
# A new volume takes its owner from the image.
RUN mkdir /recording /state \
 && skystream generate --dist anti --dims 5 --rows 60000 --rate 100 --to tweets > /recording/tweets.jsonl \
 && chown 10001:10001 /state
COPY jobs/cluster.toml jobs/cluster.hosts jobs/feeds.toml /recording/
USER 10001:10001
ENTRYPOINT ["skystream"]
