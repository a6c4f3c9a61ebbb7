#!/usr/bin/env bash
# Installs a wheel into a new environment, and uses its command and its package.
# usage: wheel_test.sh WHEEL MODEL [PYTHON]
set -euxo pipefail
model=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"${3-python3}" -m venv "$work"
"$work/bin/pip" install --quiet --disable-pip-version-check "$1" onnxruntime
cd "$work"
export XDG_CACHE_HOME=$work/cache
package=$(echo "$work"/lib/python*/site-packages/subjit)

# What a machine with no LLVM or Abseil lacks comes from the wheel.
if ldd "$package/bin/subjit" | grep -E 'LLVM|absl|protobuf|zstd' | grep -vF "$package"; then exit 1; fi
[[ -s $package/licenses/nanobind/LICENSE ]]

bin/subjit run "$model" --verify
bin/subjit compare "$model" --runs 1
bin/python - "$model" <<'PYTHON'
import sys
from importlib.metadata import entry_points

import numpy as np
import onnxruntime
import subjit
import subjit.onnxruntime

inputs = {"x": np.random.default_rng(0).standard_normal((1, 8, 16), np.float32)}
got, want = (subjit.Session(sys.argv[1], device=d).run(inputs)["y"] for d in ("cpu", "reference"))
np.testing.assert_allclose(got, want, atol=1e-5)
settings = onnxruntime.SessionOptions()
settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
(plugged,) = subjit.onnxruntime.create_session(sys.argv[1], settings).run(None, inputs)
np.testing.assert_allclose(plugged, want, atol=1e-5)
assert entry_points(group="torch_dynamo_backends")["subjit"].value == "subjit.torch:backend"
PYTHON
