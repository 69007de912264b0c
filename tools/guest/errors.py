class GuestError(Exception):
    """A guest could not be prepared, or did not get through its commands."""
