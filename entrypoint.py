"""Start the action with `python -I entrypoint.py`: -I keeps the checkout off the import path."""

import gc
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))

# Imports take most of a short run. What they make stays to the end, so no collection need search it.
gc.disable()

from agent_eval.runtime import own_process  # noqa: E402

# Before pydantic builds any model.
own_process.set_up()

from agent_eval.github.action import main  # noqa: E402

gc.freeze()
gc.enable()
sys.exit(main())
