"""Planning, in three pure steps: the request, the placement, and the rendering of each start."""
