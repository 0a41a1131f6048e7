"""Ray Serve deployments, and the Ray node or cluster that hosts them."""
