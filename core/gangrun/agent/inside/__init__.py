"""The bootstrap, which the agent puts on a job's PYTHONPATH, and which runs in the job's Python.

At the start it imports only modules that are built in or loaded already, so that it costs little,
and no module of the user's can take their place.
"""
