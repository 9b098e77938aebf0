"""Run the command line as `python -m pcl_kernels`."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
