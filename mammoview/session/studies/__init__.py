"""Loading, hanging and preprocessing of the open studies."""
