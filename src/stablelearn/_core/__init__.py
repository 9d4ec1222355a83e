"""Small pieces that every other package shares: blocks of rows, arrays, limits, progress and threads."""
