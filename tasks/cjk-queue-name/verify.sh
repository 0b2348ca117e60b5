#!/usr/bin/env bash
set -eu
test "$(tr -d '[:space:]`' < queue.txt)" = 'tuikuan-lanhe-06'
