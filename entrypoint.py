"""Start the action with `python -I entrypoint.py`: -I keeps the checkout off the import path."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))

from agent_eval.runtime.startup import tolerate_closed_output, without_gc

tolerate_closed_output()

with without_gc():
    from agent_eval.github.action import main

sys.exit(main())
