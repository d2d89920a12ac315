"""PACS search, retrieval and storage, over DIMSE or DICOMweb.

The entry points are in `servers`, `connection_test`, `search`, `retrieval` and `send`. Each function that
uses the network takes a `ProgressCallback`, calls it many times a second on the caller's thread, and stops as
soon as it raises.
"""

import logging

# These libraries log queries, responses and URLs, which contain patient names.
for _library in ("pynetdicom", "dicomweb_client", "urllib3"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)
