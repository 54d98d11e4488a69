"""The command line. Each command imports the library late, so that starting is quick."""
