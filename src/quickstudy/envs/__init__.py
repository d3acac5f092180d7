"""The edge: finding a simulator, guarding it, and translating its spaces."""
