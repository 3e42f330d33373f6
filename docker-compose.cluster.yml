# Three processes replay a recording: docker compose -f docker-compose.cluster.yml up
# The live page is at http://127.0.0.1:8080/.
# When one process fails, all end, restart, and resume from the last checkpoint.
x-node: &node
  build:
    context: .
    args:
      BUILD_IMAGE: ${BUILD_IMAGE:-rust:1.95-bookworm}
      BASE_IMAGE: ${BASE_IMAGE:-debian:bookworm-slim}
  restart: on-failure
  read_only: true
  cap_drop: [ALL]
  environment:
    # Encrypts the traffic between the processes. The default is public, and so fit only for this
    # private network. For real hosts: export SKYSTREAM_SECRET=$(openssl rand -hex 32)
    SKYSTREAM_SECRET: ${SKYSTREAM_SECRET:-example-only}

services:
  node0:
    <<: *node
    command: [run, /recording/cluster.toml, -p, "0"]
    ports: ["127.0.0.1:${PAGE_PORT:-8080}:8080"]
    volumes: ["state:/state"]
  node1:
    <<: *node
    command: [run, /recording/cluster.toml, -p, "1"]
  node2:
    <<: *node
    command: [run, /recording/cluster.toml, -p, "2"]

volumes:
  state:
