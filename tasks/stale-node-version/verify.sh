#!/usr/bin/env bash
set -eu
test "$(tr -d '[:space:]`' < node-version.txt)" = '22.11.0'
