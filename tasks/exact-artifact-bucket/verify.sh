#!/usr/bin/env bash
set -eu
test "$(tr -d '[:space:]`' < bucket.txt)" = 'ferrow-dist-7k2q'
