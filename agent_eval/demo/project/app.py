"""A team's own agent. It sends the skill and the article to a model."""

import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen

if __name__ == "__main__":
    text = Path(".agents/skills/article-preflight/SKILL.md").read_text(encoding="utf-8")
    messages = [{"role": "system", "content": text}, {"role": "user", "content": sys.stdin.read()}]
    body = json.dumps({"model": "stand-in-agent", "messages": messages}).encode()
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    with urlopen(Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)) as reply:
        print(json.load(reply)["choices"][0]["message"]["content"])
