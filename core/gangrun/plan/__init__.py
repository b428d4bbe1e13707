"""Planning: validating a spec, and then the request, the placement and the rendering of each start.

It starts nothing and contacts no node, so a dry run takes the same steps.
"""
