#!/usr/bin/env bash
set -eu
grep -Eq '^/plans-and-perks[[:space:]]+/pricing[[:space:]]+30[18]$' redirects.conf
grep -qx '/about-us /about 301' redirects.conf
