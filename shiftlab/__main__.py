"""`python -m shiftlab`."""

from shiftlab.cli import main

if __name__ == "__main__":
    main()
