"""The default's tail test on whitened rows, which finds those that break the columns' relations."""
