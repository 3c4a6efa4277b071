"""The driver: it plans a campaign, sends its runs to a cluster and stores what comes back."""
