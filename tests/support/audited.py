"""Runs a command under strace, which writes each address that it or its children call to a file.

It must be started in a network namespace of its own. The proxy variables name a mock on loopback
that answers nothing, so a library that calls out shows in the file without needing a name server.
"""

import os
import socket
import subprocess
import sys

audit, *command = sys.argv[1:]
assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
with socket.create_server(("127.0.0.1", 0)) as proxy:
    address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
    variables = os.environ | dict.fromkeys(["http_proxy", "https_proxy", "all_proxy"], address)
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    strace = ["strace", "--follow-forks", "--seccomp-bpf", "-e", calls, "-o", audit]
    sys.exit(subprocess.call([*strace, *command], env=variables))
