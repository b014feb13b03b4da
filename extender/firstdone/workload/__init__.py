"""What users write on pods and nodes, and what command lines give away, parsed into small frozen values."""
