"""`python -m korbench_dagster` is the `korbench` command."""

from korbench_dagster.cli.main import main

if __name__ == "__main__":
    main()
