"""MNN's plan: how it lowers ops to commands, fuses regions, packs channels and chooses each raster's path."""
