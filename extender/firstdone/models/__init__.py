"""What a model's files and its name say of its weights."""
