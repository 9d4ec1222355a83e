"""From a user's file or frame to a numeric matrix, and back to text."""
