# From the top of a clone:
#   docker build -f examples/deploy/Dockerfile -t cupo .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o cupo ./cmd/cupo

# No shell and no C library, but the CA certificates that TLS needs.
FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /src/cupo /usr/local/bin/cupo
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 9191 9192
ENTRYPOINT ["cupo"]
