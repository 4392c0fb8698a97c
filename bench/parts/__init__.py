"""Each part measures some of the targets."""
