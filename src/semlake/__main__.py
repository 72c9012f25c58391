"""`python -m semlake`"""

from semlake.cli import main

if __name__ == "__main__":
    main()
