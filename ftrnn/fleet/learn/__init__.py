"""From a fleet's logs to a model, and from one system's to its own part. `pipeline` has a fit's steps."""
