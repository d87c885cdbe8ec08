"""Runs a module or a script that may reach only one address, and bind only on loopback.

Usage: confined.py HOST:PORT MODULE-OR-SCRIPT ARGUMENT...
"""

import runpy
import socket
import sys

REFUSAL = "confined.py refused"


def confine(host, port):
    def check(event, args):
        match event, args:
            case "socket.connect" | "socket.sendto", (sock, address) if sock.family != socket.AF_UNIX:
                is_allowed = address[:2] == (host, port)
            case "socket.bind", (sock, address) if sock.family != socket.AF_UNIX:
                is_allowed = address[0] in ("127.0.0.1", "::1")
            case "socket.getaddrinfo" | "socket.gethostbyname" | "socket.gethostbyaddr", (address, *_):
                is_allowed = address == host
            case _:
                return
        if not is_allowed:
            print(REFUSAL, event, address, file=sys.stderr, flush=True)  # The client may swallow the error.
            raise PermissionError(f"{event} {address}")

    sys.addaudithook(check)


if __name__ == "__main__":
    server, *sys.argv = sys.argv[1:]
    host, _, port = server.rpartition(":")
    confine(host, int(port))
    if sys.argv[0].endswith(".py"):
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
