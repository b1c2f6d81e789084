"""What a sweep's folder says, as typed records: its header, its ledger of events, and its summary."""
