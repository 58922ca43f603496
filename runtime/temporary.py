"""Where large temporary files go."""

import os
import tempfile


def temporary_folder() -> str:
    """/tmp is often held in memory, and /var/tmp is not."""
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
