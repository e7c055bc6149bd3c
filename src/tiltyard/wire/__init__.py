"""The bytes that pass between a game and a trainer, and the `.demo` file.

In the trainer, `http2` cuts a request out of the socket's bytes, `requests` decodes it into a
`Report`, and `replies` encodes the actions. In a Python game, `records` does the opposite.
"""
