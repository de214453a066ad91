"""From a fleet's logs to a model. `pipeline` has the order of the steps."""
