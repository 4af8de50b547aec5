"""`ferrule-generate`: from text to tokens and back, around `ferrule.generate`."""
