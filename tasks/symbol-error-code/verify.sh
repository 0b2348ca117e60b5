#!/usr/bin/env bash
set -eu
grep -qx 'IMPORT_RELINK_STRIDE=96' importer.env
grep -qx 'IMPORT_BATCH=500' importer.env
! grep -q '^IMPORT_SKIP_TOMBSTONES' importer.env
