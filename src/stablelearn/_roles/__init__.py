"""Which columns cause the label, which follow from it, and how sure that is."""

from stablelearn._roles.table import discover_roles

__all__ = ["discover_roles"]
