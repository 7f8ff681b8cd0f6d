# From the top of a clone:
#   docker build -f examples/deploy/Dockerfile -t cupo .
# or, for Envoy with cupo inside it:
#   docker build -f examples/deploy/Dockerfile --target envoy -t envoy-cupo .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o cupo ./cmd/cupo

# The module links C, so it is built on the target's own platform, against a C library that is not too new for Envoy's.
FROM golang:1.26-bookworm AS module
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN go build -trimpath -buildmode=c-shared -ldflags "-s -w -X main.version=$VERSION" -o libcupo.so ./cmd/module

FROM envoyproxy/envoy:v1.40-latest AS envoy
COPY --from=module /src/libcupo.so /usr/local/lib/libcupo.so
COPY --from=build /src/cupo /usr/local/bin/cupo
ENV ENVOY_DYNAMIC_MODULES_SEARCH_PATH=/usr/local/lib
# Envoy reads envoy.yaml here, and the module's flags name their files from here.
WORKDIR /etc/envoy

# No shell and no C library, but the CA certificates that TLS needs.
FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /src/cupo /usr/local/bin/cupo
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 9191 9192
ENTRYPOINT ["cupo"]
