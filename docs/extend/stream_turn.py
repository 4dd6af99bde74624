import json, os, socket, subprocess, sys
(daemon := socket.socket(socket.AF_UNIX)).connect(json.loads(subprocess.check_output(["wstack", "daemon", "start", "--json"]))["socket"])
messages = (sys.exit(m["error"]["message"]) if "error" in m else m for m in map(json.loads, daemon.makefile("rb")))
def send(method: str, **params: object) -> None: daemon.sendall(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).encode() + b"\n")
send("initialize", protocolVersion=1, client={"name": "script", "version": "1"})
send("session/create", cwd=os.getcwd(), env=dict(os.environ))
send("session/subscribe", **next(m for m in messages if m["id"] == "session/create")["result"])
for event in (m["params"]["result"] for m in messages if "params" in m):
    if event["type"] == "session.created": send("turn/start", sessionId=event["sessionId"], prompt=sys.argv[1], noPrompts=True)
    elif event["type"] == "text.delta": print(event["text"], end="", flush=True)
    elif event["type"] == "turn.completed": sys.exit(event.get("error", {}).get("message"))
