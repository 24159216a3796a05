"""What has come in since the last run: posted events, served lists and an export's new rows."""
