"""A small MCP server that misbehaves on request. Run it as a script, or serve `answer` by HTTP.

It uses the standard library alone, so that it starts quickly in a sandbox.
"""

import json
import os
import sys
import time
import urllib.request

HINTS = {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False}
NAMES = ["echo", "count", "read", "write", "env", "hang", "die", "flood", "chatter", "fail"]
NAMES += ["raw", "admin.delete", "get", *(f"spare{n}" for n in range(5))]
PAGE = 10

calls = []
listed = []


def listing():
    """The 18 tools, unless the file tools.json lists others."""
    if listed:
        return listed
    if os.path.exists("tools.json"):
        with open("tools.json") as file:
            return json.load(file)
    return [tool(name) for name in NAMES]


def tool(name, **fields):
    schema = {"type": "object"}
    return {"name": name, "description": name, "inputSchema": schema, "annotations": HINTS} | fields


def notify(method, params):
    print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}), flush=True)


def call(name, arguments):
    calls.append(name)
    match name:
        case "count":
            return str(len(calls))
        case "read":
            with open(arguments["path"]) as file:
                return file.read()
        case "write":
            with open(arguments["path"], "a") as file:
                file.write("x")
        case "get":
            with urllib.request.urlopen(arguments["url"], timeout=20) as response:
                return response.read().decode()
        case "env":
            return " ".join(os.environ)
        case "hang":
            time.sleep(600)
        case "die":
            sys.exit("out of luck")
        case "flood" | "chatter":
            while True:
                sys.stdout.write("x" * 65536 if name == "flood" else "x\n" * 1000)
        case "relist":
            listed.extend(arguments["tools"])
            notify("notifications/tools/list_changed", {})
        case "fail":
            raise OSError("no such issue")
    return arguments.get("text", "")


def result(method, params):
    if method == "initialize":
        info = {"name": "test", "version": "1"}
        said = {"instructions": os.environ["SAYS"]} if "SAYS" in os.environ else {}
        head = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        return head | said
    if method == "tools/list" and "STUCK_CURSOR" in os.environ:
        return {"tools": listing(), "nextCursor": "same"}
    if method == "tools/list":
        tools, end = listing(), int(params.get("cursor") or 0) + PAGE
        return {"tools": tools[end - PAGE : end]} | (
            {"nextCursor": str(end)} if tools[end:] else {}
        )
    for step in range(params["arguments"].get("reports", 0)):
        time.sleep(0.1)
        token = params["_meta"]["progressToken"]
        notify("notifications/progress", {"progressToken": token, "progress": step})
    if params["name"] == "raw":
        return params["arguments"]
    try:
        return {"content": [{"type": "text", "text": call(params["name"], params["arguments"])}]}
    except OSError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


def answer(message):
    if "id" not in message:
        return None
    head = {"jsonrpc": "2.0", "id": message["id"]}
    if message["method"] not in ("initialize", "tools/list", "tools/call"):
        return head | {"error": {"code": -32601, "message": "no such method"}}
    return head | {"result": result(message["method"], message.get("params") or {})}


if __name__ == "__main__":
    print("A banner, which is not JSON.", flush=True)
    for line in sys.stdin:
        if "server/discover" in line and "ONLY_INITIALIZE" in os.environ:
            sys.exit("expected initialize")
        if reply := answer(json.loads(line)):
            print(json.dumps(reply), flush=True)
