from stablelearn._cli import start

raise SystemExit(start())
