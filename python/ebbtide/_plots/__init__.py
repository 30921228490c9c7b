"""Pictures, drawn with matplotlib. Each stays legible on any amount of data, and says what it left out."""
