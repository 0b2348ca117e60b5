#!/usr/bin/env bash
set -eu
test "$(tr -d '[:space:]`' < rollout.txt)" = 'ff_onyx_84'
