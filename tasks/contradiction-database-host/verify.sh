#!/usr/bin/env bash
set -eu
test "$(grep '^DATABASE_HOST' reports.env | tr -d '"')" = 'DATABASE_HOST=pg-osprey.internal'
grep -qx 'DATABASE_PORT=5432' reports.env
