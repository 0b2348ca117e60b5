#!/usr/bin/env bash
set -eu
grep -Eq '^/?billing/?\**[[:space:]]+@quill/ledger-wardens[[:space:]]*$' CODEOWNERS
grep -qx 'docs/ @quill/writers' CODEOWNERS
