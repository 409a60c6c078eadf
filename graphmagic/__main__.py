import sys

from graphmagic.notebook.command_line import main

if __name__ == "__main__":
    sys.exit(main())
