"""Run hdilr from a checkout. The installed command is `hdilr`."""

if __name__ == "__main__":
    try:
        from retriever.commands.app import main

        main()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except ImportError as error:
        if error.name != "indexer.kernels":
            raise
        raise SystemExit(f"error: {error}") from None
