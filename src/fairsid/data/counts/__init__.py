"""What is counted from a log, not learnt."""
