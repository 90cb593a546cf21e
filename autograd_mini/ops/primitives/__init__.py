"""The ops that have a rule of their own, one file a family."""
