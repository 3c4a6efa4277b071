"""Between the store and the models: training, and what the fitted models say."""
