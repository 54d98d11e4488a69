"""Run hdilr from a checkout. The installed command is `hdilr`."""

from retriever.commands.app import main

if __name__ == "__main__":
    main()
