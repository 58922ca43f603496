"""What differs between two model files, found from their graphs and weights without running them."""
