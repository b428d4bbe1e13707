"""A rank with a worker process and, as a metrics service would be, a daemon. Rank 3 raises."""

import multiprocessing
import os
import subprocess
import sys
import time

worker = multiprocessing.Process(target=time.sleep, args=[600], daemon=True)
worker.start()
service = [sys.executable, "-c", "import time; time.sleep(600)"]
daemon = subprocess.Popen(service, stdin=subprocess.PIPE, start_new_session=True)
os.write(1, f"child {worker.pid}\nchild {daemon.pid}\n".encode())

if os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) != "3":
    time.sleep(600)
time.sleep(float(sys.argv[1]))
print("died", time.time(), flush=True)
raise ValueError("the loss is nan")
