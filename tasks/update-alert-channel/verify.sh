#!/usr/bin/env bash
set -eu
test "$(tr -d '[:space:]`#' < channel.txt)" = 'ci-lighthouse'
