"""The changing cluster: what each node offers and holds, and which nodes each pod could have."""
