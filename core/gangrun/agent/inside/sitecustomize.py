"""Python imports this at its start. It leaves the path, and hands on to the user's own namesake.

Any Python may find it, so it keeps to syntax that all of them know.
"""

import sys

_bootstrap = sys.version_info >= (3, 9) and __import__("_gangrun.bootstrap").bootstrap
# A run within a run has an entry of each.
for _entry in [entry for entry in sys.path if "/gangrun-site." in entry]:
    sys.path.remove(_entry)
    sys.path_importer_cache.pop(_entry, None)
_own = sys.modules.pop(__name__)
try:
    __import__(__name__)  # If there is none, `site` passes over the error, as it would without us.
finally:
    if _bootstrap:
        _bootstrap.start(__file__.rpartition("/")[0])
