"""Starting runs from webhooks and schedules, under `remit serve --triggers`."""
