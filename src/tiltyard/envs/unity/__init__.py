"""The Unity Editor and built players, over a socket."""
