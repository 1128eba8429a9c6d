import os
from importlib.util import find_spec

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as the engine sets it; these tests import torch first
collect_ignore_glob = [] if find_spec("llguidance") and find_spec("torch") else ["*"]
