"""Entry point of `python -m mammoview`."""

from mammoview.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
