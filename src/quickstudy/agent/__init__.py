"""The agent, its loop, its evaluation and its saved file."""
