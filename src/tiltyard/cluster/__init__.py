"""Workers on a Ray cluster, whatever their job. See docs/cluster.md."""
