"""Models made from equations: their accuracy on real logs, and their constants' error bars."""
