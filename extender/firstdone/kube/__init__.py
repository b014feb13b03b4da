"""Kubernetes objects, quantities, the client and the watch. The probe shares them, so they stay light."""
