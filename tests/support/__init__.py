"""What the tests share: inputs, independent answers and assertions."""
