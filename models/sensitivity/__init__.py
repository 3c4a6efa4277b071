"""What a fitted model says about its parameters, over the feasible space."""
