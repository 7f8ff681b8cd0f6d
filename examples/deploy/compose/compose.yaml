# Envoy, two replicas of cupo, memcached and a stand-in for your API.
# docs/deploy.md has the commands that start it.
name: cupo

x-cupo: &cupo
  build:
    context: ../../..
    dockerfile: examples/deploy/Dockerfile
  # The keys file is readable by its owner alone.
  user: &owner ${RUN_AS:?set it to the UID:GID that owns ./config}
  working_dir: /etc/cupo
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  envoy:
    image: envoyproxy/envoy:v1.40-latest
    user: *owner
    working_dir: /etc/envoy
    # The envoy.yaml that `cupo init` wrote, with this file's names for its addresses.
    entrypoint:
      - sh
      - -ec
      - |
        config=$$(sed -e 's/127.0.0.1, port_value: 10000/0.0.0.0, port_value: 10000/' \
                      -e 's/127.0.0.1, port_value: 9191/cupo, port_value: 9191/' \
                      -e 's/127.0.0.1, port_value: 8080/api, port_value: 8080/' envoy.yaml)
        exec envoy --disable-hot-restart --config-yaml "$$config"
    volumes:
      - {type: bind, source: ./config/envoy.yaml, target: /etc/envoy/envoy.yaml, read_only: true, bind: {create_host_path: false}}
    ports: ["127.0.0.1:10000:10000"]
    cap_drop: [ALL]
    networks: [api, checks]
    depends_on: [cupo, api]
    restart: unless-stopped

  cupo:
    <<: *cupo
    command:
      - serve
      - --listen=:9191
      - --memcached=memcached:11211
      - --config=cupo.yaml
      - --keys=keys.yaml
    # The folder, not its files: a mounted file stays the old one when it is
    # replaced, so a revoked key would go on working.
    volumes:
      - {type: bind, source: ./config, target: /etc/cupo, read_only: true, bind: {create_host_path: false}}
    deploy: {replicas: 2}
    stop_grace_period: 30s  # to drain, and to hand the counts over
    networks: [checks, counts]
    depends_on: [memcached]
    restart: unless-stopped

  # For the commands that edit files: docker compose run --rm cli init
  cli:
    <<: *cupo
    profiles: [cli]
    volumes:
      - {type: bind, source: ./config, target: /etc/cupo, bind: {create_host_path: false}}
    network_mode: none

  memcached:
    image: memcached:1.6-alpine
    command: [memcached, --memory-limit=64]
    read_only: true
    cap_drop: [ALL]
    networks: [counts]
    restart: unless-stopped

  # Answers with the request's headers. Put your API here, and publish no port of it.
  api:
    image: traefik/whoami:v1.11
    command: [--port=8080]
    networks: [api]
    restart: unless-stopped

networks:
  api:
  checks:
  # Whoever reaches memcached can change the counts.
  counts: {internal: true}
