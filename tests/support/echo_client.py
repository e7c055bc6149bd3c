"""Calls a server that answers with a repeated hash of the request. Runs on Python 3.6 too."""

import hashlib
import os
import sys

import grpc

channel = grpc.insecure_channel("localhost:" + sys.argv[1], [("grpc.enable_http_proxy", 0)])
call = channel.unary_unary("/communicator_objects.UnityToExternalProto/Exchange")
large = [(40 * 2**20, 64), (0, 4 * 2**20 - 32), (5 * 2**20, 2**20), (0, 0)]
for asked, answered in [(1000, 320)] * 1000 + large + [(30000, 30016)] * 1000:
    request = answered.to_bytes(4, "big") + os.urandom(asked)
    if call(request, timeout=30) != hashlib.sha256(request).digest() * (answered // 32):
        sys.exit("wrong answer")
