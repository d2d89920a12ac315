"""The HTML report that repeats the three papers' experiments on a library. `writer` assembles it."""
