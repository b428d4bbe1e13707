"""A rank that prints a line for each step."""

import sys

for step in range(int(sys.argv[1])):
    print(f"step {step:07} loss {1 / (1 + step):.4f} reward 0.5000 lr 1.0e-06 tokens/s 12345.6")
