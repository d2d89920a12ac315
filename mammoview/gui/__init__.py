"""The graphical user interface. Only this package imports Qt."""
