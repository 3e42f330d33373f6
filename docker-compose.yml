# A job on generated tweets, and an application that adds a user to it and prints their feed.
# The live page is at http://127.0.0.1:8080/. Log in with any name, and the token as the password.
# For three processes of one job, see docker-compose.cluster.yml.
x-service: &service
  restart: on-failure
  read_only: true
  cap_drop: [ALL]
  environment:
    # The default is public, and so fit only for a trial. For real use: export SKYSTREAM_TOKEN=$(openssl rand -hex 32)
    SKYSTREAM_TOKEN: ${SKYSTREAM_TOKEN:-example-only}

services:
  job:
    <<: *service
    build:
      context: .
      args:
        BUILD_IMAGE: ${BUILD_IMAGE:-rust:1.95-bookworm}
        BASE_IMAGE: ${BASE_IMAGE:-debian:bookworm-slim}
    entrypoint: [bash, -c]
    command:
      - >-
        exec skystream run /recording/feeds.toml
        < <(skystream generate --dist anti --dims 5 --rows 1000000000 --rate 100 --to tweets)
    ports: ["127.0.0.1:${PAGE_PORT:-8080}:8080"]
    volumes: ["state:/state"]
    healthcheck:
      # The image has no curl.
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/8080 && printf 'GET /health HTTP/1.0\r\n\r\n' >&3
          && read -r _ status _ <&3 && [ "$$status" = 200 ]
      interval: 2s
      timeout: 2s
      retries: 15
  application:
    <<: *service
    image: ${PYTHON_IMAGE:-python:3.13-slim}
    init: true
    user: "10001:10001"
    volumes: ["./examples/feed.py:/feed.py:ro"]
    command: [python3, /feed.py, ann, "likes max, followers min", --url, "http://job:8080"]
    depends_on:
      job:
        condition: service_healthy

volumes:
  state:
