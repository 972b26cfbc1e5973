"""An MCP server on stdio with one tool, which needs nothing but Python."""

import json
import sys
from typing import Any

STOCK: dict[str, int] = {"M4": 510, "M6": 32}
TOOL: dict[str, Any] = {
    "name": "count",
    "description": "How many of a bolt size are in the warehouse.",
    "inputSchema": {
        "type": "object",
        "properties": {"size": {"type": "string"}},
        "required": ["size"],
    },
}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        result: dict[str, Any] = {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "stock", "version": "1"},
        }
    elif method == "tools/list":
        result = {"tools": [TOOL]}
    elif method == "tools/call":
        count = STOCK.get(params["arguments"]["size"], 0)
        result = {"content": [{"type": "text", "text": f"{count} in stock"}]}
    elif method == "ping":
        result = {}
    else:
        return {"error": {"code": -32601, "message": "no such method"}}
    return {"result": result}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
