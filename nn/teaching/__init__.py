"""Tools for a class: the δ-recursion by hand, a check of your own, network diagrams and the flow of δ."""
