"""The ML-Agents protocol as bytes: messages, steps, replies and side channels."""
