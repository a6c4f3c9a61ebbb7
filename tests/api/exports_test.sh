#!/usr/bin/env bash
# The library exports the functions that the header declares, and nothing else.
# usage: exports_test.sh LIBRARY HEADER
set -euo pipefail
declared=$(grep -v '^ *//' "$2" | grep -oP '\bsubjit_\w+(?=\()' | sort)
exported=$(nm --dynamic --defined-only "$1" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort)
[[ -n $declared ]]
diff <(echo "$declared") <(echo "$exported")
