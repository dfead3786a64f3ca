"""Start the action with `python -I entrypoint.py`: -I keeps the checkout off the import path."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))

from agent_eval.runtime.startup import (
    exit_quickly,
    tolerate_closed_output,
    without_gc,
    without_pydantic_plugins,
)

tolerate_closed_output()
without_pydantic_plugins()

with without_gc():
    from agent_eval.github.action import main

exit_quickly(main())
