"""How far to rely on suspect columns: the policy that turns roles into a mixture of learners."""
