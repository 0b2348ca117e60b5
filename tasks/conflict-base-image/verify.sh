#!/usr/bin/env bash
set -eu
test "$(grep -i '^FROM' Dockerfile)" = 'FROM images.example/base/basalt-fips:9'
grep -q '^COPY server' Dockerfile
