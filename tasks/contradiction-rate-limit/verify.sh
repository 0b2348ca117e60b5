#!/usr/bin/env bash
set -eu
test "$(tr -d '[:space:]`' < limit.txt)" = '340'
