"""Start the action with `python -I entrypoint.py`: -I keeps the checkout off the import path."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))

from agent_eval.runtime.startup import lasting, tolerate_closed_output

tolerate_closed_output()

with lasting():
    from agent_eval.github.action import main

sys.exit(main())
