# From the top of the repository: docker build -f deploy/Dockerfile -t printherd .
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /printherd ./cmd/printherd

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl ffmpeg prusa-slicer tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 3977 --user-group --no-create-home --home-dir /tmp printherd \
    && install -d -o printherd -g printherd -m 700 /data
COPY --from=build /printherd /usr/local/bin/printherd
USER 3977:3977
WORKDIR /etc/printherd
ENV PRINTHERD_DATA=/data PRINTHERD_LISTEN=0.0.0.0:3977 HOME=/tmp
VOLUME /data
EXPOSE 3977
HEALTHCHECK --interval=10s --start-period=60s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:3977/healthz"]
ENTRYPOINT ["tini", "--", "printherd"]
CMD ["serve"]
