import os
import sys
import time

time.sleep(1.5)
print("the loss is nan")
sys.exit(0 if "MENDED" in os.environ else 3)
