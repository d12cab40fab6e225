"""CT slices to volumes: headers first, geometry from positions, pixels last."""
