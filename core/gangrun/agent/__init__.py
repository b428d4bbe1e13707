"""The program that runs on each node.

It is sent down the stream and run from memory, so it imports nothing but the standard library of
Python 3.9 and, by relative imports, itself. It has a single thread, because it forks keepers.
It does without `typing`, which would add a fifth to its start on every node.
"""
