"""Where verdicts go: the journal, the broker, metrics and evidence. None of them may hold up a verdict."""
