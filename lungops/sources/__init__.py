"""Where data comes from: public collections, manifests and clinical tables."""
