"""What was where and how often: events, effort, rates and detection histories."""
