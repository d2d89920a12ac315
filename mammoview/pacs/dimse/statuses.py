"""DIMSE status codes and their messages (PS3.4 B.2.3 and C.4, PS3.7 annex C).

The response's Error Comment is never reported, since it may identify a patient.
"""

SUCCESS, CANCELLED, OUT_OF_RESOURCES, NOT_AUTHORIZED = 0x0000, 0xFE00, 0xA700, 0x0124
PENDING_CODES = (0xFF00, 0xFF01)
SUB_OPERATIONS_FAILED = 0xB000
UNSUPPORTED_SERVICE_CODES = (0x0122, NOT_AUTHORIZED, 0x0211)

_MESSAGES_BY_CODE = {
    0x0110: "it failed to process the request",
    0x0122: "it does not take this kind of object or request",
    NOT_AUTHORIZED: "this computer is not authorised",
    0x0211: "it does not know the operation",
    0xA702: "it could not deliver the images",
    0xA801: "it does not know this computer as a destination",
    SUB_OPERATIONS_FAILED: "it could not deliver some of the images",
    CANCELLED: "it stopped before the end",
}
_MESSAGES_BY_HIGH_BYTE = {
    0xA7: "it is out of resources",
    0xA9: "it finds the request or the object malformed",
}


def is_stored(code: int) -> bool:
    """Return whether a C-STORE status is a success or a warning, such as coercion of data elements."""
    return code in (SUCCESS, 0x0001, 0x0107, 0x0116) or code >> 12 == 0xB


def format_status(code: int) -> str:
    """Format a status as a clause about the server, followed by the code in hexadecimal."""
    message = _MESSAGES_BY_CODE.get(code) or _MESSAGES_BY_HIGH_BYTE.get(
        code >> 8, "it was unable to process the request"
    )
    return f"{message} (status {code:04X})"
