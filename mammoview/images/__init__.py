"""Read image files, and convert them to the working grid.

An image passes through two functions, each of which lists its steps in order:

1. `readers.read_mammogram`: file to `Mammogram`, at full resolution, for display and analysis.
2. `working_image.to_working_image`: `Mammogram` to `WorkingImage`, for analysis.
"""
