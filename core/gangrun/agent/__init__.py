"""What runs on nodes: the agent, and beside it the copier and the relay.

It is sent down the stream and run from memory, so it imports nothing but the standard library of
Python 3.9 and, by relative imports, itself. The agent has a single thread, because it forks
keepers, and does without `typing`, which would add a fifth to its start on every node.
"""
