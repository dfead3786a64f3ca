"""Prints the tables of benchmarks/README.md.

Usage: python -m benchmarks [NAME ...]
"""

import os
import platform
import sys
from importlib import import_module

# The timed ones come first, while the load that is printed still holds.
NAMES = (
    "speed",
    "scale",
    "memory",
    "workspace",
    "gateway",
    "noise",
    "noise_memory",
    "noise_whole_run",
    "noise_bound",
    "blame",
)

chosen = sys.argv[1:] or NAMES
if not set(chosen) <= set(NAMES):
    sys.exit(f"Name any of: {', '.join(NAMES)}.")
machine = f"{os.cpu_count()} cores, {platform.system()} on {platform.machine()}"
print(f"{machine}, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f} at the start.")
for name in chosen:
    print(f"\n<!-- python -m benchmarks {name} -->", flush=True)
    import_module(f"benchmarks.{name}").main()
