"""The collection beside its peers, on the lab. docs/performance.md has the method."""
