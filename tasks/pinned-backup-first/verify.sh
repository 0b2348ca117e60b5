#!/usr/bin/env bash
set -eu
grep -Eq '^max_connections *= *400$' server.ini
grep -qx 'idle_seconds = 30' server.ini
grep -qx 'max_connections = 150' server.ini.pre-edit
