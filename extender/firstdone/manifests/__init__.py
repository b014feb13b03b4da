"""The pods that Jobs and workflows would make, and annotating their manifests."""
