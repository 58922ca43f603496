"""`sensitivity`: which ops harm the outputs when they are quantised or rounded, and which to keep in float."""
