"""Text for printed receipts."""
