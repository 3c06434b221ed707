"""The loop IR and its rewrites: what schedulers and users schedule with."""
