"""An MCP server with one tool that only reads, and one that may write."""

import json
import sys

TOOLS = [
    {
        "name": name,
        "description": name,
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": reads},
    }
    for name, reads in (("look", True), ("change", False))
]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "notes", "version": "1"},
    },
    "tools/list": {"tools": TOOLS},
    "tools/call": {"content": [{"type": "text", "text": "Done."}]},
}

for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": RESULTS.get(request["method"], {})}
        print(json.dumps(reply), flush=True)
