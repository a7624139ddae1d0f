"""Times Cholesky factors and linear systems beside PyTorch. See bench/README.md."""

import sys

from everyday import main

if __name__ == "__main__":
    sys.exit(main("linalg_workloads", "linear algebra"))
