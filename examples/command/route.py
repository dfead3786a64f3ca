"""Names the team for the ticket on stdin. Your own agent would call a model here."""

import json
import os
import sys
from pathlib import Path

ticket = sys.stdin.read().lower()
routes = json.loads(Path("routes.json").read_text(encoding="utf-8"))
print(next((team for team, words in routes.items() if any(word in ticket for word in words)), "support"))

if result := os.environ.get("AGENT_EVAL_RESULT"):
    Path(result).write_text(json.dumps({"files_read": ["routes.json"]}), encoding="utf-8")
