"""What the experiments share: the data, the contenders, and how results are kept and shown."""
