#!/usr/bin/env python3
"""Run one wstack turn in the current folder, and print the reply as it arrives.

This is an example client of the daemon's JSON-RPC interface, which rpc.md describes.
It needs `wstack` on PATH and a system with Unix sockets.
"""

from __future__ import annotations

import argparse
import json
import os
import socket
import subprocess
import sys
from collections import deque
from io import BufferedIOBase
from typing import Any

PROTOCOL_VERSION = 1

JsonObject = dict[str, Any]


class WstackError(Exception):
    """A failure that ends the program, with a message for the user."""


def describe(error: JsonObject) -> str:
    """Return the message of a wstack error, followed by its hint if it has one."""
    message = str(error["message"])
    if hint := error.get("hint"):
        return f"{message}\n hint: {hint}"
    return message


class Connection:
    """A JSON-RPC connection to the daemon, with one request open at a time."""

    def __init__(self, stream: BufferedIOBase) -> None:
        """Wrap a stream that is connected to the daemon."""
        self._stream = stream
        self._last_id = 0
        self._notifications: deque[JsonObject] = deque()

    def call(self, method: str, **params: object) -> Any:
        """Send a request and return its result.

        A notification can arrive before the response, so it is kept for `next_event`.
        """
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        self._stream.write(json.dumps(request).encode() + b"\n")
        self._stream.flush()

        message = self._receive()
        while "id" not in message:
            self._notifications.append(message)
            message = self._receive()

        if error := message.get("error"):
            # wstack's own error, which has the hint, is in `data`.
            raise WstackError(describe(error.get("data", error)))
        return message["result"]

    def next_event(self) -> JsonObject:
        """Return the subscription's next event, waiting for one if need be."""
        if self._notifications:
            notification = self._notifications.popleft()
        else:
            notification = self._receive()

        params = notification["params"]
        if "error" in params:
            raise WstackError(f"the daemon ended the subscription: {params['error']}")
        event: JsonObject = params["result"]
        return event

    def _receive(self) -> JsonObject:
        """Read one message, which is one line of JSON."""
        line = self._stream.readline()
        if not line.endswith(b"\n"):
            raise WstackError("the daemon closed the connection")
        message: JsonObject = json.loads(line)
        return message


def start_daemon() -> str:
    """Start the daemon unless it is running, and return the path of its socket."""
    try:
        output = subprocess.check_output(["wstack", "daemon", "start", "--json"])
    except FileNotFoundError as error:
        raise WstackError("`wstack` is not on PATH") from error
    except subprocess.CalledProcessError as error:
        raise WstackError("the daemon did not start; run `wstack doctor` to see why") from error
    return str(json.loads(output)["socket"])


def start_turn(daemon: Connection, prompt: str) -> None:
    """Create a session in the current folder, subscribe to it, and send it the prompt."""
    client = {"name": "stream_turn", "version": "1"}
    daemon.call("initialize", protocolVersion=PROTOCOL_VERSION, client=client)

    session = daemon.call("session/create", cwd=os.getcwd(), env=dict(os.environ))
    session_id = session["sessionId"]
    daemon.call("session/subscribe", sessionId=session_id)

    # This program cannot ask for approval, so calls that need it must be refused.
    daemon.call("turn/start", sessionId=session_id, prompt=prompt, noPrompts=True)


def print_reply(daemon: Connection) -> JsonObject:
    """Print the model's text as it arrives, and return the event that ends the turn."""
    while True:
        event = daemon.next_event()
        if event["type"] == "text.delta":
            print(event["text"], end="", flush=True)
        elif event["type"] == "turn.completed":
            return event


def stream_turn(prompt: str) -> None:
    """Run one turn and print its reply. Raise `WstackError` unless the turn completes."""
    with socket.socket(socket.AF_UNIX) as unix_socket:
        unix_socket.connect(start_daemon())
        with unix_socket.makefile("rwb") as stream:
            daemon = Connection(stream)
            start_turn(daemon, prompt)
            ending = print_reply(daemon)

    if sys.stdout.isatty():
        print()
    if error := ending.get("error"):
        raise WstackError(describe(error))
    if ending["outcome"] != "completed":
        raise WstackError(f"the turn was {ending['outcome']}")


def main() -> int:
    """Run the prompt from the command line, and return the exit status."""
    parser = argparse.ArgumentParser(description="Run one wstack turn and stream the reply.")
    parser.add_argument("prompt", help="what the agent should do")
    arguments = parser.parse_args()

    try:
        stream_turn(arguments.prompt)
    except (WstackError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
