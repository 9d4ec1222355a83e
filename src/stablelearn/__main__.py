from stablelearn.cli import start

raise SystemExit(start())
