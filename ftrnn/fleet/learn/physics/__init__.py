"""Fit a physical cell. Its parameters are few and have a meaning, so the fit is exact and has error bars.

`search` chooses settings, and `fitting` makes the members. `joint` is their least squares, which `arrow`
solves. `residuals` and `covariance` give the error bars, and `adapting` those of a new system.
"""
