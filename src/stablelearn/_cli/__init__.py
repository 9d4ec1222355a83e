"""The `stablelearn` command. Each command imports the models only when it runs, so that help is instant."""

from stablelearn._cli.process import main, start

__all__ = ["main", "start"]
