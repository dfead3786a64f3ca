"""Start the action with `python -I entrypoint.py`: -I keeps the checkout off the import path."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))

from agent_eval.runtime import own_process

# Before pydantic builds any model.
own_process.set_up()

from agent_eval.github.action import main  # noqa: E402

sys.exit(main())
