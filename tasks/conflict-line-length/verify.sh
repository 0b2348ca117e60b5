#!/usr/bin/env bash
set -eu
grep -Eq '^\[\*\]' .editorconfig
test "$(grep '^ *max_line_length' .editorconfig | tr -d '[:space:]')" = 'max_line_length=117'
