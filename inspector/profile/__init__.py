"""Measured times: from the real engine on this machine, or from a profile that was made on a device."""
