#!/usr/bin/env bash
set -eu
test "$(grep '^tessellate' requirements.txt | cut -d' ' -f1)" = 'tessellate==3.11.6'
grep -qx 'jinja2==3.1.4' requirements.txt
